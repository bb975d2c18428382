/* Which values are dropped is defined only by the rule, so the rule is held to the properties that training needs. */
#include "cu/epilogue/epilogue.h"
#include "tests/test.h"

enum { IMAGES = 100, CHANNELS = 400, VALUES = IMAGES * CHANNELS };

static float in[VALUES], first[VALUES], second[VALUES];
static int broadcast;

/* Drops a quarter of the images from step.first_position on. */
static void drop(StepState step, int layer, float *out) {
    for (int i = 0; i < VALUES; i++) in[i] = (float)(3 + 3 * (i % 7));
    int skipped = step.first_position * CHANNELS;
    Epilogue store = {{IMAGES - step.first_position, 1, 1, CHANNELS}, PRECISION_FP32, .out = out + skipped};
    store.program[0] = (Instruction){OPCODE_DROPOUT, .broadcast = (uint8_t)broadcast, .key = (uint32_t)layer,
                                     .constant = 0.25F, .step = &step};
    map_reference(&(MapArgs){in + skipped, store});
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

static void check_sharing(void) {
    drop((StepState){.seed = 1}, 0, first);
    drop((StepState){.seed = 1, .first_position = 37}, 0, second);
    for (int i = 37 * CHANNELS; i < VALUES; i++) CHECK_NEAR(second[i], first[i], 0);
}

TEST(dropout_does_not_depend_on_how_the_batch_is_shared) { check_sharing(); }

TEST(stochastic_depth_drops_whole_images) {
    broadcast = ACROSS_PIXELS | ACROSS_CHANNELS;
    check_sharing();
    CHECK_NEAR(share_dropped_in_both(first, first, VALUES), 0.25, 0.13);
    for (int i = 0; i < VALUES; i++) CHECK_NEAR(first[i], first[i - i % CHANNELS] != 0 ? in[i] / 0.75 : 0, 1e-5);
}
