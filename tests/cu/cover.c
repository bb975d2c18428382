/* Chooses a few cases of a family that together take every branch of its kernels.
 *
 * Kernels branch on the constants that they are compiled with, and compiling is what a test of them costs. So each case
 * is described by features, such as "conv/tiled.cu with STRIDE above 1", and a greedy set cover picks cheap cases until
 * no feature is left. A new constant or a new case in the table joins in by itself. */
#include "tests/cu/harness.h"

#include "base/counting.h"
#include "base/heap.h"

#include <ctype.h>

typedef struct {
    Variant variant;
    uint64_t *features;
    int feature_count;
    double cost;
} Candidate;

static uint64_t hash_text(uint64_t hash, const char *text) { return hash_add(hash, text, strlen(text) + 1); }

/* Small values are flags and choices. Larger ones are sizes, which matter as far as they fill whole tiles. */
static int32_t class_of(int32_t value) {
    if (value <= 2) return value;
    return value % 64 == 0 ? 64 : 3;
}

static void add_constants(Candidate *candidate, const Launch *launch) {
    uint64_t kernel = hash_text(hash_text(HASH_START, launch->source), launch->entry);
    *APPEND(candidate->features, candidate->feature_count) = kernel;
    for (const Define *define = launch->defines; define < launch->defines + launch->define_count; define++) {
        if (strncmp(define->name, "INSTRUCTION_", strlen("INSTRUCTION_")) == 0) continue;
        int32_t class = class_of(define->value);
        *APPEND(candidate->features, candidate->feature_count) =
            hash_add(hash_text(kernel, define->name), &class, sizeof class);
    }
}

/* The words of a case's name, such as "late" or "short", stand for the epilogue's instructions and for what the kernel
 * learns only from its arguments. */
static void add_words(Candidate *candidate, const char *name) {
    for (size_t length; *name; name += length + (name[length] != '\0')) {
        length = strcspn(name, " ");
        if (isalpha((unsigned char)*name))
            *APPEND(candidate->features, candidate->feature_count) = hash_add(HASH_START, name, length);
    }
}

static Candidate describe(const Family *family, Variant variant, const Backend *backend) {
    Candidate candidate = {.variant = variant};
    LaunchList list = {.target = {backend->target.tier, .sm_count = variant.sm_count}},
               reference = {.target = {TIER_CPU, .sm_count = 1}};
    Trial trial = {.precision = variant.precision, .list = &list};
    trial_lay_out(&trial, family, variant.index);
    for (int i = 0; i < list.count; i++) add_constants(&candidate, &list.items[i]);
    if (backend->run) add_words(&candidate, trial.name);
    if (backend->run && variant.index == 0) add_words(&candidate, "first-row"); /* a table's most telling case */

    /* In compilations. The largest case that is allowed takes a few of them to run. */
    plan_only(family, variant.index, variant.precision, &reference);
    double running = backend->most_flops ? 4 * reference.items[0].flops / backend->most_flops : 0;
    candidate.cost = list.count + running + (double)trial.used_bytes / (1 << 20);
    launch_list_free(&reference), launch_list_free(&list);
    return candidate;
}

static void remove_features(Candidate *candidate, const Candidate *chosen) {
    int kept = 0;
    for (int i = 0; i < candidate->feature_count; i++) {
        int j = 0;
        while (j < chosen->feature_count && chosen->features[j] != candidate->features[i]) j++;
        if (j == chosen->feature_count) candidate->features[kept++] = candidate->features[i];
    }
    candidate->feature_count = kept;
}

/* NULL once all features are covered. */
static Candidate *best_of(Candidate *candidates, int count) {
    Candidate *best = NULL;
    for (Candidate *at = candidates; at < candidates + count; at++)
        if (at->feature_count && (!best || at->feature_count / at->cost > best->feature_count / best->cost)) best = at;
    return best;
}

Variant *cover_branches(const Family *family, const Backend *backend, int *count) {
    /* Few SMs make the planners choose large tiles and looping blocks; many, small tiles and split sums. */
    const int sm_counts[] = {backend->target.sm_count, 132};
    Candidate *candidates = NULL;
    int candidate_count = 0;
    for (int i = 0; i < 4 * family->count; i++) {
        Variant variant = {i / 4, i % 2 ? PRECISION_BF16 : PRECISION_FP32, sm_counts[i / 2 % 2]};
        if (variant_is_wanted(family, variant, backend))
            *APPEND(candidates, candidate_count) = describe(family, variant, backend);
    }

    Variant *chosen = NULL;
    *count = 0;
    for (Candidate *best; (best = best_of(candidates, candidate_count));) {
        *APPEND(chosen, *count) = best->variant;
        for (int i = 0; i < candidate_count; i++)
            if (&candidates[i] != best) remove_features(&candidates[i], best);
        best->feature_count = 0;
    }
    for (int i = 0; i < candidate_count; i++) free(candidates[i].features);
    free(candidates);
    return chosen;
}
