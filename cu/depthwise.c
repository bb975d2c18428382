/* The references, and the planner of depthwise.cu, which explains strips, steps, runs and teams. */
#include "cu/depthwise.h"

#include "cu/reference.h"

#include <assert.h>
#include <math.h>

/* One pixel of x, one of y, and the tap between them. */
typedef void Visit(float *restrict x, float *restrict tap, float *restrict y, int channels);

static inline void visit_image(Shape x_shape, float *x, Window window, float *filter, Shape y_shape, float *y,
                               Visit *visit) {
    for (int64_t row = 0; row < y_shape.h; row++)
        for (int64_t column = 0; column < y_shape.w; column++, y += y_shape.c)
            for (int64_t tap = 0; tap < window_taps(window); tap++) {
                int64_t down = row * window.stride_h - window.pad_h + tap / window.w * window.dilation_h;
                int64_t right = column * window.stride_w - window.pad_w + tap % window.w * window.dilation_w;
                if (down >= 0 && down < x_shape.h && right >= 0 && right < x_shape.w)
                    visit(x + (down * x_shape.w + right) * x_shape.c, filter + tap * x_shape.c, y, x_shape.c);
            }
}

static void add_to_y(float *restrict x, float *restrict tap, float *restrict y, int channels) {
    for (int c = 0; c < channels; c++) y[c] += x[c] * tap[c];
}

static void add_to_x(float *restrict x, float *restrict tap, float *restrict y, int channels) {
    for (int c = 0; c < channels; c++) x[c] += y[c] * tap[c];
}

static void add_to_tap(float *restrict x, float *restrict tap, float *restrict y, int channels) {
    for (int c = 0; c < channels; c++) tap[c] += x[c] * y[c];
}

static float *image_floats(Shape shape) { return reference_alloc(values_per_image(shape), sizeof(float)); }

static float *load_filter(const void *weights, Window window, const Epilogue *epilogue) {
    Shape shape = {1, window.h, window.w, epilogue->shape.c};
    float *filter = image_floats(shape);
    reference_load_image(filter, weights, epilogue->precision, shape, 0);
    return filter;
}

typedef struct {
    const void *args;
    float *in, *filter;
} Pass;

static void forward_image(const void *context, int image, float *y) {
    const Pass *pass = context;
    const DepthwiseArgs *args = pass->args;
    prologue_load_image(pass->in, args->x, &args->prologue, args->epilogue.precision, args->x_shape, image);
    memset(y, 0, (size_t)values_per_image(args->epilogue.shape) * sizeof *y);
    visit_image(args->x_shape, pass->in, args->window, pass->filter, args->epilogue.shape, y, add_to_y);
}

static void run_forward(const DepthwiseArgs *args) {
    Pass pass = {args, image_floats(args->x_shape), load_filter(args->weights, args->window, &args->epilogue)};
    epilogue_run(&args->epilogue, forward_image, &pass);
    free(pass.filter), free(pass.in);
}

static void backward_image(const void *context, int image, float *dx) {
    const Pass *pass = context;
    const DepthwiseGradientArgs *args = pass->args;
    prologue_load_image(pass->in, args->dy, &args->dy_prologue, args->epilogue.precision, args->y_shape, image);
    memset(dx, 0, (size_t)values_per_image(args->epilogue.shape) * sizeof *dx);
    visit_image(args->epilogue.shape, dx, args->window, pass->filter, args->y_shape, pass->in, add_to_x);
}

/* Each image is summed on its own first, which keeps the rounding of a long sum small. */
static void weight_gradient(const DepthwiseGradientArgs *args, float *dy) {
    Shape x_shape = args->epilogue.shape;
    size_t count = (size_t)window_taps(args->window) * (size_t)x_shape.c;
    float *x = image_floats(x_shape), *part = reference_alloc((int64_t)count, sizeof(float));
    memset(args->gradient, 0, count * sizeof(float));
    for (int image = 0; image < x_shape.n; image++) {
        prologue_load_image(x, args->x, &args->x_prologue, args->epilogue.precision, x_shape, image);
        prologue_load_image(dy, args->dy, &args->dy_prologue, args->epilogue.precision, args->y_shape, image);
        visit_image(x_shape, x, args->window, part, args->y_shape, dy, add_to_tap);
        for (size_t i = 0; i < count; i++) args->gradient[i] += part[i], part[i] = 0;
    }
    free(part), free(x);
}

static void run_backward(const DepthwiseGradientArgs *args) {
    Pass pass = {args, image_floats(args->y_shape), NULL};
    if (args->x) weight_gradient(args, pass.in);
    if (args->weights) {
        pass.filter = load_filter(args->weights, args->window, &args->epilogue);
        epilogue_run(&args->epilogue, backward_image, &pass);
    }
    free(pass.filter), free(pass.in);
}

void depthwise_forward_reference(const void *args) { run_forward(args); }
void depthwise_backward_reference(const void *args) { run_backward(args); }

enum {
    WARPS = 4,
    TEAMS = 4,                    /* of a warp */
    UNIT_BYTES = 16,              /* shared memory is counted in these */
    MOST_WARP_UNITS = 768,        /* 48 KiB a block, which every card has */
    WANTED_UNITS_IN_FLIGHT = 200, /* for each warp, to cover the latency of memory */
    MOST_STAGES = 8,
    MOST_COLUMNS = 16,
    MOST_TAPS = 121,
    MOST_SPAN = 17,
    MOST_STRIDE = 4,
    MOST_STEP_PIXELS = 44, /* that a step reads for one column: two stages of them fit MOST_WARP_UNITS in fp32 */
};

bool depthwise_takes(Window window, int32_t inputs, int32_t outputs, int32_t groups) {
    return groups > 1 && groups == inputs && groups == outputs && window_taps(window) <= MOST_TAPS &&
           larger(window_span_h(window), window_span_w(window)) <= MOST_SPAN &&
           larger(window.stride_h, window.stride_w) <= MOST_STRIDE &&
           window.stride_h * window_span_w(window) <= MOST_STEP_PIXELS;
}

/* What one launch computes. */
typedef struct {
    Shape x, y;
    Window window;
    bool backward;
    const Prologue *x_prologue, *dy_prologue; /* NULL for a tensor that it does not read */
    const Epilogue *epilogue;                 /* NULL if it only makes the gradient of the weights */
    Precision precision;
} Work;

typedef struct {
    int columns, stages, resident; /* of y in a strip; of the ring; blocks on an SM */
    int64_t strips, period, runs, run_steps, warp_units;
    double cost; /* about the instructions that one SM issues */
} Layout;

static int depth_of(Window window) { return (window_span_h(window) - 1) / window.stride_h + 1; }

/* The steps from one image to the next. The padding above an image also serves as that below the one before. */
static int64_t period_of(const Work *work) {
    Window window = work->window;
    int64_t last_read = (int64_t)(work->y.h - 1) * window.stride_h + window_span_h(window) - window.pad_h;
    return larger(work->y.h, divide_up(larger(window.pad_h + work->x.h, last_read), window.stride_h));
}

/* What a thread needs for one step of a strip. */
typedef struct {
    int registers, instructions, stage_units, staging_units;
} Step;

static void count_input(Step *step, const Work *work, const Prologue *prologue, int rows, int width) {
    if (!prologue) return;
    int tensors = prologue->partner ? 2 : 1;
    int arithmetic = !prologue->scales ? 0 : prologue->function == FUNCTION_IDENTITY ? tensors : 5;
    step->stage_units += tensors * rows * width * TEAMS * VECTOR * precision_bytes(work->precision) / UNIT_BYTES;
    step->instructions +=
        rows * (width * (2 * tensors + arithmetic) + 12 + 3 * tensors * (int)divide_up(width, VECTOR));
    step->registers += 4 + 2 * tensors;
}

static void count_output(Step *step, const Work *work, int rows, int width) {
    const Epilogue *epilogue = work->epilogue;
    int rounds = rows * (int)divide_up(width, VECTOR), fetched = epilogue_fetched_tensors(epilogue);
    step->staging_units = 2 * (rows * width | 1) * TEAMS;
    step->instructions += rows * (width + 12) + rounds * (16 + (epilogue->sums ? 24 : 0) + 80 * fetched);
    step->registers += (epilogue->sums ? 16 : 0) + (epilogue->bias ? 8 : 0) +
                       fetched * (16 + rounds * 2 * precision_bytes(work->precision));
}

static Step count_step(const Work *work, int columns) {
    Window window = work->window;
    int taps = window_taps(window), depth = depth_of(window), span = window_span_w(window);
    Step step = {.registers = 28, .instructions = 16};
    if (!work->backward) {
        count_input(&step, work, work->x_prologue, window.stride_h, (columns - 1) * window.stride_w + span);
        count_output(&step, work, 1, columns);
        step.instructions += taps * columns;
        step.registers += taps + depth * columns + span;
        return step;
    }
    int x_columns = columns * window.stride_w, dy_columns = columns + (int)divide_up(span - 1, window.stride_w);
    int gradients = !!work->epilogue + !!work->x_prologue, step_values = window.stride_h * x_columns;
    count_input(&step, work, work->dy_prologue, 1, dy_columns);
    count_input(&step, work, work->x_prologue, window.stride_h, x_columns);
    if (work->epilogue) count_output(&step, work, window.stride_h, x_columns);
    step.instructions += gradients * taps * columns + (work->x_prologue ? (depth - 1) * step_values : 0);
    step.registers += gradients * (taps + (depth - 1) * step_values) + step_values + span;
    return step;
}

/* There are as many runs as fill the card once. Where one run takes much of the card, the SMs take several blocks in
 * turn instead, so that little is lost to rounding. */
static Layout lay_out(Target target, const Work *work, int columns) {
    enum { LEAST_RUNS = 8, SM_REGISTERS = 65536 };
    static const double slowdown[] = {[1] = 4, [2] = 1.25, [3] = 1.08, [4] = 1}; /* few warps leave gaps */
    Step step = count_step(work, columns);
    Layout layout = {columns, .period = period_of(work), .cost = INFINITY};
    layout.stages = (int)smaller(divide_up(WANTED_UNITS_IN_FLIGHT, step.stage_units) + 1, MOST_STAGES);
    layout.stages = (int)smaller(layout.stages, (MOST_WARP_UNITS - step.staging_units) / step.stage_units);
    if (layout.stages < 2) return layout;
    layout.warp_units = layout.stages * step.stage_units + step.staging_units;
    layout.resident = (int)larger(smaller(SM_REGISTERS / (32 * WARPS * step.registers), 4), 1);
    layout.resident = resident_blocks(target, layout.resident, layout.warp_units * WARPS * UNIT_BYTES);
    layout.strips =
        work->backward ? divide_up(work->x.w, (int64_t)columns * work->window.stride_w) : divide_up(work->y.w, columns);

    int64_t run_teams = layout.strips * work->x.c / VECTOR, steps = work->x.n * layout.period,
            depth = depth_of(work->window);
    int64_t wave_teams = (int64_t)target.sm_count * layout.resident * WARPS * TEAMS;
    int64_t waves = divide_up(LEAST_RUNS * run_teams, wave_teams);
    layout.run_steps = larger(divide_up(steps, waves * wave_teams / run_teams), depth);
    layout.runs = divide_up(steps, layout.run_steps);
    int64_t sm_blocks = divide_up(layout.runs * run_teams, (int64_t)target.sm_count * WARPS * TEAMS);
    layout.cost = (double)(larger(sm_blocks, layout.resident) * (layout.run_steps + depth - 1) * step.instructions) *
                  slowdown[layout.resident];
    return layout;
}

static Layout best_layout(Target target, const Work *work) {
    Layout best = {.cost = INFINITY};
    for (int columns = 1; columns <= MOST_COLUMNS; columns++) {
        Layout layout = lay_out(target, work, columns);
        if (layout.cost < best.cost) best = layout;
    }
    return best;
}

static int sum_rows(Layout layout) { return (int)(layout.runs * layout.strips); }

static void plan_kernel(Launch *launch, const Work *work, Layout layout, const Epilogue *epilogue) {
    assert(layout.columns);
    launch->grid[0] = (uint32_t)divide_up((int64_t)sum_rows(layout) * work->x.c / VECTOR, (int64_t)WARPS * TEAMS);
    launch->threads = 32 * WARPS;
    launch->shared_bytes = (uint32_t)(WARPS * layout.warp_units * UNIT_BYTES);
    DEFINES(launch, {"IMAGES", work->x.n}, {"X_H", work->x.h}, {"X_W", work->x.w}, {"Y_H", work->y.h},
            {"Y_W", work->y.w}, WINDOW_DEFINES(work->window), {"WARPS", WARPS}, {"RESIDENT_BLOCKS", layout.resident},
            {"COLUMNS", layout.columns}, {"STRIPS", (int32_t)layout.strips}, {"PERIOD", (int32_t)layout.period},
            {"RUNS", (int32_t)layout.runs}, {"RUN_STEPS", (int32_t)layout.run_steps}, {"STAGES", layout.stages},
            {"WARP_UNITS", (int32_t)layout.warp_units},
            {"X_PROLOGUE", work->x_prologue ? prologue_code(work->x_prologue) : 0});
    epilogue_define(launch, epilogue);
}

static double input_bytes(Shape shape, const Prologue *prologue, Precision precision) {
    return prologue ? prologue_bytes(prologue, shape, precision) : 0;
}

static void set_cost(Launch *reference, const Work *work) {
    int passes = work->backward ? !!work->epilogue + !!work->x_prologue : 1;
    reference->flops = 2.0 * passes * (double)shape_values(work->y) * window_taps(work->window);
    reference->bytes = input_bytes(work->x, work->x_prologue, work->precision) +
                       input_bytes(work->y, work->dy_prologue, work->precision) +
                       (work->epilogue ? epilogue_bytes(work->epilogue) : 0);
}

void depthwise_forward_launch(LaunchList *list, const DepthwiseArgs *args) {
    const Epilogue *epilogue = &args->epilogue;
    Work work = {args->x_shape, epilogue->shape, args->window,       false, &args->prologue,
                 NULL,          epilogue,        epilogue->precision};
    if (list->target.tier == TIER_CPU) {
        set_cost(launch_reference(list, "depthwise_forward", depthwise_forward_reference, args, sizeof *args), &work);
        return;
    }
    Layout layout = best_layout(list->target, &work);
    EpilogueParts parts = epilogue_divide(list, epilogue, (EpilogueSkills){false, sum_rows(layout)});
    DepthwiseArgs own = *args;
    own.epilogue = parts.own;
    plan_kernel(launch_kernel(list, "cu/depthwise.cu", "depthwise_forward", &own, sizeof own), &work, layout,
                &parts.own);
    epilogue_complete(list, &parts);
}

static void plan_backward(LaunchList *list, DepthwiseGradientArgs args, const Work *work) {
    Layout layout = best_layout(list->target, work);
    Epilogue none = {.shape = work->x, .precision = work->precision};
    EpilogueParts parts =
        epilogue_divide(list, work->epilogue ? work->epilogue : &none, (EpilogueSkills){false, sum_rows(layout)});
    AddRowsArgs rows = {
        .out = {args.gradient}, .row_count = sum_rows(layout), .count = window_taps(args.window) * work->x.c};
    args.epilogue = parts.own;
    if (work->x_prologue)
        rows.rows[0] = args.gradient =
            launch_scratch(list, (size_t)rows.row_count * (size_t)rows.count * sizeof(float));

    Launch *launch = launch_kernel(list, "cu/depthwise.cu", "depthwise_backward", &args, sizeof args);
    plan_kernel(launch, work, layout, &parts.own);
    DEFINES(launch, {"DY_PROLOGUE", prologue_code(&args.dy_prologue)}, {"MAKES_DX", !!work->epilogue},
            {"MAKES_DW", !!work->x_prologue});
    epilogue_complete(list, &parts);
    if (work->x_prologue) add_rows_launch(list, &rows);
}

/* One pass reads dy once, but needs registers for both gradients. A large window is better off with two. */
void depthwise_backward_launch(LaunchList *list, const DepthwiseGradientArgs *args) {
    Work both = {args->epilogue.shape,
                 args->y_shape,
                 args->window,
                 true,
                 args->x ? &args->x_prologue : NULL,
                 &args->dy_prologue,
                 args->weights ? &args->epilogue : NULL,
                 args->epilogue.precision};
    if (list->target.tier == TIER_CPU) {
        set_cost(launch_reference(list, "depthwise_backward", depthwise_backward_reference, args, sizeof *args), &both);
        return;
    }
    Work data = both, weights = both;
    data.x_prologue = NULL, weights.epilogue = NULL;
    const double second_pass = 1.15; /* its bytes are not free either */
    if (args->x && args->weights &&
        second_pass * (best_layout(list->target, &data).cost + best_layout(list->target, &weights).cost) <
            best_layout(list->target, &both).cost) {
        plan_backward(list, *args, &weights);
        plan_backward(list, *args, &data);
    } else plan_backward(list, *args, &both);
}
