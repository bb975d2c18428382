/* Whatever model the parser accepts, every tier must be able to launch. None of this needs a GPU. */
#include "runtime/cuda/compiler.h"
#include "tests/hard/launches.h"
#include "tests/hard/random_model.h"
#include "tests/test.h"

#include <stdlib.h>

static const ModelRange USUAL = {8, 64, 600, 7, true}, EXTREME = {5, 16384, 1 << 20, 255, true},
                        WIDE_WINDOWS = {5, 600, 100, 255, true};

static Model open_model(ModelRange range, uint64_t key) {
    Model model;
    Error error;
    char *text = random_model(range, key);
    CHECK_OK(model_parse("random", text, &model, &error) && model_resolve(&model, 10, &error), error);
    free(text);
    return model;
}

static void check_plans(ModelRange range, uint64_t models) {
    enum { CASES = 6 };
    for (uint64_t key = 0; key < models; key++) {
        Model model = open_model(range, key);
        for (uint64_t i = 0; i < CASES; i++) {
            PlanCase planned = plan_case_draw(&model, key * CASES + i);
            LaunchList list = checked_launches(&model, &planned);
            CHECK(list.count >= 2);
            launch_list_free(&list);
        }
        model_free(&model);
    }
}

TEST(random_models_keep_within_the_limits_of_a_launch) {
    check_plans(USUAL, 200);
    check_plans(EXTREME, 200);
    check_plans(WIDE_WINDOWS, 200);
}

static void check_compiles(ModelRange range, uint64_t key, Tier tier) {
    int architecture = tier == TIER_HOPPER ? 90 : 80;
    Error error;
    if (!compiler_available(architecture, &error)) test_skip("no NVRTC for sm_%d", architecture);
    Model model = open_model(range, key);
    PlanCase planned = plan_case_draw(&model, key);
    planned.target.tier = tier;
    planned.spec.training = true;
    planned.spec.precision = tier == TIER_PORTABLE ? PRECISION_FP32 : PRECISION_BF16;
    LaunchList list = checked_launches(&model, &planned);
    if (!compiler_check(&list, architecture, NULL, &error))
        FAIL("%s\nwith %d rows of:\n%s", error.message, planned.spec.rows, model.text);
    launch_list_free(&list);
    model_free(&model);
}

SLOW_TEST(nvrtc_compiles_random_models) {
    for (uint64_t key = 0; key < 4; key++) {
        Tier tier = key < 2 ? TIER_HOPPER : key == 2 ? TIER_MMA : TIER_PORTABLE;
        check_compiles(USUAL, key, tier);
        check_compiles(EXTREME, key, tier);
        check_compiles(WIDE_WINDOWS, key, tier);
    }
}
