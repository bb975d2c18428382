#include "tests/cu/harness.h"

#include "base/heap.h"

#include <stdio.h>

/* What the naive references can do in a fraction of a second. */
#define MOST_NAIVE_FLOPS 1.5e7

typedef struct {
    Variant variant;
    Trial trial;
    Span span;
} Case;

char *host_allocate(size_t bytes) {
    char *memory = aligned_alloc(GUARD_BYTES, bytes);
    CHECK(memory);
    return memory;
}

void host_release(char *memory) { free(memory); }

static Case plan_case(const Family *family, Variant variant, LaunchList *list, char *memory) {
    Case planned = {variant, {.precision = variant.precision, .list = list, .base = memory}, {.first = list->count}};
    list->target.sm_count = variant.sm_count;
    trial_lay_out(&planned.trial, family, variant.index);
    planned.span.end = list->count;
    return planned;
}

void plan_only(const Family *family, int index, Precision precision, LaunchList *list) {
    plan_case(family, (Variant){index, precision, list->target.sm_count}, list, NULL);
}

static bool same_kernel(const Launch *a, const Launch *b) {
    bool same =
        strcmp(a->source, b->source) == 0 && strcmp(a->entry, b->entry) == 0 && a->define_count == b->define_count;
    for (int i = 0; same && i < a->define_count; i++) same = a->defines[i].value == b->defines[i].value;
    return same;
}

static bool is_handed_down(const Family *family, Variant variant, Tier tier) {
    if (tier <= TIER_PORTABLE) return false;
    LaunchList own = {.target.tier = tier}, before = {.target.tier = tier - 1};
    plan_case(family, variant, &own, NULL);
    plan_case(family, variant, &before, NULL);
    bool same = own.count == before.count;
    for (int i = 0; same && i < own.count; i++) same = same_kernel(&own.items[i], &before.items[i]);
    launch_list_free(&before), launch_list_free(&own);
    return same;
}

static bool is_small_enough(double flops, const Backend *backend) {
    const char *asked = getenv("RINGTRAIN_TEST_FLOPS");
    return (!backend->most_flops || flops <= backend->most_flops) && (!asked || flops <= strtod(asked, NULL));
}

bool variant_is_wanted(const Family *family, Variant variant, const Backend *backend) {
    LaunchList list = {.target.tier = TIER_CPU};
    Case reference = plan_case(family, variant, &list, NULL);
    bool small = is_small_enough(list.items[0].flops, backend);
    launch_list_free(&list);
    const char *text = getenv("RINGTRAIN_TEST_CASE");
    Tier tier = backend->target.tier;
    if (!small || !tier_serves(tier, backend->target, variant.precision)) return false;
    return (!text || strstr(reference.trial.name, text)) && !is_handed_down(family, variant, tier);
}

/* Plans it once only to learn its size. */
static size_t block_bytes(const Family *family, Variant variant, Tier tier) {
    LaunchList list = {.target.tier = tier};
    size_t bytes = plan_case(family, variant, &list, NULL).trial.used_bytes;
    launch_list_free(&list);
    return bytes;
}

/* Writes what a case starts with to `start`, and what the reference makes of that to `want`. */
static void run_reference(const Family *family, const Case *planned, char *start, char *want) {
    LaunchList list = {.target = {TIER_CPU, .sm_count = 1}};
    Trial trial = {.precision = planned->trial.precision, .list = &list, .base = want, .block = start};
    memset(start, POISON, planned->trial.used_bytes);
    trial_lay_out(&trial, family, planned->variant.index);
    memcpy(want, start, planned->trial.used_bytes);
    CHECK_EQUAL(list.count, 1);
    list.items[0].reference(list.items[0].args);
    launch_list_free(&list);
}

static void run_backend(const Backend *backend, const Case *planned, const char *start, char *got) {
    const Trial *trial = &planned->trial;
    memcpy(got, start, trial->used_bytes);
    if (!backend->run(trial->list, planned->span, trial->base, got, trial->used_bytes))
        FAIL("%s: a fault", trial->name);
}

static bool passes(const Family *family, const Backend *backend, const Case *planned) {
    const Trial *trial = &planned->trial;
    char *start = host_allocate(trial->used_bytes), *want = host_allocate(trial->used_bytes);
    char *got = host_allocate(trial->used_bytes);
    run_reference(family, planned, start, want);
    run_backend(backend, planned, start, got);
    bool passed = trial_compare(trial, got, want);
    for (int run = 1; passed && run < backend->runs; run++) {
        run_backend(backend, planned, start, want);
        passed = memcmp(got, want, trial->scratch_offset) == 0;
        if (!passed) printf("%s\n    run %d gave other bits than the first\n", trial->name, run + 1);
    }
    free(got), free(want), free(start);
    return passed;
}

static void print_launches(const Case *planned) {
    const LaunchList *list = planned->trial.list;
    for (const Launch *at = list->items + planned->span.first; at < list->items + planned->span.end; at++)
        if (at->source)
            printf("    for %d SMs: %s %s, %ux%ux%u blocks of %u\n", planned->variant.sm_count, at->source, at->entry,
                   at->grid[0], at->grid[1], at->grid[2], at->threads);
    fflush(stdout);
}

static int run_cases(const Family *family, const Backend *backend, Case *cases, int count, size_t most_bytes) {
    char *memory = backend->allocate(most_bytes);
    LaunchList list = {.target = backend->target};
    for (Case *at = cases; at < cases + count; at++) *at = plan_case(family, at->variant, &list, memory);
    if (backend->load) backend->load(&list);
    int failures = 0;
    for (const Case *at = cases; at < cases + count; at++) {
        if (passes(family, backend, at)) continue;
        print_launches(at);
        failures++;
    }
    launch_list_free(&list);
    backend->release(memory);
    return failures;
}

int count_failures_among(const Family *family, const Backend *backend, const Variant *variants, int count) {
    Case *cases = NULL;
    int case_count = 0;
    int64_t most_bytes = 0;
    for (const Variant *variant = variants; variant < variants + count; variant++) {
        if (!variant_is_wanted(family, *variant, backend)) continue;
        most_bytes = larger(most_bytes, (int64_t)block_bytes(family, *variant, backend->target.tier));
        APPEND(cases, case_count)->variant = *variant;
    }
    if (!cases) test_skip("no case of %s for the %s tier", family->name, tier_name(backend->target.tier));
    int failures = run_cases(family, backend, cases, case_count, (size_t)most_bytes);
    free(cases);
    return failures;
}

int count_failures(const Family *family, const Backend *backend) {
    int count = 2 * family->count;
    Variant *variants = NEW(Variant, (size_t)count);
    for (int i = 0; i < count; i++)
        variants[i] = (Variant){i / 2, i % 2 ? PRECISION_BF16 : PRECISION_FP32, backend->target.sm_count};
    int failures = count_failures_among(family, backend, variants, count);
    free(variants);
    return failures;
}

static const Family *naive_family;

static bool run_naive(const LaunchList *launches, Span span, char *memory, char *block, size_t bytes) {
    memcpy(memory, block, bytes);
    naive_family->naive(launches->items[span.first].args);
    memcpy(block, memory, bytes);
    return true;
}

void check_reference(const Family *family) {
    naive_family = family;
    Backend naive = {{TIER_CPU, .sm_count = 1}, MOST_NAIVE_FLOPS, 1, host_allocate, NULL, run_naive, host_release};
    int failures = count_failures(family, &naive);
    if (failures) FAIL("in %d cases the naive reference's value is not the reference's", failures);
}
