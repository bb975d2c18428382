/* Which values are dropped has no reference but the reference, so the reference is held to the properties that training
 * needs. */
#include "cu/dropout.h"
#include "tests/cu/harness.h"

typedef struct {
    Shape shape;
    float probability;
    const char *stages;
} DropoutCase;

static const DropoutCase cases[] = {
    {{5, 3, 7, 24}, 0.3F, "gate sums short"},
    {{1, 1, 1, 8}, 0, ""},
    {{64, 1, 1, 4096}, 0.5F, ""},
    {{3, 6, 6, 264}, 0.9F, "gate unpool"},
    {{3, 4, 6, 16}, 0.5F, "pool choices relu mask"},
};

static void lay_out(Trial *trial, int index) {
    DropoutCase row = cases[index];
    Shape shape = row.shape;
    trial_name(trial, "%dx%dx%dx%d p %g: %s", shape.n, shape.h, shape.w, shape.c, row.probability, row.stages);
    DropoutArgs args = {trial_input(trial, "in", shape, shape.c), row.probability, .layer = index};
    args.step = trial_step(trial, shape.n, "");
    args.epilogue = trial_epilogue(trial, shape, row.stages, 1e-6);
    dropout_launch(trial_launches(trial), &args);
}

const Family dropout_family = {"dropout", COUNT_OF(cases), lay_out, NULL};

TIER_TESTS(dropout, portable, TIER_PORTABLE)

enum { IMAGES = 100, CHANNELS = 400, VALUES = IMAGES * CHANNELS };

static float in[VALUES], first[VALUES], second[VALUES];

/* Drops a quarter of the images from step.first_position on. */
static void drop(StepState step, int layer, float *out) {
    for (int i = 0; i < VALUES; i++) in[i] = (float)(3 + 3 * (i % 7));
    int skipped = step.first_position * CHANNELS;
    Epilogue store = {{IMAGES - step.first_position, 1, 1, CHANNELS}, PRECISION_FP32, .out = out + skipped};
    dropout_reference(&(DropoutArgs){in + skipped, 0.25F, layer, &step, store});
}

static double share_dropped_in_both(const float *a, const float *b, int count) {
    int both = 0;
    for (int i = 0; i < count; i++) both += a[i] == 0 && b[i] == 0;
    return (double)both / count;
}

TEST(dropout_drops_its_share_and_scales_the_rest) {
    drop((StepState){.seed = 1}, 0, first);
    CHECK_NEAR(share_dropped_in_both(first, first, VALUES), 0.25, 0.01);
    for (int i = 0; i < VALUES; i++)
        if (first[i] != 0) CHECK_NEAR(first[i], in[i] / 0.75, 1e-5);
}

TEST(dropout_is_independent_across_neighbours_seeds_steps_and_layers) {
    drop((StepState){.seed = 1}, 0, first);
    for (int gap = 1; gap <= VECTOR; gap++)
        CHECK_NEAR(share_dropped_in_both(first, first + gap, VALUES - gap), 0.25 * 0.25, 0.006);
    for (int change = 0; change < 3; change++) {
        drop((StepState){.seed = 1 + (change == 0), .step = change == 1}, change == 2, second);
        CHECK_NEAR(share_dropped_in_both(first, second, VALUES), 0.25 * 0.25, 0.006);
    }
}

TEST(dropout_does_not_depend_on_how_the_batch_is_shared) {
    drop((StepState){.seed = 1}, 0, first);
    drop((StepState){.seed = 1, .first_position = 37}, 0, second);
    for (int i = 37 * CHANNELS; i < VALUES; i++) CHECK_NEAR(second[i], first[i], 0);
}
