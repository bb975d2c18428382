/* Holds a family's kernels against its reference, on the host. */
#pragma once

#include "tests/cu/harness.h"

/* Cases of more than `most_flops` are left out, unless that is 0. */
void check_in_shim(const Family *family, Target target, double most_flops);

/* The cases of cover_branches(). With `most_flops` 0, they are as large as the tier's matrix products may be. */
void check_branches_in_shim(const Family *family, Target target, double most_flops);

/* The cases whose name has that text, on two SMs. */
void check_hopper_case_in_shim(const Family *family, const char *name);

/* All that fibers can do in seconds. */
void check_small_cases_in_shim(const Family *family, Tier tier);

/* Random cases, for a family that has them (tests/cu/draws.h). */
void check_drawn_cases_in_shim(const Family *family, Tier tier);

#define SHIM_TESTS(family, tier_word, tier)                                                                            \
    TEST(family##_##tier_word##_branches_in_shim) {                                                                    \
        check_branches_in_shim(&family##_family, (Target){tier, .sm_count = (tier) == TIER_HOPPER ? 2 : 1}, 0);        \
    }                                                                                                                  \
    SLOW_TEST(family##_##tier_word##_small_cases_in_shim) { check_small_cases_in_shim(&family##_family, tier); }

#define SHIM_PORTABLE(family) SHIM_TESTS(family, portable, TIER_PORTABLE)
