#include "cu/depthwise.h"
#include "tests/cu/draws.h"
#include "tests/cu/prologue.h"
#include "tests/shim/families.h"

#include <math.h>

/* Besides the words of an epilogue and of a prologue of x: "norm_dx" is a prologue of dy, and "frozen" and "first"
 * leave out a gradient. */
typedef struct {
    Shape x;
    Window window;
    const char *forward, *backward;
} DepthwiseCase;

#define STATISTICS "sums products"
#define NORM_GRADIENT "relu-dx sums products partner"

static const DepthwiseCase cases[] = {
    {{3, 9, 17, 24}, WINDOW_OF(3, 3, 1, 1), "norm_relu short " STATISTICS, "norm_relu norm_dx short " NORM_GRADIENT},
    {{2, 14, 14, 40}, WINDOW_OF(3, 3, 1, 1), "bias relu mask", "add"},
    {{3, 28, 28, 16}, WINDOW_OF(3, 3, 2, 1), "norm_silu " STATISTICS, "norm_silu norm_dx " NORM_GRADIENT},
    {{2, 15, 33, 8}, WINDOW_OF(3, 3, 2, 1), "norm", "norm"},
    {{5, 7, 7, 72}, WINDOW_OF(5, 5, 1, 2), "norm_hardswish " STATISTICS, "norm_hardswish norm_dx " NORM_GRADIENT},
    {{2, 14, 30, 16}, WINDOW_OF(5, 5, 2, 2), STATISTICS " empty", "norm_dx empty " NORM_GRADIENT},
    {{2, 14, 14, 32}, WINDOW_OF(7, 7, 1, 3), "bias", "add"},
    {{3, 7, 7, 8}, WINDOW_OF(7, 7, 1, 3), "bias", "frozen"},
    {{1, 1, 1, 8}, WINDOW_OF(3, 3, 1, 1), "", "first"},
    {{2, 8, 6, 8}, WINDOW_OF(3, 3, 1, 1), "bias pool choices relu", "unpool sums"},
    {{2, 11, 13, 8}, WINDOW_OF(2, 4, 3, 0), "norm_relu", "norm_relu norm_dx"},
    {{2, 5, 6, 8}, WINDOW_OF(1, 1, 2, 2), "unstored sums", "relu-dx"},
    {{2, 12, 19, 16}, {3, 5, 1, 1, 2, 4, 2, 2}, "norm_relu", "norm_dx"},
    {{2, 13, 12, 8}, {4, 3, 2, 1, 5, 0, 3, 1}, "add", "norm"},
    {{1, 20, 21, 8}, WINDOW_OF(11, 11, 4, 5), "", "add norm norm_dx"},
    {{8, 56, 56, 144}, WINDOW_OF(3, 3, 1, 1), "norm_relu " STATISTICS, "norm_relu norm_dx " NORM_GRADIENT},
};

static DepthwiseCase case_at(int index) {
    if (index < COUNT_OF(cases)) return cases[index];
    Draws draws = {.key = (uint64_t)index};
    DepthwiseCase row = DRAW_FROM(&draws, cases);
    Window *window = &row.window;
    for (bool drawn = draw_between(&draws, 0, 1); drawn; drawn = !depthwise_takes(*window, VECTOR, VECTOR, VECTOR)) {
        window->h = draw_size(&draws, 11), window->w = draw_size(&draws, 11);
        window->stride_h = draw_size(&draws, 4), window->stride_w = draw_size(&draws, 4);
        window->pad_h = draw_size(&draws, 8) - 1, window->pad_w = draw_size(&draws, 8) - 1;
        window->dilation_h = draw_size(&draws, 4), window->dilation_w = draw_size(&draws, 4);
    }
    row.x.n = draw_size(&draws, 9);
    row.x.h = (int32_t)larger(draw_size(&draws, 40), window_span_h(*window) - 2 * window->pad_h);
    row.x.w = (int32_t)larger(draw_size(&draws, 60), window_span_w(*window) - 2 * window->pad_w);
    row.x.c = VECTOR * draw_size(&draws, 12);
    if (has_word(row.forward, "pool")) row.forward = "bias";
    return row;
}

static Shape name_case(Trial *trial, const DepthwiseCase *row, const char *words) {
    Shape x = row->x;
    trial_name(trial, "%dx%dx%dx%d " WINDOW_FORMAT ": %s", x.n, x.h, x.w, x.c, WINDOW_FIELDS(row->window), words);
    return window_output_shape(x, row->window, x.c, false);
}

static Shape filter_shape(Window window, Shape x) { return (Shape){1, window.h, window.w, x.c}; }

static void lay_out_forward(Trial *trial, int index) {
    DepthwiseCase row = case_at(index);
    Shape y = name_case(trial, &row, row.forward);
    DepthwiseArgs args = {
        .x_shape = row.x, .window = row.window, .prologue = trial_prologue(trial, row.x, row.forward)};
    args.x = trial_input(trial, "x", row.x, row.x.c);
    args.weights = trial_input(trial, "weights", filter_shape(row.window, y), y.c);
    args.epilogue = trial_epilogue(trial, y, row.forward, prologue_tolerance(trial, &args.prologue));
    depthwise_forward_launch(trial_launches(trial), &args);
}

static void lay_out_backward(Trial *trial, int index) {
    DepthwiseCase row = case_at(index);
    Shape y = name_case(trial, &row, row.backward), filter = filter_shape(row.window, y);
    DepthwiseGradientArgs args = {.dy = trial_input(trial, "dy", y, y.c), .y_shape = y, .window = row.window};
    args.dy_prologue = trial_prologue(trial, y, has_word(row.backward, "norm_dx") ? "norm norm_partner short" : "");
    args.epilogue = (Epilogue){.shape = row.x, .precision = trial->precision};
    if (!has_word(row.backward, "frozen")) {
        args.x = trial_input(trial, "x", row.x, row.x.c);
        args.x_prologue = trial_prologue(trial, row.x, row.backward);
        double tolerance = fmax(prologue_tolerance(trial, &args.x_prologue), 1e-5);
        args.gradient = trial_output(trial, "gradient", VALUE_FP32, shape_values(filter), tolerance);
    }
    if (!has_word(row.backward, "first")) {
        args.weights = trial_input(trial, "weights", filter, y.c);
        args.epilogue = trial_epilogue(trial, row.x, row.backward, 0);
    }
    depthwise_backward_launch(trial_launches(trial), &args);
}

static void naive_forward(const void *untyped) {
    const DepthwiseArgs *args = untyped;
    Shape y = args->epilogue.shape;
    Precision precision = args->epilogue.precision;
    double *values = naive_values(&args->epilogue);
    for (int64_t i = 0; i < shape_values(y); i++)
        for (int tap = 0; tap < window_taps(args->window); tap++) {
            Index x;
            if (under_window(args->x_shape, args->window, unflat(y, i), tap / args->window.w, tap % args->window.w, &x))
                values[i] += naive_load(args->x, &args->prologue, precision, args->x_shape, x) *
                             reference_value_at(args->weights, precision, tap * y.c + x.c);
        }
    naive_epilogue(&args->epilogue, values);
}

static void naive_backward(const void *untyped) {
    const DepthwiseGradientArgs *args = untyped;
    Shape x_shape = args->epilogue.shape, y = args->y_shape;
    Precision precision = args->epilogue.precision;
    Epilogue store = {filter_shape(args->window, y), PRECISION_FP32, .out = args->gradient};
    double *dx = naive_values(&args->epilogue), *gradient = naive_values(&store);
    for (int64_t i = 0; i < shape_values(y); i++)
        for (int tap = 0; tap < window_taps(args->window); tap++) {
            Index x;
            if (!under_window(x_shape, args->window, unflat(y, i), tap / args->window.w, tap % args->window.w, &x))
                continue;
            double dy = naive_load(args->dy, &args->dy_prologue, precision, y, unflat(y, i));
            if (args->weights)
                dx[flat(x_shape, x)] += dy * reference_value_at(args->weights, precision, tap * y.c + x.c);
            if (args->x)
                gradient[tap * y.c + x.c] += dy * naive_load(args->x, &args->x_prologue, precision, x_shape, x);
        }
    naive_epilogue(&args->epilogue, dx);
    naive_epilogue(&store, gradient);
}

static const Family depthwise_forward_family = {"depthwise_forward", COUNT_OF(cases), lay_out_forward, naive_forward};
static const Family depthwise_backward_family = {"depthwise_backward", COUNT_OF(cases), lay_out_backward,
                                                 naive_backward};

FAMILY_TESTS(depthwise_forward)
FAMILY_TESTS(depthwise_backward)
SHIM_PORTABLE(depthwise_forward)
SHIM_PORTABLE(depthwise_backward)

/* In fp32 and with the prologues that read most, which take the most shared memory. */
static void check_window_is_planned(Window window) {
    static float nowhere[1];
    Shape x = {2, 40, 40, VECTOR}, y = window_output_shape(x, window, x.c, false);
    Prologue norm = {.scales = nowhere, .shifts = nowhere}, norm_dx = norm;
    norm_dx.partner = norm_dx.partner_scales = nowhere;
    LaunchList list = {.target = {TIER_PORTABLE, .sm_count = 4}};
    depthwise_forward_launch(
        &list, &(DepthwiseArgs){
                   .x_shape = x, .window = window, .prologue = norm, .epilogue = {y, PRECISION_FP32, .out = nowhere}});
    depthwise_backward_launch(&list, &(DepthwiseGradientArgs){.y_shape = y,
                                                              .window = window,
                                                              .dy_prologue = norm_dx,
                                                              .x = nowhere,
                                                              .x_prologue = norm,
                                                              .gradient = nowhere,
                                                              .weights = nowhere,
                                                              .epilogue = {x, PRECISION_FP32, .out = nowhere}});
    CHECK(list.count >= 2);
    for (int i = 0; i < list.count; i++) CHECK(list.items[i].grid[0] > 0 && list.items[i].shared_bytes <= 48 << 10);
    launch_list_free(&list);
}

/* Two taps make any span. */
TEST(every_window_that_depthwise_takes_fits_shared_memory) {
    int taken = 0;
    for (int span_h = 2; span_h < 20; span_h++)
        for (int span_w = 2; span_w < 20; span_w++)
            for (int strides = 0; strides < 25; strides++) {
                Window window = {2, 2, strides / 5 + 1, strides % 5 + 1, 0, 0, span_h - 1, span_w - 1};
                if (depthwise_takes(window, VECTOR, VECTOR, VECTOR)) check_window_is_planned(window), taken++;
            }
    CHECK(taken > 3000);
}

SLOW_TEST(depthwise_forward_drawn_cases_in_shim) {
    check_drawn_cases_in_shim(&depthwise_forward_family, TIER_PORTABLE);
}
SLOW_TEST(depthwise_backward_drawn_cases_in_shim) {
    check_drawn_cases_in_shim(&depthwise_backward_family, TIER_PORTABLE);
}
