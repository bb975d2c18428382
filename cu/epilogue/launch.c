#include "cu/epilogue/epilogue.h"

#include <assert.h>
#include <string.h>

enum { THREADS = 256 };
static const char SOURCE[] = "cu/epilogue/portable.cu";

double epilogue_bytes(const Epilogue *epilogue) {
    double stored = (double)shape_values(epilogue_out_shape(epilogue));
    double staged = epilogue->unpool_choices ? stored / 4 : stored;
    double values = stored * (!!epilogue->out + !!epilogue->partner) + staged * !!epilogue->addend;
    int bits = !!epilogue->relu_mask + !!epilogue->gate + 2 * (epilogue->pool_choices || epilogue->unpool_choices);
    return values * precision_bytes(epilogue->precision) + staged * bits / 8;
}

void epilogue_define(Launch *launch, const Epilogue *epilogue) {
    DEFINES(launch, {"BF16", epilogue->precision == PRECISION_BF16}, {"EPILOGUE_W", epilogue->shape.w},
            {"EPILOGUE_C", epilogue->shape.c}, {"WITH_BIAS", !!epilogue->bias}, {"WITH_POOL", epilogue->pool},
            {"WITH_CHOICES", !!epilogue->pool_choices}, {"WITH_ADD", !!epilogue->addend},
            {"ADD_LATE", epilogue->add_late}, {"WITH_RELU", epilogue->relu}, {"WITH_MASK", !!epilogue->relu_mask},
            {"WITH_GATE", !!epilogue->gate}, {"WITH_UNPOOL", !!epilogue->unpool_choices},
            {"WITH_STORE", !!epilogue->out}, {"WITH_SUMS", !!epilogue->sums}, {"WITH_PRODUCTS", !!epilogue->products},
            {"WITH_PARTNER", !!epilogue->partner}, {"WITH_FILLER", epilogue->sums && epilogue->step});
}

static void *scratch_tensor(LaunchList *list, Shape shape, Precision precision) {
    return launch_scratch(list, (size_t)(shape_values(shape) * precision_bytes(precision)));
}

/* The kernel stores its values after the bias, and a map takes them from there. */
static void leave_pool(LaunchList *list, EpilogueParts *parts) {
    Epilogue whole = parts->own;
    void *between = scratch_tensor(list, whole.shape, whole.precision);
    parts->own = (Epilogue){.shape = whole.shape, .precision = whole.precision, .bias = whole.bias, .out = between};
    parts->rest = (MapArgs){between, whole};
    parts->rest.epilogue.bias = NULL;
}

/* A map reads back what the kernel stored, and sums it. */
static void leave_sums(LaunchList *list, EpilogueParts *parts) {
    Epilogue *own = &parts->own;
    Shape shape = epilogue_out_shape(own);
    if (!own->out) own->out = scratch_tensor(list, shape, own->precision);
    parts->rest.in = own->out;
    parts->rest.epilogue = (Epilogue){.shape = shape,
                                      .precision = own->precision,
                                      .sums = own->sums,
                                      .products = own->products,
                                      .partner = own->partner,
                                      .step = own->step};
    own->sums = own->products = NULL;
    own->partner = NULL;
}

/* The kernel writes rows of partial sums, which add_rows adds. */
static void sum_in_rows(LaunchList *list, EpilogueParts *parts, int row_count) {
    Epilogue *own = &parts->own;
    size_t bytes = (size_t)row_count * (size_t)own->shape.c * sizeof(float);
    parts->rows = (AddRowsArgs){.out = {own->sums, own->products}, .row_count = row_count, .count = own->shape.c};
    parts->rows.rows[0] = own->sums = launch_scratch(list, bytes);
    if (own->products) parts->rows.rows[1] = own->products = launch_scratch(list, bytes);
}

EpilogueParts epilogue_divide(LaunchList *list, const Epilogue *whole, EpilogueSkills skills) {
    EpilogueParts parts = {.own = *whole};
    if (whole->pool && !skills.pool) leave_pool(list, &parts);
    else if (whole->sums && skills.sum_rows == 0) leave_sums(list, &parts);
    else if (whole->sums && skills.sum_rows > 1) sum_in_rows(list, &parts, skills.sum_rows);
    return parts;
}

void epilogue_complete(LaunchList *list, const EpilogueParts *parts) {
    if (parts->rest.in) map_launch(list, &parts->rest);
    if (parts->rows.row_count) add_rows_launch(list, &parts->rows);
}

/* How stream.cuh spreads a tensor: in a round, a block takes `depth` times `rows` pixels of `lanes` vectors. */
typedef struct {
    int lanes, rows, depth;
    int64_t rounds, block_rounds, pixel_blocks, lane_blocks;
} StreamGrid;

/* Sums cost a row for each block. Otherwise blocks are short, so that the card as a whole moves through the tensor
 * in order. Two rounds pay for a block's start on 132 SMs. Fewer SMs each get more of the memory's speed, and need
 * more rounds: 16 of them gain ResNet-50 7% on a slice of 16 SMs, and lose it 1% on the whole card. */
static int64_t rounds_per_block(Target target, const Epilogue *epilogue, StreamGrid grid) {
    int64_t sms = target.sm_count, enough = larger(2 * 132 / sms, 2);
    if (!epilogue->sums) return smaller(enough, divide_up(grid.rounds * grid.lane_blocks, 12 * sms));
    return grid.rounds <= 8 ? grid.rounds : divide_up(grid.rounds, larger(4 * sms / grid.lane_blocks, 1));
}

static StreamGrid stream_grid(Target target, const StreamKernel *kernel) {
    enum { MOST_LANES = 32 };
    const Epilogue *epilogue = kernel->epilogue;
    int64_t vectors = epilogue->shape.c / VECTOR, pixels = shape_pixels(epilogue->shape) / (epilogue->pool ? 4 : 1);
    StreamGrid grid = {.lane_blocks = divide_up(vectors, MOST_LANES)};
    grid.lanes = (int)divide_up(vectors, grid.lane_blocks);
    grid.rows = THREADS / grid.lanes;

    /* About four vectors in flight per tensor, as long as that leaves every SM some work. */
    bool windows = kernel->reads_windows || epilogue->pool || (epilogue->unpool_choices && epilogue->partner);
    bool small = pixels * vectors < (int64_t)target.sm_count * THREADS * 4;
    grid.depth = windows || small ? 1 : epilogue->precision == PRECISION_BF16 ? 4 : 2;

    grid.rounds = divide_up(pixels, (int64_t)grid.rows * grid.depth);
    grid.block_rounds = rounds_per_block(target, epilogue, grid);
    grid.pixel_blocks = divide_up(grid.rounds, grid.block_rounds);
    return grid;
}

void epilogue_stream(LaunchList *list, StreamKernel kernel) {
    StreamGrid grid = stream_grid(list->target, &kernel);
    EpilogueParts parts = epilogue_divide(list, kernel.epilogue, (EpilogueSkills){true, (int)grid.pixel_blocks});
    Launch *launch = launch_kernel(list, kernel.source, kernel.entry, kernel.args, kernel.args_bytes);
    memcpy(launch->args + ((const char *)kernel.epilogue - (const char *)kernel.args), &parts.own, sizeof parts.own);
    launch->grid[0] = (uint32_t)grid.pixel_blocks;
    launch->grid[1] = (uint32_t)grid.lane_blocks;
    launch->threads = (uint32_t)(grid.lanes * grid.rows);
    DEFINES(launch, {"STREAM_LANES", grid.lanes}, {"STREAM_ROWS", grid.rows}, {"STREAM_DEPTH", grid.depth},
            {"STREAM_ROUNDS", (int32_t)grid.block_rounds});
    epilogue_define(launch, &parts.own);
    if (kernel.defines) launch_define(launch, kernel.defines);
    epilogue_complete(list, &parts);
}

void map_launch(LaunchList *list, const MapArgs *args) {
    const Epilogue *epilogue = &args->epilogue;
    if (list->target.tier != TIER_CPU) {
        epilogue_stream(list, (StreamKernel){SOURCE, "map", args, sizeof *args, .epilogue = epilogue});
        return;
    }
    double in_bytes = (double)(shape_values(epilogue->shape) * precision_bytes(epilogue->precision));
    launch_reference(list, "map", map_reference, args, sizeof *args)->bytes = in_bytes + epilogue_bytes(epilogue);
}

void merge_launch(LaunchList *list, const MergeArgs *args) {
    assert(list->target.tier != TIER_CPU);
    epilogue_stream(list, (StreamKernel){SOURCE, "merge", args, sizeof *args, .epilogue = &args->epilogue});
}

void add_rows_launch(LaunchList *list, const AddRowsArgs *args) {
    assert(list->target.tier != TIER_CPU);
    int64_t columns = args->count / 4, busy_threads = (int64_t)list->target.sm_count * 1024;
    int team = 1;
    while (team < THREADS / 2 && 4 * team < args->row_count && columns * team < busy_threads) team *= 2;

    Launch *launch = launch_kernel(list, "cu/epilogue/add_rows.cu", "add_rows", args, sizeof *args);
    launch->grid[0] = (uint32_t)divide_up(columns, THREADS / team);
    launch->grid[1] = args->out[1] ? 2 : 1;
    launch->threads = THREADS;
    DEFINES(launch, {"THREADS", THREADS}, {"TEAM", team});
}
