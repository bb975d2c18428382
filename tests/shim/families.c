#include "tests/shim/families.h"

#include "tests/shim/shim.h"

#include <stdlib.h>

#define MOST_SHIM_FLOPS 6e7

static bool run_in_shim(const LaunchList *launches, Span span, char *memory, char *block, size_t bytes) {
    memcpy(memory, block, bytes);
    shim_run(&(LaunchList){.items = launches->items + span.first, .count = span.end - span.first});
    memcpy(block, memory, bytes);
    return true;
}

void check_in_shim(const Family *family, Target target, double most_flops) {
    shim_require();
    Backend shim = {target, most_flops, 1, host_allocate, NULL, run_in_shim, host_release};
    int failures = count_failures(family, &shim);
    if (failures) FAIL("%d cases of %s differ from the twin", failures, family->name);
}

/* Few SMs make the planners choose large tiles and looping blocks; many, small tiles and split sums. */
void check_small_cases_in_shim(const Family *family, Tier tier) {
    check_in_shim(family, (Target){tier, 1}, MOST_SHIM_FLOPS);
    check_in_shim(family, (Target){tier, 132}, MOST_SHIM_FLOPS);
}

void check_first_case_in_shim(const Family *family, Tier tier) {
    check_in_shim(&(Family){family->name, 1, family->lay_out, family->naive}, (Target){tier, 1}, 0);
}

TEST(stem_kernels_in_shim) {
    setenv("RINGTRAIN_TEST_CASE", "2x30x26 3>64", true);
    check_in_shim(&conv_forward_family, (Target){TIER_MMA, 1}, 0);
    check_in_shim(&conv_weight_gradient_family, (Target){TIER_MMA, 1}, 0);
}

SHIM_BOTH_TIERS(gemm)
SHIM_BOTH_TIERS(outer)
SHIM_BOTH_TIERS(conv_forward)
SHIM_BOTH_TIERS(conv_data_gradient)
SHIM_BOTH_TIERS(conv_weight_gradient)
SHIM_PORTABLE(map)
SHIM_PORTABLE(pool_forward)
SHIM_PORTABLE(pool_backward)
SHIM_PORTABLE(batchnorm_forward)
SHIM_PORTABLE(batchnorm_backward)
SHIM_PORTABLE(dropout)
SHIM_PORTABLE(loss)
SHIM_PORTABLE(update)
SHIM_PORTABLE(set_step)
