#include "cu/conv/conv.h"
#include "tests/cu/draws.h"
#include "tests/cu/harness.h"
#include "tests/cu/naive.h"

typedef struct {
    Shape x; /* with the channels in use */
    int filters;
    Window window;
    const char *forward, *backward; /* the stages of each pass */
} ConvCase;

#define VGG_POOL "bias pool choices relu mask"
#define STATISTICS "sums products"
#define NORM_GRADIENT "relu-dx sums products partner"

static const ConvCase cases[] = {
    /* Awkward */
    {{3, 9, 7, 7}, 7, WINDOW_OF(3, 3, 1, 1), "", ""},
    {{1, 1, 1, 1}, 1, WINDOW_OF(1, 1, 1, 0), "bias", "add"},
    {{1, 2, 3, 5}, 9, WINDOW_OF(5, 5, 1, 2), "bias relu", "relu-dx"},
    {{2, 9, 11, 12}, 20, WINDOW_OF(2, 2, 1, 0), VGG_POOL, "relu-dx unpool sums"},
    {{3, 10, 13, 9}, 17, WINDOW_OF(4, 4, 2, 1), "add relu mask", "add relu-dx"},
    {{2, 8, 15, 16}, 24, WINDOW_OF(1, 7, 1, 0), STATISTICS, NORM_GRADIENT},
    {{2, 13, 6, 24}, 16, WINDOW_OF(5, 2, 2, 1), "bias add", "unpool"},
    {{5, 14, 11, 8}, 40, WINDOW_OF(3, 3, 3, 2), STATISTICS " short", NORM_GRADIENT " short"},
    {{2, 17, 14, 16}, 8, WINDOW_OF(2, 2, 3, 0), "relu", "sums"},
    {{3, 11, 18, 10}, 33, WINDOW_OF(1, 1, 4, 0), STATISTICS " empty", "add " NORM_GRADIENT " empty"},
    {{2, 4, 6, 8}, 8, WINDOW_OF(1, 1, 1, 2), "bias pool relu", "unstored sums"},
    {{2, 6, 5, 8}, 16, WINDOW_OF(3, 3, 1, 3), "bias unstored " STATISTICS, "unpool " NORM_GRADIENT},
    {{3, 5, 5, 40}, 72, WINDOW_OF(5, 5, 1, 0), "bias relu mask", "relu-dx sums"},
    {{3, 6, 10, 72},
     136,
     WINDOW_OF(3, 3, 1, 1),
     "bias pool choices add relu mask relu-dx " STATISTICS,
     "bias add relu mask"},
    /* First layers, and LeNet */
    {{3, 28, 28, 1}, 6, WINDOW_OF(5, 5, 1, 2), VGG_POOL, ""},
    {{5, 14, 14, 6}, 16, WINDOW_OF(5, 5, 1, 0), VGG_POOL, "relu-dx unpool sums"},
    {{3, 32, 32, 3}, 64, WINDOW_OF(3, 3, 1, 1), STATISTICS " short", ""},
    {{2, 20, 224, 3}, 64, WINDOW_OF(3, 3, 1, 1), "bias relu mask", ""},
    {{1, 19, 23, 3}, 64, WINDOW_OF(3, 3, 1, 1), "bias relu", ""},
    {{2, 30, 26, 3}, 64, WINDOW_OF(7, 7, 2, 3), STATISTICS, ""},
    {{2, 32, 224, 3}, 64, WINDOW_OF(7, 7, 2, 3), STATISTICS " short", ""},
    {{2, 47, 39, 3}, 64, WINDOW_OF(11, 11, 4, 2), "bias relu mask", ""},
    /* 3x3 over whole tiles of channels */
    {{1, 7, 7, 64}, 64, WINDOW_OF(3, 3, 1, 1), "", ""},
    {{1, 2, 2, 128}, 64, WINDOW_OF(3, 3, 1, 1), VGG_POOL, "relu-dx unpool sums"},
    {{5, 7, 7, 256}, 256, WINDOW_OF(3, 3, 1, 1), STATISTICS " short", "add " NORM_GRADIENT " short"},
    {{33, 4, 4, 128}, 128, WINDOW_OF(3, 3, 1, 1), STATISTICS " short", NORM_GRADIENT},
    {{9, 8, 8, 128}, 256, WINDOW_OF(3, 3, 1, 1), STATISTICS, "unpool " NORM_GRADIENT},
    {{3, 13, 13, 192}, 128, WINDOW_OF(3, 3, 1, 1), "bias relu mask", "relu-dx sums"},
    {{3, 14, 14, 256}, 128, WINDOW_OF(3, 3, 1, 1), VGG_POOL, "relu-dx unpool sums"},
    {{9, 14, 14, 64}, 192, WINDOW_OF(3, 3, 1, 1), "bias add relu", "add"},
    {{3, 28, 28, 128}, 256, WINDOW_OF(3, 3, 1, 1), "bias relu mask", "relu-dx sums"},
    {{3, 30, 30, 64}, 128, WINDOW_OF(3, 3, 1, 1), VGG_POOL, "relu-dx unpool sums short"},
    {{2, 17, 35, 128}, 64, WINDOW_OF(3, 3, 1, 1), STATISTICS " empty", ""},
    {{5, 32, 32, 64}, 128, WINDOW_OF(3, 3, 1, 1), STATISTICS, NORM_GRADIENT},
    {{3, 56, 56, 64}, 64, WINDOW_OF(3, 3, 1, 1), STATISTICS, "add " NORM_GRADIENT},
    {{1, 56, 56, 128}, 128, WINDOW_OF(3, 3, 1, 1), "bias pool relu", "relu-dx"},
    {{2, 112, 112, 64}, 64, WINDOW_OF(3, 3, 1, 1), VGG_POOL, "relu-dx sums"},
    {{1, 12, 224, 64}, 64, WINDOW_OF(3, 3, 1, 1), VGG_POOL, "relu-dx sums"},
    /* Other windows over whole tiles of channels */
    {{1, 5, 9, 64}, 64, WINDOW_OF(1, 1, 1, 0), "", ""},
    {{5, 7, 7, 512}, 128, WINDOW_OF(1, 1, 1, 0), STATISTICS " short", "add " NORM_GRADIENT " short"},
    {{3, 14, 14, 128}, 512, WINDOW_OF(1, 1, 1, 0), VGG_POOL, NORM_GRADIENT},
    {{11, 56, 56, 64}, 256, WINDOW_OF(1, 1, 1, 0), STATISTICS, NORM_GRADIENT},
    {{3, 28, 28, 256}, 64, WINDOW_OF(1, 1, 1, 0), "bias add relu mask", "add relu-dx"},
    {{3, 28, 28, 128}, 256, WINDOW_OF(1, 1, 2, 0), STATISTICS, "add " NORM_GRADIENT},
    {{2, 7, 9, 64}, 64, WINDOW_OF(1, 1, 2, 0), "", ""},
    {{3, 28, 28, 64}, 128, WINDOW_OF(3, 3, 2, 1), STATISTICS " short", NORM_GRADIENT " short"},
    {{2, 15, 9, 128}, 64, WINDOW_OF(3, 3, 2, 1), "bias relu mask", "add"},
    {{2, 27, 27, 64}, 192, WINDOW_OF(5, 5, 1, 2), "bias relu mask", ""},
    {{2, 10, 12, 64}, 64, WINDOW_OF(3, 3, 1, 0), VGG_POOL, "relu-dx unpool sums"},
    {{2, 13, 16, 64}, 64, WINDOW_OF(4, 2, 3, 1), "bias", "relu-dx sums"},
    /* DenseNet */
    {{2, 7, 9, 416},
     128,
     WINDOW_OF(1, 1, 1, 0),
     "pitched " STATISTICS,
     "pitched ramp'/affine sums-here mul/images/pixels add sums products same-partner short"},
    {{2, 14, 14, 128}, 32, WINDOW_OF(3, 3, 1, 1), "pitched " STATISTICS, ""},
    /* Rectangular and dilated */
    {{2, 9, 12, 64}, 64, {1, 7, 1, 1, 0, 3, 1, 1}, STATISTICS, NORM_GRADIENT},
    {{2, 9, 8, 64}, 72, {3, 3, 1, 1, 0, 2, 1, 1}, "bias", ""},
    {{2, 11, 14, 24}, 16, {3, 2, 2, 3, 1, 0, 1, 1}, "bias relu", "relu-dx sums"},
    {{2, 14, 22, 3}, 24, {5, 3, 3, 2, 2, 1, 1, 1}, "bias relu", ""},
    {{2, 12, 13, 64}, 64, {3, 3, 1, 1, 2, 3, 2, 3}, STATISTICS, "add relu-dx"},
    {{2, 15, 17, 32}, 40, {3, 4, 2, 2, 2, 1, 2, 3}, "", "sums"},
    {{1, 19, 21, 3}, 8, {3, 5, 4, 6, 1, 3, 6, 4}, "", ""},
};

typedef struct {
    ConvCase conv;
    int groups;
} GroupedCase;

static const GroupedCase grouped_cases[] = {
    {{{2, 7, 6, 6}, 9, WINDOW_OF(3, 3, 1, 1), "bias", "add"}, 3},
    {{{2, 9, 8, 12}, 24, WINDOW_OF(5, 5, 2, 2), "bias relu", "relu-dx"}, 12},
    {{{2, 8, 8, 4}, 8, WINDOW_OF(3, 3, 1, 1), "", ""}, 2},
    {{{2, 14, 14, 128}, 128, WINDOW_OF(3, 3, 1, 1), STATISTICS, NORM_GRADIENT}, 32},
    {{{9, 7, 7, 256}, 256, WINDOW_OF(3, 3, 1, 1), "", ""}, 8},
    {{{2, 14, 10, 192}, 192, WINDOW_OF(3, 3, 2, 1), STATISTICS " short", NORM_GRADIENT " short"}, 12},
    {{{2, 6, 5, 232}, 232, WINDOW_OF(3, 3, 1, 1), "bias relu mask", "relu-dx sums"}, 29},
    {{{1, 5, 6, 240}, 240, WINDOW_OF(3, 3, 1, 1), "bias", ""}, 10},
    {{{2, 6, 6, 96}, 192, WINDOW_OF(3, 3, 1, 1), VGG_POOL, ""}, 6},
    {{{3, 5, 7, 256}, 128, WINDOW_OF(1, 1, 1, 0), "add", "add"}, 2},
};

enum { CASES = COUNT_OF(cases) + COUNT_OF(grouped_cases) };

static Window draw_window(Draws *draws) {
    static const Window usual[] = {WINDOW_OF(3, 3, 1, 1), WINDOW_OF(3, 3, 1, 1), WINDOW_OF(3, 3, 2, 1),
                                   WINDOW_OF(1, 1, 1, 0), WINDOW_OF(5, 5, 1, 2), WINDOW_OF(3, 3, 1, 0)};
    if (draw_between(draws, 0, 1)) return DRAW_FROM(draws, usual);
    Window window = {.dilation_h = 1, .dilation_w = 1};
    window.h = draw_size(draws, 11), window.w = draw_size(draws, 11);
    window.stride_h = window.stride_w = draw_size(draws, 9);
    window.pad_h = draw_size(draws, 6) - 1, window.pad_w = draw_size(draws, 6) - 1;
    if (!draw_between(draws, 0, 3)) window.stride_w = draw_size(draws, 9);
    if (!draw_between(draws, 0, 3)) window.dilation_h = draw_size(draws, 6), window.dilation_w = draw_size(draws, 6);
    return window;
}

/* Takes its stages from two rows of the table. */
static GroupedCase case_at(int index) {
    if (index < COUNT_OF(cases)) return (GroupedCase){cases[index], 1};
    if (index < CASES) return grouped_cases[index - COUNT_OF(cases)];
    Draws draws = {.key = (uint64_t)index};
    ConvCase row = DRAW_FROM(&draws, cases);
    row.backward = DRAW_FROM(&draws, cases).backward;
    row.window = draw_window(&draws);
    row.x.n = draw_size(&draws, 40);
    row.x.h = (int32_t)larger(draw_size(&draws, 70), window_span_h(row.window) - 2 * row.window.pad_h);
    row.x.w = (int32_t)larger(draw_size(&draws, 70), window_span_w(row.window) - 2 * row.window.pad_w);
    int groups = draw_between(&draws, 0, 3) ? 1 : draw_size(&draws, 40);
    row.x.c = groups > 1 ? groups << draw_between(&draws, 0, 4) : draw_channels(&draws, 800);
    row.filters = groups > 1 ? groups * 4 * draw_size(&draws, 4) : draw_channels(&draws, 800);
    Shape y = window_output_shape(row.x, row.window, row.filters, false);
    if (has_word(row.forward, "pool") && (y.h % 2 || y.w % 2)) row.forward = "bias relu mask";
    return (GroupedCase){row, groups};
}

static Conv name_conv(Trial *trial, const GroupedCase *grouped, const char *stages) {
    const ConvCase *row = &grouped->conv;
    Shape x = row->x;
    trial_name(trial, "%dx%dx%d %d>%d groups %d " WINDOW_FORMAT ": %s", x.n, x.h, x.w, x.c, row->filters,
               grouped->groups, WINDOW_FIELDS(row->window), stages);
    x.c = (int32_t)round_up(x.c, VECTOR);
    Shape y = window_output_shape(x, row->window, (int)round_up(row->filters, VECTOR), false);
    return (Conv){x, y, row->window, row->x.c, row->filters, grouped->groups};
}

static Shape weights_shape(const Conv *conv) {
    return (Shape){conv->y.c, conv->window.h, conv->window.w, conv_tap_values(conv)};
}

static void *take_weights(Trial *trial, const Conv *conv) {
    void *weights = trial_input(trial, "weights", weights_shape(conv), conv->x_channels / conv->groups);
    const TrialTensor *tensor = &trial->tensors[trial->tensor_count - 1];
    size_t used_bytes = tensor_bytes(tensor) / (size_t)conv->y.c * (size_t)conv->y_channels;
    if (trial->block) memset(trial_contents(trial) + used_bytes, 0, tensor_bytes(tensor) - used_bytes);
    return weights;
}

static void lay_out_forward(Trial *trial, int index) {
    GroupedCase row = case_at(index);
    ConvArgs args = {.conv = name_conv(trial, &row, row.conv.forward)};
    args.in = trial_input(trial, "x", args.conv.x, args.conv.x_channels);
    args.weights = take_weights(trial, &args.conv);
    args.epilogue = trial_epilogue(trial, args.conv.y, row.conv.forward, 0);
    conv_forward_launch(trial_launches(trial), &args);
}

static void lay_out_data_gradient(Trial *trial, int index) {
    GroupedCase row = case_at(index);
    ConvArgs args = {.conv = name_conv(trial, &row, row.conv.backward)};
    args.in = trial_input(trial, "dy", args.conv.y, args.conv.y_channels);
    args.weights = take_weights(trial, &args.conv);
    args.epilogue = trial_epilogue(trial, args.conv.x, row.conv.backward, 0);
    conv_data_gradient_launch(trial_launches(trial), &args);
}

static void lay_out_weight_gradient(Trial *trial, int index) {
    GroupedCase row = case_at(index);
    ConvWeightsArgs args = {.conv = name_conv(trial, &row, ""), .precision = trial->precision};
    args.x = trial_input(trial, "x", args.conv.x, args.conv.x_channels);
    args.dy = trial_input(trial, "dy", args.conv.y, args.conv.y_channels);
    args.gradient = trial_output(trial, "gradient", VALUE_FP32, shape_values(weights_shape(&args.conv)), 0);
    conv_weight_gradient_launch(trial_launches(trial), &args);
}

enum { X, WEIGHTS, Y };

/* Each multiplication of a convolution joins one value each of x, the weights and y. A pass is given two of those
 * tensors, and adds their products to the third. */
static void add_products(const Conv *conv, Precision precision, const void *const given[3], int third, double *sums) {
    int first = (third + 1) % 3, second = (third + 2) % 3;
    for (int64_t i = 0; i < shape_values(conv->y); i++) {
        Index y = unflat(conv->y, i), x;
        if (y.c >= conv->y_channels) continue;
        int inputs = conv->x_channels / conv->groups, first_input = y.c / (conv->y_channels / conv->groups) * inputs;
        for (int row = 0; row < conv->window.h; row++)
            for (int column = 0; column < conv->window.w; column++) {
                if (!under_window(conv->x, conv->window, y, row, column, &x)) continue;
                for (x.c = first_input; x.c < first_input + inputs; x.c++) {
                    int64_t at[3] = {flat(conv->x, x),
                                     flat(weights_shape(conv), (Index){y.c, row, column, x.c - first_input}), i};
                    sums[at[third]] += (double)reference_value_at(given[first], precision, at[first]) *
                                       reference_value_at(given[second], precision, at[second]);
                }
            }
    }
}

static void naive_pass(const ConvArgs *args, int third) {
    double *values = naive_values(&args->epilogue);
    add_products(&args->conv, args->epilogue.precision, (const void *[]){args->in, args->weights, args->in}, third,
                 values);
    naive_epilogue(&args->epilogue, values);
}

static void naive_forward(const void *args) { naive_pass(args, Y); }
static void naive_data_gradient(const void *args) { naive_pass(args, X); }

static void naive_weight_gradient(const void *args) {
    const ConvWeightsArgs *pass = args;
    Epilogue store = {weights_shape(&pass->conv), PRECISION_FP32, .out = pass->gradient};
    double *values = naive_values(&store);
    add_products(&pass->conv, pass->precision, (const void *[]){pass->x, NULL, pass->dy}, WEIGHTS, values);
    naive_epilogue(&store, values);
}

const Family conv_forward_family = {"conv_forward", CASES, lay_out_forward, naive_forward};
const Family conv_data_gradient_family = {"conv_data_gradient", CASES, lay_out_data_gradient, naive_data_gradient};
const Family conv_weight_gradient_family = {"conv_weight_gradient", CASES, lay_out_weight_gradient,
                                            naive_weight_gradient};

MATRIX_FAMILY_TESTS(conv_forward)
MATRIX_FAMILY_TESTS(conv_data_gradient)
MATRIX_FAMILY_TESTS(conv_weight_gradient)
