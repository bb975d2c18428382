/* Each gradient against finite differences of its own forward pass. A layer's output y is reduced to one number, the
 * sum of y * dy, whose gradient is what the backward pass makes of dy. */
#include "cu/batchnorm.h"
#include "cu/conv/conv.h"
#include "cu/epilogue/epilogue.h"
#include "cu/gemm/gemm.h"
#include "cu/gemm/reference.h"
#include "cu/loss.h"
#include "cu/pool.h"
#include "cu/random.h"
#include "tests/cu/naive.h"
#include "tests/test.h"

enum { ROOM = 1024, CHANNELS = VECTOR, PROBES = 60 };

static float x[ROOM], weights[ROOM], bias[ROOM], y[ROOM], dy[ROOM], dx[ROOM], weights_gradient[ROOM],
    bias_gradient[ROOM];
static const Shape x_shape = {3, 6, 4, CHANNELS};
static const StepState short_step = {.samples = 2, .global_samples = 5};

/* Any two values differ by more than a nudge, and so does each from zero, so that no nudge crosses a kink. */
static void fill(float *values, uint64_t key) {
    for (int i = 0; i < ROOM; i++) {
        int j = (int)(random_draw(key, (uint64_t)i) % (uint64_t)(i + 1));
        values[i] = values[j];
        values[j] = (float)(2 * i + 1 - ROOM) / ROOM * 2;
    }
}

static void fill_inputs(void) { fill(x, 1), fill(weights, 2), fill(bias, 3), fill(dy, 4); }

static Epilogue store(Shape shape, float *out) { return (Epilogue){shape, PRECISION_FP32, .out = out}; }

static double reduce(Shape shape) {
    double sum = 0;
    for (int i = 0; i < shape_values(shape); i++) sum += (double)y[i] * dy[i];
    return sum;
}

static void check_gradient(double (*forward)(void), float *input, const float *gradient, int64_t count) {
    const float nudge = 1.0F / ROOM;
    for (int64_t i = 0; i < count; i += count / PROBES + 1) {
        float kept = input[i];
        input[i] = kept + nudge;
        double above = forward();
        input[i] = kept - nudge;
        double slope = (above - forward()) / (2 * nudge);
        input[i] = kept;
        CHECK_NEAR(gradient[i], slope, 5e-3 * (1 + fabs(slope))); /* mostly the rounding of y, over the nudge */
    }
}

static const Conv conv = {{3, 6, 4, CHANNELS}, {3, 3, 3, CHANNELS}, WINDOW_OF(3, 2, 2, 1), CHANNELS, CHANNELS, 1};

static double conv_forward(void) {
    conv_forward_reference(&(ConvArgs){x, weights, conv, store(conv.y, y)});
    return reduce(conv.y);
}

TEST(conv_gradients_match_finite_differences) {
    fill_inputs();
    conv_data_gradient_reference(&(ConvArgs){dy, weights, conv, store(conv.x, dx)});
    conv_weight_gradient_reference(&(ConvWeightsArgs){x, dy, weights_gradient, conv, PRECISION_FP32});
    check_gradient(conv_forward, x, dx, shape_values(conv.x));
    check_gradient(conv_forward, weights, weights_gradient, CHANNELS * conv.window.h * conv.window.w * CHANNELS);
}

enum { ROWS = 5, INPUTS = 24, OUTPUTS = 16 };

static double linear_forward(void) {
    Shape shape = {ROWS, 1, 1, OUTPUTS};
    gemm_reference(&(GemmArgs){x, weights, ROWS, OUTPUTS, INPUTS, false, .epilogue = store(shape, y)});
    return reduce(shape);
}

TEST(linear_gradients_match_finite_differences) {
    fill_inputs();
    gemm_reference(
        &(GemmArgs){dy, weights, ROWS, INPUTS, OUTPUTS, true, .epilogue = store((Shape){ROWS, 1, 1, INPUTS}, dx)});
    outer_reference(&(OuterArgs){dy, x, OUTPUTS, INPUTS, ROWS, PRECISION_FP32, .out = weights_gradient});
    check_gradient(linear_forward, x, dx, ROWS * INPUTS);
    check_gradient(linear_forward, weights, weights_gradient, OUTPUTS * INPUTS);
}

static uint8_t mask[ROOM], places[ROOM];
static uint16_t choices[ROOM];

static double stages_forward(void) {
    MapArgs map = {x,
                   {x_shape, PRECISION_FP32, .bias = bias, true, choices, {{OPCODE_RELU, .operand = mask}}, .out = y}};
    map_reference(&map);
    return reduce(epilogue_out_shape(&map.epilogue));
}

TEST(the_mask_unpool_and_sums_are_the_gradients_of_relu_pool_and_bias) {
    fill_inputs();
    for (int c = 0; c < CHANNELS; c++) bias[c] = (float)(c - 6) / 4;
    stages_forward();
    Shape pooled = {x_shape.n, x_shape.h / 2, x_shape.w / 2, CHANNELS};
    map_reference(&(MapArgs){dy,
                             {pooled, PRECISION_FP32, .program = {{OPCODE_RELU_GRADIENT, .operand = mask}},
                              .unpool_choices = choices, .out = dx, .sums = bias_gradient}});
    check_gradient(stages_forward, x, dx, shape_values(x_shape));
    check_gradient(stages_forward, bias, bias_gradient, CHANNELS);
}

static PoolArgs pool = {.window = WINDOW_OF(3, 3, 2, 1), .choices = places};

static double pool_forward(void) {
    pool.in = x, pool.epilogue = store(pool.y, y);
    pool_forward_reference(&pool);
    return reduce(pool.y);
}

TEST(pool_gradients_match_finite_differences) {
    fill_inputs();
    pool.x = x_shape, pool.y = window_output_shape(x_shape, pool.window, CHANNELS, false);
    for (int average = 0; average <= 1; average++) {
        pool.average = average;
        pool_forward();
        pool.in = dy, pool.epilogue = store(pool.x, dx);
        pool_backward_reference(&pool);
        check_gradient(pool_forward, x, dx, shape_values(x_shape));
    }
}

static float sums[CHANNELS], squares[CHANNELS], running[2][CHANNELS];

static double batchnorm_forward(void) {
    map_reference(&(MapArgs){x, {x_shape, PRECISION_FP32, .sums = sums, .products = squares, .step = &short_step}});
    batchnorm_forward_reference(&(BatchNormArgs){x, weights, bias, sums, squares, running[0], running[1],
                                                 .step = &short_step, store(x_shape, y)});
    return reduce(x_shape);
}

TEST(batchnorm_gradients_of_a_short_shard_match_finite_differences) {
    float products[CHANNELS];
    fill_inputs();
    batchnorm_forward();
    map_reference(&(MapArgs){
        dy, {x_shape, PRECISION_FP32, .sums = bias_gradient, .products = products, .partner = x, .step = &short_step}});
    batchnorm_backward_reference(&(BatchNormGradientArgs){x, dy, weights, sums, squares, bias_gradient, products,
                                                          .scale_gradient = weights_gradient, &short_step,
                                                          store(x_shape, dx)});
    check_gradient(batchnorm_forward, x, dx, shape_values(x_shape));
    check_gradient(batchnorm_forward, weights, weights_gradient, CHANNELS);
    check_gradient(batchnorm_forward, bias, bias_gradient, CHANNELS);
}

static double mean_loss(void *gradient) {
    Tally tally = {0};
    loss_reference(&(LossArgs){x, (int32_t[]){4, 9}, 3, OUTPUTS, 10, PRECISION_FP32, 0.2F, &short_step,
                               .gradient = gradient, .tally = &tally});
    return tally.loss / short_step.global_samples;
}

static double loss_forward(void) { return mean_loss(NULL); }

TEST(loss_gradient_matches_finite_differences) {
    fill_inputs();
    mean_loss(dx);
    check_gradient(loss_forward, x, dx, 3 * OUTPUTS);
}
