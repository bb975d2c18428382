#include "cu/pool.h"
#include "tests/cu/harness.h"
#include "tests/cu/naive.h"

typedef struct {
    Shape x;
    Window window;
    const char *kind; /* "average" or "max"; "forget" keeps no choices; "ceil"; "unpadded" skips the padding; "nan" for
                         some of the inputs; "signs" */
    const char *forward, *backward;
} PoolCase;

static const PoolCase cases[] = {
    {{3, 12, 10, 24}, WINDOW_OF(3, 3, 2, 1), "max", "", "relu-dx sums products partner short"},
    {{2, 13, 15, 8}, WINDOW_OF(3, 3, 2, 0), "max forget", "relu", "relu-dx sums"},
    {{1, 7, 5, 16}, WINDOW_OF(2, 2, 2, 0), "max signs", "relu mask", ""},
    {{2, 6, 8, 8}, WINDOW_OF(3, 3, 1, 1), "max", "pool choices", "add"},
    {{2, 11, 9, 8}, WINDOW_OF(2, 2, 3, 1), "max", "add", "unpool"},
    {{2, 9, 12, 40}, WINDOW_OF(5, 2, 4, 1), "max", "sums products short", ""},
    {{1, 17, 18, 8}, WINDOW_OF(16, 16, 1, 3), "max", "", ""},
    {{2, 7, 7, 8}, WINDOW_OF(3, 3, 2, 1), "max nan signs", "", ""},
    {{5, 4, 4, 512}, WINDOW_OF(4, 4, 1, 0), "max", "", "relu-dx"},
    {{3, 56, 56, 64}, WINDOW_OF(3, 3, 2, 1), "max signs", "store affine/filler relu mask sums", "add/affine/filler"},
    {{2, 9, 10, 16}, WINDOW_OF(4, 3, 2, 1), "max", "", "add relu-dx sums"},
    {{3, 8, 6, 16}, WINDOW_OF(2, 2, 2, 0), "average", "", "relu-dx"},
    {{2, 9, 11, 24}, WINDOW_OF(3, 3, 2, 1), "average", "sums products", "add"},
    {{2, 10, 7, 8}, WINDOW_OF(1, 3, 4, 0), "average", "relu", ""},
    {{2, 6, 7, 8}, WINDOW_OF(5, 5, 1, 2), "average", "", "sums empty"},
    {{5, 7, 7, 264}, WINDOW_OF(7, 7, 7, 0), "average", "", "relu-dx sums products partner short"},
    {{2, 20, 30, 8}, WINDOW_OF(20, 30, 1, 0), "average", "", ""},
    {{2, 12, 14, 16}, WINDOW_OF(3, 3, 2, 0), "max ceil", "", "relu-dx sums"},
    {{2, 7, 5, 8}, WINDOW_OF(2, 2, 2, 1), "max ceil", "", ""},
    {{2, 10, 9, 8}, {3, 2, 3, 2, 1, 0, 1, 1}, "max ceil", "relu", "add"},
    {{2, 7, 9, 16}, WINDOW_OF(2, 2, 2, 0), "average ceil", "", "relu-dx"},
    {{2, 8, 11, 8}, {3, 4, 2, 3, 1, 0, 1, 1}, "average ceil", "sums", ""},
    {{2, 8, 7, 8}, WINDOW_OF(3, 3, 2, 1), "average ceil unpadded", "", "add"},
};

static PoolArgs name_pool(Trial *trial, const PoolCase *row, const char *stages) {
    Shape x = row->x;
    Window window = row->window;
    trial_name(trial, "%dx%dx%dx%d %s " WINDOW_FORMAT ": %s", x.n, x.h, x.w, x.c, row->kind, WINDOW_FIELDS(window),
               stages);
    trial->with_nan = has_word(row->kind, "nan");
    return (PoolArgs){.x = x,
                      .y = window_output_shape(x, window, x.c, has_word(row->kind, "ceil")),
                      .window = window,
                      .average = has_word(row->kind, "average"),
                      .skips_padding = has_word(row->kind, "unpadded")};
}

static void lay_out_forward(Trial *trial, int index) {
    const PoolCase *row = &cases[index];
    PoolArgs args = name_pool(trial, row, row->forward);
    args.in = trial_input(trial, "x", args.x, args.x.c);
    if (has_word(row->kind, "signs")) args.signs = trial_floats(trial, "signs", args.x.c, -1, 1);
    if (!args.average && !has_word(row->kind, "forget"))
        args.choices = trial_output(trial, "places", VALUE_BYTE, shape_values(args.y), 0);
    args.epilogue = trial_epilogue(trial, args.y, row->forward, args.average ? trial_rounding(trial) : 0);
    pool_forward_launch(trial_launches(trial), &args);
}

static void lay_out_backward(Trial *trial, int index) {
    const PoolCase *row = &cases[index];
    PoolArgs args = name_pool(trial, row, row->backward);
    args.in = trial_input(trial, "dy", args.y, args.y.c);
    if (!args.average) args.choices = trial_bytes(trial, "places", shape_values(args.y), args.window.h * args.window.w);
    args.epilogue = trial_epilogue(trial, args.x, row->backward, args.average ? trial_rounding(trial) : 0);
    pool_backward_launch(trial_launches(trial), &args);
}

/* The index in x of one place in the window of y's value `i`; negative in the padding. */
static int64_t place_in_x(const PoolArgs *pool, int64_t i, int place) {
    Index x;
    bool inside =
        under_window(pool->x, pool->window, unflat(pool->y, i), place / pool->window.w, place % pool->window.w, &x);
    return inside ? flat(pool->x, x) : -1;
}

/* The places of that window which count in an average. */
static int counted_places(const PoolArgs *pool, int64_t i) {
    int count = 0;
    for (int place = 0; place < window_taps(pool->window); place++) {
        Index x;
        bool inside =
            under_window(pool->x, pool->window, unflat(pool->y, i), place / pool->window.w, place % pool->window.w, &x);
        count +=
            pool->skips_padding ? inside : x.h < pool->x.h + pool->window.pad_h && x.w < pool->x.w + pool->window.pad_w;
    }
    return count;
}

static void naive_forward(const void *args) {
    const PoolArgs *pool = args;
    int places = pool->window.h * pool->window.w;
    double *y = naive_values(&pool->epilogue);
    for (int64_t i = 0; i < shape_values(pool->y); i++) {
        int winner = -1, counted = counted_places(pool, i);
        bool least = pool->signs && pool->signs[i % pool->y.c] < 0;
        for (int place = 0; place < places; place++) {
            if (place_in_x(pool, i, place) < 0) continue;
            double x = reference_value_at(pool->in, pool->epilogue.precision, place_in_x(pool, i, place));
            if (pool->average) y[i] += x / counted;
            else if (winner < 0 || (least ? x < y[i] : x > y[i]) || isnan(x)) y[i] = x, winner = place;
        }
        if (pool->choices) pool->choices[i] = (uint8_t)winner;
    }
    naive_epilogue(&pool->epilogue, y);
}

static void naive_backward(const void *args) {
    const PoolArgs *pool = args;
    int places = pool->window.h * pool->window.w;
    double *dx = naive_values(&pool->epilogue);
    for (int64_t i = 0; i < shape_values(pool->y); i++)
        for (int place = 0, counted = counted_places(pool, i); place < places; place++) {
            double dy = reference_value_at(pool->in, pool->epilogue.precision, i);
            if (place_in_x(pool, i, place) >= 0 && (pool->average || pool->choices[i] == place))
                dx[place_in_x(pool, i, place)] += pool->average ? dy / counted : dy;
        }
    naive_epilogue(&pool->epilogue, dx);
}

const Family pool_forward_family = {"pool_forward", COUNT_OF(cases), lay_out_forward, naive_forward};
const Family pool_backward_family = {"pool_backward", COUNT_OF(cases), lay_out_backward, naive_backward};

FAMILY_TESTS(pool_forward)
FAMILY_TESTS(pool_backward)
