/* A prologue alone, and ahead of a 1x1 convolution. */
#include "tests/cu/prologue.h"

#include "cu/conv/conv.h"
#include "tests/shim/families.h"

static Function function_of(const char *words) {
    if (has_word(words, "norm_silu")) return FUNCTION_silu;
    if (has_word(words, "norm_hardswish")) return FUNCTION_hardswish;
    return has_word(words, "norm_relu") ? FUNCTION_RELU : FUNCTION_IDENTITY;
}

Prologue trial_prologue(Trial *trial, Shape shape, const char *words) {
    Prologue prologue = {.function = function_of(words)};
    if (prologue.function == FUNCTION_IDENTITY && !has_word(words, "norm")) return prologue;
    prologue.scales = trial_floats(trial, "scales", 3 * (int64_t)shape.c, -2, 2);
    prologue.shifts = prologue.scales + shape.c;
    prologue.partner_scales = prologue.shifts + shape.c;
    if (has_word(words, "norm_partner")) prologue.partner = trial_input(trial, "second input", shape, shape.c);
    if (has_word(words, "norm_gates"))
        prologue.gates = trial_input(trial, "gates", (Shape){shape.n, 1, 1, shape.c}, shape.c);
    if (has_word(words, "norm_pitch")) prologue.pitch = shape.c + 3 * VECTOR;
    prologue.step = trial_step(trial, shape.n, words);
    return prologue;
}

static Shape stored_shape(Shape shape, const Prologue *prologue) {
    if (prologue->pitch) shape.c = prologue->pitch;
    return shape;
}

void *trial_prologue_input(Trial *trial, Shape shape, const Prologue *prologue) {
    shape = stored_shape(shape, prologue);
    return trial_input(trial, "x", shape, shape.c);
}

double prologue_tolerance(const Trial *trial, const Prologue *prologue) {
    return prologue->function < FUNCTION_COUNT ? trial_rounding(trial) : 0;
}

double naive_load(const void *tensor, const Prologue *prologue, Precision precision, Shape shape, Index at) {
    double value = reference_value_at(tensor, precision, flat(stored_shape(shape, prologue), at));
    if (!prologue->scales) return value;
    if (prologue->step && at.n >= prologue->step->samples) return 0;
    value = value * prologue->scales[at.c] + prologue->shifts[at.c];
    if (prologue->partner)
        value +=
            (double)reference_value_at(prologue->partner, precision, flat(shape, at)) * prologue->partner_scales[at.c];
    value = function_value(prologue->function, (float)value);
    return prologue->gates ? value * reference_value_at(prologue->gates, precision, at.n * shape.c + at.c) : value;
}

static const struct {
    Shape x;
    int filters;
    const char *words;
} cases[] = {
    {{3, 9, 11, 200}, 128, "norm_relu norm_gates norm_pitch short sums products"},
    {{5, 14, 14, 32}, 16, "norm_silu norm_gates sums products"},
    {{2, 28, 28, 24}, 40, "norm_hardswish bias"},
    {{9, 14, 14, 144}, 24, "norm_relu norm_gates sums products"},
    {{7, 7, 7, 672}, 192, "norm_relu empty add"},
    {{1, 1, 1, 8}, 8, "norm norm_partner"},
    {{16, 28, 28, 256}, 512, "norm_relu sums products"},
};

static Conv name_case(Trial *trial, int index) {
    Shape x = cases[index].x, y = {x.n, x.h, x.w, cases[index].filters};
    trial_name(trial, "%dx%dx%d %d>%d: %s", x.n, x.h, x.w, x.c, y.c, cases[index].words);
    return (Conv){x, y, WINDOW_OF(1, 1, 1, 0), x.c, y.c, 1};
}

static void lay_out_alone(Trial *trial, int index) {
    Shape x = name_case(trial, index).x;
    PrologueArgs args = {.prologue = trial_prologue(trial, x, cases[index].words)};
    args.in = trial_prologue_input(trial, x, &args.prologue);
    args.epilogue = trial_epilogue(trial, x, cases[index].words, prologue_tolerance(trial, &args.prologue));
    prologue_launch(trial_launches(trial), &args);
}

static void naive_alone(const void *untyped) {
    const PrologueArgs *args = untyped;
    Shape shape = args->epilogue.shape;
    double *values = naive_values(&args->epilogue);
    for (int64_t i = 0; i < shape_values(shape); i++)
        values[i] = naive_load(args->in, &args->prologue, args->epilogue.precision, shape, unflat(shape, i));
    naive_epilogue(&args->epilogue, values);
}

static void lay_out_forward(Trial *trial, int index) {
    Conv conv = name_case(trial, index);
    PointwiseArgs args = {.pass.conv = conv, .prologue = trial_prologue(trial, conv.x, cases[index].words)};
    args.pass.in = trial_prologue_input(trial, conv.x, &args.prologue);
    args.pass.weights = trial_input(trial, "weights", (Shape){conv.y.c, 1, 1, conv.x.c}, conv.x.c);
    args.pass.epilogue =
        trial_epilogue(trial, conv.y, cases[index].words, 2 * prologue_tolerance(trial, &args.prologue));
    pointwise_forward_launch(trial_launches(trial), &args);
}

static void lay_out_weight_gradient(Trial *trial, int index) {
    Conv conv = name_case(trial, index);
    PointwiseWeightsArgs args = {.pass = {.conv = conv, .precision = trial->precision},
                                 .prologue = trial_prologue(trial, conv.x, cases[index].words)};
    args.pass.x = trial_prologue_input(trial, conv.x, &args.prologue);
    args.pass.dy = trial_input(trial, "dy", conv.y, conv.y.c);
    args.pass.gradient = trial_output(trial, "gradient", VALUE_FP32, (int64_t)conv.y.c * conv.x.c,
                                      2 * prologue_tolerance(trial, &args.prologue));
    pointwise_weight_gradient_launch(trial_launches(trial), &args);
}

/* A tensor core takes x in the stored precision. */
static double rounded_x(const void *x, const Prologue *prologue, Precision precision, Shape shape, int64_t index) {
    float value = (float)naive_load(x, prologue, precision, shape, unflat(shape, index));
    return precision == PRECISION_BF16 ? bf16_to_float(bf16_from_float(value)) : value;
}

static void naive_forward(const void *untyped) {
    const PointwiseArgs *args = untyped;
    Shape x = args->pass.conv.x, y = args->pass.conv.y;
    Precision precision = args->pass.epilogue.precision;
    double *values = naive_values(&args->pass.epilogue);
    for (int64_t i = 0; i < shape_values(x); i++) {
        double value = rounded_x(args->pass.in, &args->prologue, precision, x, i);
        for (int64_t k = 0; k < y.c; k++)
            values[i / x.c * y.c + k] += value * reference_value_at(args->pass.weights, precision, k * x.c + i % x.c);
    }
    naive_epilogue(&args->pass.epilogue, values);
}

static void naive_weight_gradient(const void *untyped) {
    const PointwiseWeightsArgs *args = untyped;
    Shape x = args->pass.conv.x, y = args->pass.conv.y;
    Epilogue store = {{y.c, 1, 1, x.c}, PRECISION_FP32, .out = args->pass.gradient};
    double *values = naive_values(&store);
    for (int64_t i = 0; i < shape_values(x); i++) {
        double value = rounded_x(args->pass.x, &args->prologue, args->pass.precision, x, i);
        for (int64_t k = 0; k < y.c; k++)
            values[k * x.c + i % x.c] +=
                value * reference_value_at(args->pass.dy, args->pass.precision, i / x.c * y.c + k);
    }
    naive_epilogue(&store, values);
}

static const Family prologue_family = {"prologue", COUNT_OF(cases), lay_out_alone, naive_alone};
static const Family pointwise_forward_family = {"pointwise_forward", COUNT_OF(cases), lay_out_forward, naive_forward};
static const Family pointwise_weight_gradient_family = {"pointwise_weight_gradient", COUNT_OF(cases),
                                                        lay_out_weight_gradient, naive_weight_gradient};

FAMILY_TESTS(prologue)
SHIM_PORTABLE(prologue)

#define POINTWISE_TESTS(family)                                                                                        \
    FAMILY_TESTS(family)                                                                                               \
    TIER_TESTS(family, hopper, TIER_HOPPER)                                                                            \
    SLOW_TEST(family##_portable_small_cases_in_shim) { check_small_cases_in_shim(&family##_family, TIER_PORTABLE); }   \
    SHIM_TESTS(family, hopper, TIER_HOPPER)

POINTWISE_TESTS(pointwise_forward)
POINTWISE_TESTS(pointwise_weight_gradient)
