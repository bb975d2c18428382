/* Both directions visit every place of every window that lies inside the image, and differ in what they do there. */
#include "cu/pool.h"

#include "cu/channels.h"
#include "cu/reference.h"

#include <assert.h>
#include <math.h>

/* One pixel of x and one of y whose window covers it. */
typedef struct {
    float *x, *y;
    uint8_t *choices;
    int channels, place;
    bool first; /* of its window */
} Meeting;

typedef void Visit(Meeting meeting);

typedef struct {
    const PoolArgs *pool;
    float *in;        /* one image */
    uint8_t *choices; /* of one image, where the caller keeps none */
} Pass;

static void visit_window(const PoolArgs *pool, int top, int left, float *x, Meeting meeting, Visit *visit) {
    for (int row = top; row < top + pool->window.h; row++)
        for (int column = left; column < left + pool->window.w; column++, meeting.place++) {
            if (row < 0 || row >= pool->x.h || column < 0 || column >= pool->x.w) continue;
            meeting.x = x + ((int64_t)row * pool->x.w + column) * pool->x.c;
            visit(meeting);
            meeting.first = false;
        }
}

static void visit_image(const Pass *pass, int image, float *x, float *y, Visit *visit) {
    const PoolArgs *pool = pass->pool;
    Window window = pool->window;
    uint8_t *choices = pool->choices ? pool->choices + image * values_per_image(pool->y) : pass->choices;
    for (int row = 0; row < pool->y.h; row++)
        for (int column = 0; column < pool->y.w; column++) {
            int64_t at = ((int64_t)row * pool->y.w + column) * pool->y.c;
            Meeting meeting = {.y = y + at, .choices = choices + at, .channels = pool->y.c, .first = true};
            visit_window(pool, row * window.stride_h - window.pad_h, column * window.stride_w - window.pad_w, x,
                         meeting, visit);
        }
}

static void add_to_y(Meeting at) {
    for (int c = 0; c < at.channels; c++) at.y[c] += at.x[c];
}

static void add_to_x(Meeting at) {
    for (int c = 0; c < at.channels; c++) at.x[c] += at.y[c];
}

static void keep_larger(Meeting at) {
    for (int c = 0; c < at.channels; c++) {
        float x = at.x[c], y = at.y[c];
        uint8_t choice = at.choices[c];
        bool wins = at.first | (x > y) | (isnan(x) != 0);
        at.y[c] = wins ? x : y;
        at.choices[c] = wins ? (uint8_t)at.place : choice;
    }
}

static void add_to_winner(Meeting at) {
    for (int c = 0; c < at.channels; c++) {
        float dy = at.y[c];
        at.x[c] += at.choices[c] == at.place ? dy : 0;
    }
}

static void divide_by_window(const PoolArgs *pool, float *values) {
    float share = 1 / ((float)pool->window.h * (float)pool->window.w);
    for (int64_t i = 0; i < values_per_image(pool->epilogue.shape); i++) values[i] *= share;
}

/* Makes up for the taps that do not count in the averages at the edges. */
static void rescale_edges(const PoolArgs *pool, float *y) {
    Window window = pool->window;
    int pad_h = pool->skips_padding ? 0 : window.pad_h, pad_w = pool->skips_padding ? 0 : window.pad_w;
    for (int row = 0; row < pool->y.h; row++)
        for (int column = 0; column < pool->y.w; column++, y += pool->y.c) {
            int taps = pool_counted_taps(row * window.stride_h - window.pad_h, window.h, pool->x.h, pad_h) *
                       pool_counted_taps(column * window.stride_w - window.pad_w, window.w, pool->x.w, pad_w);
            for (int c = 0; taps < window_taps(window) && c < pool->y.c; c++)
                y[c] *= (float)window_taps(window) / (float)taps;
        }
}

static void multiply_by_signs(const PoolArgs *pool, Shape shape, float *values) {
    for (float *pixel = values; pool->signs && pixel < values + values_per_image(shape); pixel += shape.c)
        for (int c = 0; c < shape.c; c++) pixel[c] *= copysignf(1, pool->signs[c]);
}

static void forward_image(const void *context, int image, float *y) {
    const Pass *pass = context;
    const PoolArgs *pool = pass->pool;
    reference_load_image(pass->in, pool->in, pool->epilogue.precision, pool->x, image);
    memset(y, 0, (size_t)values_per_image(pool->y) * sizeof *y);
    multiply_by_signs(pool, pool->x, pass->in);
    visit_image(pass, image, pass->in, y, pool->average ? add_to_y : keep_larger);
    multiply_by_signs(pool, pool->y, y);
    if (pool->average) rescale_edges(pool, y), divide_by_window(pool, y);
}

static void backward_image(const void *context, int image, float *dx) {
    const Pass *pass = context;
    const PoolArgs *pool = pass->pool;
    reference_load_image(pass->in, pool->in, pool->epilogue.precision, pool->y, image);
    memset(dx, 0, (size_t)values_per_image(pool->x) * sizeof *dx);
    if (pool->average) rescale_edges(pool, pass->in);
    visit_image(pass, image, dx, pass->in, pool->average ? add_to_x : add_to_winner);
    if (pool->average) divide_by_window(pool, dx);
}

static void run(const PoolArgs *pool, Shape in, ImageSource *source) {
    Pass pass = {pool, reference_alloc(values_per_image(in), sizeof(float)),
                 reference_alloc(values_per_image(pool->y), 1)};
    epilogue_run(&pool->epilogue, source, &pass);
    free(pass.choices), free(pass.in);
}

void pool_forward_reference(const void *args) { run(args, ((const PoolArgs *)args)->x, forward_image); }
void pool_backward_reference(const void *args) { run(args, ((const PoolArgs *)args)->y, backward_image); }

static void plan_reference(LaunchList *list, const char *name, void (*function)(const void *), const PoolArgs *args,
                           Shape in) {
    double y_values = (double)shape_values(args->y);
    Launch *reference = launch_reference(list, name, function, args, sizeof *args);
    reference->flops = y_values * args->window.h * args->window.w;
    reference->bytes = (double)shape_values(in) * precision_bytes(args->epilogue.precision) +
                       (args->choices && !args->average ? y_values : 0) + epilogue_bytes(&args->epilogue);
}

/* How many windows can overlap one pixel, along one side. */
static int32_t cover(int side, int stride, int windows) { return (int32_t)smaller(divide_up(side, stride), windows); }

static void plan_kernel(LaunchList *list, const char *entry, const PoolArgs *args, bool forward) {
    Window window = args->window;
    assert(!window_is_dilated(window) && (args->average || window_taps(window) <= MAX_POOL_PLACES));
    const Define defines[] = {{"X_H", args->x.h},
                              {"X_W", args->x.w},
                              {"Y_H", args->y.h},
                              {"Y_W", args->y.w},
                              WINDOW_DEFINES(window),
                              {"COVER_H", cover(window.h, window.stride_h, args->y.h)},
                              {"COVER_W", cover(window.w, window.stride_w, args->y.w)},
                              {"AVERAGE", args->average},
                              {"SKIPS_PADDING", args->skips_padding},
                              {"KEEP_CHOICES", args->choices != NULL},
                              {"WITH_SIGNS", args->signs != NULL},
                              {0}};
    epilogue_stream(list, (StreamKernel){"cu/pool.cu", entry, args, sizeof *args, &args->epilogue, defines, forward});
}

/* A thread for each result would be too few. */
static bool is_global_average(const PoolArgs *args) {
    Window window = args->window;
    return args->average && window.h == args->x.h && window.w == args->x.w && !window.pad_h && !window.pad_w;
}

void pool_forward_launch(LaunchList *list, const PoolArgs *args) {
    if (list->target.tier == TIER_CPU) plan_reference(list, "pool_forward", pool_forward_reference, args, args->x);
    else if (is_global_average(args))
        collapse_launch(list, &(CollapseArgs){.a = args->in,
                                              .shape = args->x,
                                              .across = ACROSS_PIXELS,
                                              .scale = 1 / (float)window_taps(args->window),
                                              .epilogue = args->epilogue});
    else plan_kernel(list, "pool_forward", args, true);
}

static bool suits_cells(const PoolArgs *args) {
    Window window = args->window;
    return !args->average && window.stride_h == 2 && window.stride_w == 2 && window.h <= 4 && window.w <= 4 &&
           !args->epilogue.pool;
}

void pool_backward_launch(LaunchList *list, const PoolArgs *args) {
    if (list->target.tier == TIER_CPU) plan_reference(list, "pool_backward", pool_backward_reference, args, args->y);
    else plan_kernel(list, suits_cells(args) ? "pool_backward_cells" : "pool_backward", args, false);
}
