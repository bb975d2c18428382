/* The references of these are held against PyTorch, as part of a whole step, in tests/peer/test_families.py. */
#include "cu/expansion.h"
#include "tests/shim/families.h"

static const struct { int32_t outputs, inputs; } cases[] = {{104, 24}, {8, 8}, {264, 256}};

static ExpansionArgs take_inputs(Trial *trial, int index) {
    int32_t outputs = cases[index].outputs, inputs = cases[index].inputs;
    trial_name(trial, "%d>%d", inputs, outputs);
    ExpansionArgs args = {.outputs = outputs, .inputs = inputs, .precision = trial->precision};
    args.weights = trial_input(trial, "weights", (Shape){outputs, 1, 1, inputs}, inputs);
    args.g_x = trial_floats(trial, "g_x", (int64_t)outputs * inputs, -1, 1);
    return args;
}

static void lay_out_statistics(Trial *trial, int index) {
    ExpansionArgs args = take_inputs(trial, index);
    int64_t inputs = args.inputs;
    args.x_x = trial_floats(trial, "x_x", inputs * inputs, -1, 1);
    args.x_sums = trial_floats(trial, "x_sums", inputs, -1, 1);
    args.y_x = trial_output(trial, "y_x", VALUE_FP32, args.outputs * inputs, 0);
    args.sums = trial_output(trial, "sums", VALUE_FP32, args.outputs, 0);
    args.squares = trial_output(trial, "squares", VALUE_FP32, args.outputs, 0);
    expansion_statistics_launch(trial_launches(trial), &args);
}

static void lay_out_products(Trial *trial, int index) {
    ExpansionArgs args = take_inputs(trial, index);
    args.products = trial_output(trial, "products", VALUE_FP32, args.outputs, 0);
    expansion_products_launch(trial_launches(trial), &args);
}

static void lay_out_weights(Trial *trial, int index) {
    ExpansionArgs args = take_inputs(trial, index);
    int64_t inputs = args.inputs, weights = args.outputs * inputs;
    args.a = trial_floats(trial, "a", args.outputs, -1, 1);
    args.b = trial_floats(trial, "b", args.outputs, -1, 1);
    args.offsets = trial_floats(trial, "offsets", args.outputs, -1, 1);
    args.y_x = trial_floats(trial, "y_x", weights, -1, 1);
    args.x_sums = trial_floats(trial, "x_sums", inputs, -1, 1);
    args.gradient = trial_output(trial, "gradient", VALUE_FP32, weights, 0);
    args.dx_weights = trial_output(trial, "dx_weights", trial_type(trial), weights + inputs * inputs, 0);
    args.bias = trial_output(trial, "bias", VALUE_FP32, inputs, 0);
    expansion_weights_launch(trial_launches(trial), &args);
}

static const Family expansion_statistics_family = {"expansion_statistics", COUNT_OF(cases), lay_out_statistics, NULL};
static const Family expansion_products_family = {"expansion_products", COUNT_OF(cases), lay_out_products, NULL};
static const Family expansion_weights_family = {"expansion_weights", COUNT_OF(cases), lay_out_weights, NULL};

TIER_TESTS(expansion_statistics, portable, TIER_PORTABLE)
TIER_TESTS(expansion_products, portable, TIER_PORTABLE)
TIER_TESTS(expansion_weights, portable, TIER_PORTABLE)
SHIM_PORTABLE(expansion_statistics)
SHIM_PORTABLE(expansion_products)
SHIM_PORTABLE(expansion_weights)
