#include "cu/channels.h"

#include "cu/reference.h"

static const char SOURCE[] = "cu/channels.cu";

static void join_image(const void *context, int image, float *values) {
    const JoinArgs *join = context;
    Shape shape = join->epilogue.shape;
    int64_t pixels = (int64_t)shape.h * shape.w;
    memset(values, 0, (size_t)values_per_image(shape) * sizeof *values);
    for (const ChannelRange *range = join->ranges; range < join->ranges + MAX_RANGES && range->count; range++) {
        for (int64_t pixel = 0; pixel < pixels; pixel++)
            reference_load(values + pixel * shape.c, range->tensor, join->epilogue.precision,
                           (image * pixels + pixel) * range->pitch + range->first, range->count);
        values += range->count;
    }
}

static void join_reference(const void *args) { epilogue_run(&((const JoinArgs *)args)->epilogue, join_image, args); }

/* Whether every vector of the result is one vector of a source. A last range may end early if it ends with its tensor,
 * whose padding is zero. */
static bool moves_whole_vectors(const JoinArgs *args, int count) {
    for (int i = 0; i < count; i++) {
        const ChannelRange *range = &args->ranges[i];
        bool ends_in_padding = i > 0 && i == count - 1 && range->first == 0;
        if (range->first % VECTOR || (range->count % VECTOR && !ends_in_padding)) return false;
    }
    return true;
}

void join_launch(LaunchList *list, const JoinArgs *args) {
    const Epilogue *epilogue = &args->epilogue;
    if (list->target.tier == TIER_CPU) {
        double in_bytes = (double)(shape_values(epilogue->shape) * precision_bytes(epilogue->precision));
        launch_reference(list, "join", join_reference, args, sizeof *args)->bytes = in_bytes + epilogue_bytes(epilogue);
        return;
    }
    int count = 0;
    while (count < MAX_RANGES && args->ranges[count].count) count++;
    const Define defines[] = {{"RANGES", count}, {"WHOLE_VECTORS", moves_whole_vectors(args, count)}, {0}};
    epilogue_stream(list, (StreamKernel){SOURCE, "join", args, sizeof *args, epilogue, .defines = defines});
}

static void collapse_image(const void *context, int image, float *values) {
    const CollapseArgs *sum = context;
    Shape shape = sum->shape;
    Precision precision = sum->epilogue.precision;
    int64_t count = values_per_image(shape), results = values_per_image(sum->epilogue.shape);
    float *a = reference_alloc(2 * count, sizeof *a), *b = a + count;
    double *totals = reference_alloc(results, sizeof *totals);
    prologue_load_image(a, sum->a, &sum->prologues[0], precision, shape, image);
    if (sum->b) prologue_load_image(b, sum->b, &sum->prologues[1], precision, shape, image);
    for (int64_t pixel = 0, i = 0; i < count; pixel++)
        for (int c = 0; c < shape.c; c++, i++)
            totals[sum->across == ACROSS_PIXELS ? c : pixel * VECTOR] += sum->b ? a[i] * b[i] : a[i];
    for (int64_t i = 0; i < results; i++)
        values[i] = (float)totals[i] * (sum->across == ACROSS_PIXELS ? sum->scale : 1);
    free(totals);
    free(a);
}

static void collapse_reference(const void *args) {
    epilogue_run(&((const CollapseArgs *)args)->epilogue, collapse_image, args);
}

/* A block takes some vectors of one image, and shares the image's pixels among its rows of threads. It takes fewer
 * vectors where that is needed to give each SM a block. */
static void sum_pixels_launch(LaunchList *list, const CollapseArgs *args, const Define *defines) {
    enum { MOST_THREADS = 512, MOST_LANES = 32, LEAST_LANES = 4, THREAD_PIXELS = 16 };
    int64_t vectors = args->shape.c / VECTOR, pixels = (int64_t)args->shape.h * args->shape.w;
    int64_t wanted_blocks = smaller(divide_up(list->target.sm_count, args->shape.n), vectors / LEAST_LANES);
    int32_t lanes = (int32_t)divide_up(vectors, larger(divide_up(vectors, MOST_LANES), wanted_blocks));
    int32_t rows = (int32_t)smaller(MOST_THREADS / lanes, divide_up(pixels, THREAD_PIXELS));
    int64_t blocks = divide_up(vectors, lanes);

    CollapseArgs own = *args;
    EpilogueParts parts = epilogue_divide(list, &args->epilogue, (EpilogueSkills){0});
    own.epilogue = parts.own;
    Launch *launch = launch_kernel(list, SOURCE, "sum_pixels", &own, sizeof own);
    launch->grid[0] = (uint32_t)args->shape.n;
    launch->grid[1] = (uint32_t)blocks;
    launch->threads = (uint32_t)(lanes * rows);
    DEFINES(launch, {"BLOCK_LANES", lanes}, {"BLOCK_ROWS", rows}, {"PIXELS", (int32_t)pixels},
            {"A_PROLOGUE", prologue_code(&args->prologues[0])}, {"B_PROLOGUE", prologue_code(&args->prologues[1])});
    launch_define(launch, defines);
    epilogue_define(launch, &own.epilogue);
    epilogue_complete(list, &parts);
}

void collapse_launch(LaunchList *list, const CollapseArgs *args) {
    const Define defines[] = {{"WITH_B", args->b != NULL}, {"IN_VECTORS", args->shape.c / VECTOR}, {0}};
    if (list->target.tier == TIER_CPU) {
        Launch *launch = launch_reference(list, "collapse", collapse_reference, args, sizeof *args);
        launch->flops = (double)shape_values(args->shape) * (args->b ? 2 : 1);
        launch->bytes = launch->flops * precision_bytes(args->epilogue.precision) + epilogue_bytes(&args->epilogue);
    } else if (args->across == ACROSS_PIXELS) {
        sum_pixels_launch(list, args, defines);
    } else {
        epilogue_stream(list,
                        (StreamKernel){SOURCE, "sum_channels", args, sizeof *args, &args->epilogue, defines, true});
    }
}
