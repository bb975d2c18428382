/* Holds a family's kernels against its reference, on the host. */
#pragma once

#include "tests/cu/harness.h"

/* Cases of more than `most_flops` are left out, unless that is 0. */
void check_in_shim(const Family *family, Target target, double most_flops);

void check_first_case_in_shim(const Family *family, Tier tier);

/* The cases whose name has that text, on two SMs. */
void check_hopper_case_in_shim(const Family *family, const char *name);

/* All that fibers can do in seconds. */
void check_small_cases_in_shim(const Family *family, Tier tier);

/* Random cases, for a family that has them (tests/cu/draws.h). */
void check_drawn_cases_in_shim(const Family *family, Tier tier);

#define SHIM_TESTS(family, tier_word, tier)                                                                            \
    TEST(family##_##tier_word##_first_case_in_shim) { check_first_case_in_shim(&family##_family, tier); }              \
    SLOW_TEST(family##_##tier_word##_small_cases_in_shim) { check_small_cases_in_shim(&family##_family, tier); }

#define SHIM_PORTABLE(family) SHIM_TESTS(family, portable, TIER_PORTABLE)
