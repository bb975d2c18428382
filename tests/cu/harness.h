/* Each family has one table of cases, which is used three ways: the reference is held against the naive reference, the
 * kernels of every tier are held against the reference, and they are compiled for cards that are not there.
 *
 * A check reports every case that fails before it fails the test. With RINGTRAIN_TEST_CASE set, it takes only the cases
 * whose name has that text, such as "bf16 2x14x14"; with RINGTRAIN_TEST_FLOPS, only those up to that size. */
#pragma once

#include "tests/cu/trial.h"
#include "tests/test.h"

/* Something that runs launches. */
typedef struct {
    Target target;
    double most_flops; /* larger cases are left out; 0 leaves out none */
    int runs;          /* of each case, which must all give the same bits */

    /* Both are called once, in this order. The memory is aligned to 1 KiB. */
    char *(*allocate)(size_t bytes);
    void (*load)(const LaunchList *launches);

    /* Copies `block` to the memory, runs the launches of `span` and copies it back. False after a fault. */
    bool (*run)(const LaunchList *launches, Span span, char *memory, char *block, size_t bytes);

    void (*release)(char *memory);
} Backend;

/* For a backend whose launches run in host memory. */
char *host_allocate(size_t bytes);
void host_release(char *memory);

/* One way to plan one case. */
typedef struct {
    int index;
    Precision precision;
    int sm_count;
} Variant;

/* Holds a backend against the reference, and returns how many variants differ. Leaves out a precision that the tier
 * does not serve, and a case that the tier hands to the one before it. Skips the test if that leaves nothing. */
int count_failures_among(const Family *family, const Backend *backend, const Variant *variants, int count);

/* The same for every case in both precisions, with the backend's own SM count. */
int count_failures(const Family *family, const Backend *backend);

/* False if count_failures_among() would leave it out. */
bool variant_is_wanted(const Family *family, Variant variant, const Backend *backend);

/* A few variants that together take every branch of the kernels, on the backend's SMs or on many. For a backend
 * that runs nothing, only the branches that constants decide count. For free(). */
Variant *cover_branches(const Family *family, const Backend *backend, int *count);

/* Adds the launches of one case, with addresses that lead nowhere. */
void plan_only(const Family *family, int index, Precision precision, LaunchList *list);

void check_reference(const Family *family);

/* With all of the card's SMs and with few, so that persistent blocks loop. Skips without a card that has the tier.
 * Compiling takes nearly all the time, so unless it is `thorough`, the cases take turns at precisions and SM counts. */
void check_on_gpu(const Family *family, Tier tier, bool thorough);

/* Every case, or enough for every branch, for the oldest architecture that the tier is meant for. Skips without NVRTC.
 */
void check_compiles(const Family *family, Tier tier, bool every_case);

#define TIER_TESTS(family, tier_word, tier)                                                                            \
    TEST(family##_##tier_word##_matches_reference_on_gpu) { check_on_gpu(&family##_family, tier, false); }             \
    SLOW_TEST(family##_##tier_word##_every_variant_on_gpu) { check_on_gpu(&family##_family, tier, true); }             \
    SLOW_TEST(family##_##tier_word##_compiles_every_case) { check_compiles(&family##_family, tier, true); }            \
    SLOW_TEST(family##_##tier_word##_compiles_every_branch) { check_compiles(&family##_family, tier, false); }

/* For a family that only has portable kernels. */
#define FAMILY_TESTS(family)                                                                                           \
    TEST(family##_reference_matches_naive) { check_reference(&family##_family); }                                      \
    TIER_TESTS(family, portable, TIER_PORTABLE)

#define MATRIX_FAMILY_TESTS(family)                                                                                    \
    FAMILY_TESTS(family)                                                                                               \
    TIER_TESTS(family, mma, TIER_MMA)                                                                                  \
    TIER_TESTS(family, hopper, TIER_HOPPER)

extern const Family conv_forward_family, conv_data_gradient_family, conv_weight_gradient_family, gemm_family,
    outer_family, map_family, pool_forward_family, pool_backward_family, batchnorm_forward_family,
    batchnorm_backward_family, batchnorm_fold_family, join_family, collapse_family, array_family, squares_family,
    clip_family, loss_family, features_family, update_family, muon_family, view_family, set_step_family;
