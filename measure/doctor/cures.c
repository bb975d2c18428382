/* What would help, and by how much: repairs, other GPUs, less traffic, and the settings of NCCL. */
#include "measure/doctor/pricing.h"

#include "base/heap.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

/* A smaller gain would go unnoticed. */
static const double LEAST_GAIN = 1.02;

enum { ACCUMULATED_STEPS = 4 };

static double best_gain(const Cure *cure) { return fmax(cure->gain[FRAMEWORK_OWN], cure->gain[FRAMEWORK_DDP]); }

/* Keeps the list in the order of the gains, and leaves out a cure that is not worth trying. Takes the description. */
static void add_cure(Pricing *pricing, Cure cure) {
    Diagnosis *diagnosis = pricing->diagnosis;
    if (is_ddp(pricing->checkup)) cure.gain[FRAMEWORK_OWN] = cure.gain[FRAMEWORK_DDP];
    double gain = best_gain(&cure);
    if (!(gain >= LEAST_GAIN) && !cure.needed) {
        free(cure.description);
        return;
    }
    Cure *place = APPEND(diagnosis->cures, diagnosis->cure_count);
    for (; place > diagnosis->cures && best_gain(&place[-1]) < gain; place--) *place = place[-1];
    *place = cure;
}

static Cure forecast_cure(Pricing *pricing, const char *id, WhatIf what_if) {
    Cure cure = {.id = id, .gain = {NAN, gain_of(pricing, FRAMEWORK_DDP, what_if)}};
    if (!is_ddp(pricing->checkup) && !what_if.half_gradients)
        cure.gain[FRAMEWORK_OWN] = gain_of(pricing, FRAMEWORK_OWN, what_if);
    return cure;
}

void suggest_repairs(Pricing *pricing) {
    for (const Finding *finding = pricing->diagnosis->findings; finding < pricing->diagnosis->findings + CHECKS;
         finding++)
        if (finding->verdict == VERDICT_FOUND && finding->check->repair)
            add_cure(pricing, (Cure){.id = finding->check->id,
                                     .finding = finding->check,
                                     .description = heap_copy(finding->check->repair),
                                     .gain = {finding->gain[FRAMEWORK_OWN], finding->gain[FRAMEWORK_DDP]}});
}

/* Gradients are exchanged once in so many passes, each of which goes at the slowest card's pace. */
static double accumulation_gain(const Pricing *pricing, Framework framework) {
    const Checkup *checkup = pricing->checkup;
    double step_ms = checkup->step_ms[framework];
    double pass_ms = fmin(step_ms, fmax(checkup->compute_ms, checkup->alone_ms) + checkup->input_ms);
    return ACCUMULATED_STEPS * step_ms / ((ACCUMULATED_STEPS - 1) * pass_ms + step_ms);
}

static void suggest_default_exchange(Pricing *pricing) {
    const Checkup *checkup = pricing->checkup;
    const ExchangeOptions *exchange = &checkup->request->options.exchange;
    if (!exchange->no_overlap && exchange->sync != SYNC_CHIEF && (is_ddp(checkup) || exchange->sync != SYNC_RING))
        return;
    Framework framework = is_ddp(checkup) ? FRAMEWORK_DDP : FRAMEWORK_OWN;
    Cure cure = {.id = "exchange", .finding = &too_small_to_scale_check, .gain = {NAN, NAN}};
    cure.gain[framework] = gain_of(pricing, framework, (WhatIf){.default_exchange = true});
    cure.description =
        heap_copy(!is_ddp(checkup)               ? "Leave --sync and --no-overlap at their defaults"
                  : exchange->sync == SYNC_CHIEF ? "Replace the parameter server by DDP's ring all-reduce"
                                                 : "Overlap the exchange with the backward pass, as DDP does");
    add_cure(pricing, cure);
}

void suggest_less_traffic(Pricing *pricing) {
    suggest_default_exchange(pricing);
    Cure batch = forecast_cure(pricing, "larger-batch", (WhatIf){.double_batch = true});
    batch.finding = &too_small_to_scale_check;
    batch.description = heap_copy("Double each GPU's batch");
    add_cure(pricing, batch);

    Cure half = forecast_cure(pricing, "16-bit-gradients", (WhatIf){.half_gradients = true});
    half.finding = &too_small_to_scale_check;
    half.description = heap_copy("Send 16-bit gradients (DDP's bf16_compress_hook)");
    add_cure(pricing, half);

    add_cure(
        pricing,
        (Cure){.id = "accumulation",
               .finding = &too_small_to_scale_check,
               .description = heap_format("Accumulate %d batches (--accumulate, or DDP's no_sync)", ACCUMULATED_STEPS),
               .gain = {accumulation_gain(pricing, FRAMEWORK_OWN), accumulation_gain(pricing, FRAMEWORK_DDP)}});
}

typedef struct {
    bool tried[CHECKS + 4][MAX_GPUS];
    int count;
    Cure best;
} GpuSearch;

static void try_gpus(Pricing *pricing, GpuSearch *search, const bool *gpus, const Check *finding) {
    GpuList list = list_of(pricing->checkup, gpus);
    for (int i = 0; i < search->count; i++)
        if (memcmp(search->tried[i], gpus, sizeof *search->tried) == 0) return;
    if (!list.count || search->count == COUNT_OF(search->tried)) return;
    memcpy(search->tried[search->count++], gpus, sizeof *search->tried);

    Cure cure = forecast_cure(pricing, "other-gpus", (WhatIf){.gpus = gpus});
    double gain = best_gain(&cure);
    if (!(gain > best_gain(&search->best))) return;
    free(search->best.description);
    search->best = cure;
    search->best.finding = finding;
    search->best.description = heap_format("Train on GPU%s %s only (--devices %s, or CUDA_VISIBLE_DEVICES)",
                                           plural(list.count), list.text, list.text);
}

/* Leaves out the GPUs that a finding blames. Any like GPUs that were not examined take their places. */
static void try_without_blamed(Pricing *pricing, GpuSearch *search, const bool *chosen, const Finding *finding) {
    const Machine *machine = pricing->measured;
    bool gpus[MAX_GPUS] = {0};
    int wanted = 0;
    const char *kind = machine->gpus[pricing->checkup->gpus[0]].name;
    for (int gpu = 0; gpu < machine->gpu_count; gpu++) {
        gpus[gpu] = chosen[gpu] && !finding->gpus[gpu];
        wanted += chosen[gpu] && finding->gpus[gpu];
        if (gpus[gpu]) kind = machine->gpus[gpu].name;
    }
    for (int gpu = machine->gpu_count - 1; gpu >= 0 && wanted > 0; gpu--)
        if (!chosen[gpu] && strcmp(machine->gpus[gpu].name, kind) == 0) gpus[gpu] = true, wanted--;
    try_gpus(pricing, search, gpus, finding->check);
}

void suggest_other_gpus(Pricing *pricing) {
    const Checkup *checkup = pricing->checkup;
    if (checkup->gpu_count != checkup->devices.count) return;
    bool chosen[MAX_GPUS] = {0}, linked[MAX_GPUS] = {0}, half[MAX_GPUS] = {0}, one[MAX_GPUS] = {0};
    for (int i = 0; i < checkup->gpu_count; i++) {
        int gpu = checkup->gpus[i];
        chosen[gpu] = true;
        half[gpu] = i < checkup->gpu_count / 2;
        one[gpu] = i == 0;
        for (int j = 0; j < checkup->gpu_count; j++)
            linked[gpu] |= checkup->machine->nvlinks[gpu][checkup->gpus[j]].count;
    }
    GpuSearch search = {.count = 1};
    memcpy(search.tried[0], chosen, sizeof chosen);
    for (const Finding *finding = pricing->diagnosis->findings; finding < pricing->diagnosis->findings + CHECKS;
         finding++)
        if (finding->verdict == VERDICT_FOUND) try_without_blamed(pricing, &search, chosen, finding);

    /* Fewer GPUs can only win where more than their share of the time is lost. */
    double efficiency = checkup->alone_ms / fmax(checkup->step_ms[FRAMEWORK_OWN], checkup->step_ms[FRAMEWORK_DDP]);
    try_gpus(pricing, &search, linked, NULL);
    if (efficiency < 0.5) try_gpus(pricing, &search, half, NULL);
    if (efficiency * checkup->gpu_count < 1) try_gpus(pricing, &search, one, NULL);
    if (search.best.description) add_cure(pricing, search.best);
}

/* NCCL's levels, from near to far. It uses mappings up to the one that NCCL_P2P_LEVEL names. */
static const char *const NCCL_LEVELS[] = {"NVL", "PIX", "PXB", "PHB", "SYS"};

static int nccl_level(const Machine *machine, int a, int b) {
    Label label = machine_label(machine, a, b);
    if (machine->nvlinks[a][b].count) return 0;
    for (int level = 1; level < COUNT_OF(NCCL_LEVELS); level++)
        if (strcmp(label.text, NCCL_LEVELS[level]) == 0) return level;
    return 3; /* NODE is PHB to NCCL */
}

/* The farthest level that has good mappings and lies below every bad one. -1 if there is none. */
static int last_good_level(const Checkup *checkup, const Check **finding) {
    int first_bad = COUNT_OF(NCCL_LEVELS), last_good = -1;
    bool good[COUNT_OF(NCCL_LEVELS)] = {0};
    for (int i = 0; i < checkup->devices.count * checkup->devices.count; i++) {
        int from = i / checkup->devices.count, to = i % checkup->devices.count;
        const Pair *pair = &checkup->bandwidth->pairs[from][to];
        if (gpu_of(checkup, from) == gpu_of(checkup, to)) continue;
        int level = nccl_level(checkup->machine, gpu_of(checkup, from), gpu_of(checkup, to));
        const Check *bad = pair->mapping == MAPPING_HANGS      ? &peer_hang_check
                           : pair->mapping == MAPPING_CORRUPTS ? &peer_corrupt_check
                           : mapping_is_slow(pair)             ? &peer_slower_check
                                                               : NULL;
        if (bad && (!*finding || *finding == &peer_slower_check)) *finding = bad;
        if (bad && level < first_bad) first_bad = level;
        good[level] |= pair->mapping == MAPPING_WORKS;
    }
    for (int level = 0; level < first_bad; level++)
        if (good[level]) last_good = level;
    return last_good;
}

void suggest_nccl_setting(Pricing *pricing) {
    Cure cure = {.id = "nccl-setting", .gain = {NAN, NAN}};
    int level = last_good_level(pricing->checkup, &cure.finding);
    if (!cure.finding) return;
    char setting[32] = "NCCL_P2P_DISABLE=1";
    if (level >= 0) snprintf(setting, sizeof setting, "NCCL_P2P_LEVEL=%s", NCCL_LEVELS[level]);
    cure.needed = cure.finding != &peer_slower_check;
    cure.description = heap_format("Set %s%s", setting,
                                   !cure.needed                       ? ""
                                   : cure.finding == &peer_hang_check ? ", or DDP may hang"
                                                                      : ", or DDP may sum wrong gradients");
    if (!cure.needed) {
        Machine *machine = machine_copy(pricing->measured);
        for (int a = 0; a < machine->gpu_count; a++) {
            machine->gpus[a].behaviour.peer_rate = 0;
            for (int b = 0; b < machine->gpu_count; b++)
                machine->peer_access[a][b] &= nccl_level(machine, a, b) <= level;
        }
        cure.gain[FRAMEWORK_DDP] = gain_of(pricing, FRAMEWORK_DDP, (WhatIf){.machine = machine});
        free(machine);
    }
    add_cure(pricing, cure);
}
