#include "tests/shim/families.h"

#include "base/heap.h"
#include "tests/shim/shim.h"

static bool run_in_shim(const LaunchList *launches, Span span, char *memory, char *block, size_t bytes) {
    memcpy(memory, block, bytes);
    shim_run(&(LaunchList){.items = launches->items + span.first, .count = span.end - span.first});
    memcpy(block, memory, bytes);
    return true;
}

static Backend open_shim(Target target, double most_flops) {
    shim_require();
    return (Backend){target, most_flops, 1, host_allocate, NULL, run_in_shim, host_release};
}

void check_in_shim(const Family *family, Target target, double most_flops) {
    Backend shim = open_shim(target, most_flops);
    int failures = count_failures(family, &shim);
    if (failures) FAIL("%d cases of %s differ from the reference", failures, family->name);
}

/* A wgmma is one product on the host, where the other tiers take a fiber's turn for every few values. */
static double most_flops_on(Tier tier) { return tier == TIER_HOPPER ? 1e10 : 6e7; }

/* Few SMs make the planners choose large tiles and looping blocks; many, small tiles and split sums. */
void check_small_cases_in_shim(const Family *family, Tier tier) {
    check_in_shim(family, (Target){tier, .sm_count = tier == TIER_HOPPER ? 2 : 1}, most_flops_on(tier));
    check_in_shim(family, (Target){tier, .sm_count = 132}, most_flops_on(tier));
}

void check_drawn_cases_in_shim(const Family *family, Tier tier) {
    static const int sm_counts[] = {1, 2, 3, 8, 16, 60, 114, 132};
    const char *wanted = getenv("RINGTRAIN_TEST_DRAWS");
    int count = wanted ? (int)strtol(wanted, NULL, 10) : 100;
    Backend shim = open_shim((Target){tier, .sm_count = 1}, most_flops_on(tier) / 4);
    Variant *variants = NEW(Variant, (size_t)count);
    for (int i = 0; i < count; i++) {
        Precision precision = tier == TIER_PORTABLE && i % 3 ? PRECISION_FP32 : PRECISION_BF16;
        variants[i] = (Variant){family->count + i, precision, sm_counts[i % COUNT_OF(sm_counts)]};
    }
    CHECK_EQUAL(count_failures_among(family, &shim, variants, count), 0);
    free(variants);
}

void check_branches_in_shim(const Family *family, Target target, double most_flops) {
    Backend shim = open_shim(target, most_flops ? most_flops : most_flops_on(target.tier) / 4);
    int count;
    Variant *variants = cover_branches(family, &shim, &count);
    CHECK_EQUAL(count_failures_among(family, &shim, variants, count), 0);
    free(variants);
}

void check_hopper_case_in_shim(const Family *family, const char *name) {
    setenv("RINGTRAIN_TEST_CASE", name, true);
    check_in_shim(family, (Target){TIER_HOPPER, .sm_count = 2}, 0);
}

TEST(stem_kernels_in_shim) {
    setenv("RINGTRAIN_TEST_CASE", "2x30x26 3>64", true);
    check_in_shim(&conv_forward_family, (Target){TIER_MMA, .sm_count = 1}, 0);
    check_in_shim(&conv_weight_gradient_family, (Target){TIER_MMA, .sm_count = 1}, 0);
}

#define SHIM_DRAWN(family, tier_word, tier)                                                                            \
    SLOW_TEST(family##_##tier_word##_drawn_cases_in_shim) { check_drawn_cases_in_shim(&family##_family, tier); }

#define SHIM_MATRIX_TIERS(family)                                                                                      \
    SHIM_PORTABLE(family)                                                                                              \
    SHIM_TESTS(family, mma, TIER_MMA)                                                                                  \
    SHIM_TESTS(family, hopper, TIER_HOPPER)                                                                            \
    SHIM_DRAWN(family, portable, TIER_PORTABLE)                                                                        \
    SHIM_DRAWN(family, mma, TIER_MMA)                                                                                  \
    SHIM_DRAWN(family, hopper, TIER_HOPPER)

SHIM_MATRIX_TIERS(gemm)
SHIM_MATRIX_TIERS(outer)
SHIM_MATRIX_TIERS(conv_forward)
SHIM_MATRIX_TIERS(conv_data_gradient)
SHIM_MATRIX_TIERS(conv_weight_gradient)
SHIM_PORTABLE(map)
SHIM_PORTABLE(pool_forward)
SHIM_PORTABLE(pool_backward)
SHIM_PORTABLE(batchnorm_forward)
SHIM_PORTABLE(batchnorm_backward)
SHIM_PORTABLE(batchnorm_fold)
SHIM_PORTABLE(join)
SHIM_PORTABLE(collapse)
SHIM_PORTABLE(array)
SHIM_PORTABLE(squares)
SHIM_PORTABLE(clip)
SHIM_PORTABLE(loss)
SHIM_PORTABLE(features)
SHIM_PORTABLE(update)
SHIM_PORTABLE(muon)
SHIM_PORTABLE(view)
SHIM_PORTABLE(set_step)
