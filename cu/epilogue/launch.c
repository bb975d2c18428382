#include "cu/epilogue/epilogue.h"

#include <assert.h>
#include <string.h>

enum { THREADS = 256 };
static const char SOURCE[] = "cu/epilogue/portable.cu";

/* BatchNorm's input is often both the x of an activation's gradient and the partner of the sums. It is read once. */
static bool reads_partner(const Epilogue *epilogue, const Instruction *instruction) {
    return instruction->opcode == OPCODE_FUNCTION_GRADIENT && instruction->operand == epilogue->partner &&
           !epilogue->unpool_choices;
}

static bool fetches_tensor(const Epilogue *epilogue, const Instruction *instruction) {
    if (instruction->opcode == OPCODE_FUNCTION_GRADIENT) return !reads_partner(epilogue, instruction);
    bool binary = instruction->opcode == OPCODE_ADD || instruction->opcode == OPCODE_MUL;
    return binary && !(instruction->broadcast & ~EVEN_PIXELS);
}

int epilogue_fetched_tensors(const Epilogue *epilogue) {
    int count = epilogue->partner != NULL;
    for (int i = 0; i < MAX_INSTRUCTIONS; i++) count += fetches_tensor(epilogue, &epilogue->program[i]);
    return count;
}

double epilogue_bytes(const Epilogue *epilogue) {
    double tensors = 0;
    int bits = epilogue->pool_choices || epilogue->unpool_choices ? 2 : 0; /* for each of its values */
    for (const Instruction *next = epilogue->program; next < epilogue->program + MAX_INSTRUCTIONS; next++) {
        if (fetches_tensor(epilogue, next) || next->opcode == OPCODE_STORE) tensors += next->broadcast ? 0.25 : 1;
        bits += (next->opcode == OPCODE_RELU || next->opcode == OPCODE_RELU_GRADIENT) && next->operand;
    }
    double stored = (double)shape_values(epilogue_out_shape(epilogue));
    double in_program = epilogue->unpool_choices ? stored / 4 : stored;
    double values = stored * (!!epilogue->out + !!epilogue->partner) + in_program * tensors;
    return values * precision_bytes(epilogue->precision) + in_program * bits / 8;
}

/* All that a kernel must know of an instruction when it is compiled. Code in program.cuh takes it apart. */
static int32_t encode(const Epilogue *epilogue, const Instruction *instruction) {
    return instruction->opcode | instruction->broadcast << 8 | !!instruction->operand << 12 |
           !!instruction->affine << 13 | reads_partner(epilogue, instruction) << 14 | !!instruction->pitch << 15 |
           !!instruction->step << 16 | instruction->function << 17;
}

/* Sizes that the program does not depend on stay out of the constants, so that more layers share a kernel. */
static void define_program(Launch *launch, const Epilogue *epilogue) {
    static const char *const names[MAX_INSTRUCTIONS] = {"INSTRUCTION_0", "INSTRUCTION_1", "INSTRUCTION_2",
                                                        "INSTRUCTION_3", "INSTRUCTION_4", "INSTRUCTION_5"};
    int32_t image_pixels = 1;
    for (int i = 0; i < MAX_INSTRUCTIONS; i++) {
        const Instruction *instruction = &epilogue->program[i];
        DEFINES(launch, {names[i], encode(epilogue, instruction)});
        if (instruction->broadcast || instruction->step)
            image_pixels = epilogue->shape.h * epilogue->shape.w / (epilogue->pool ? 4 : 1);
    }
    DEFINES(launch, {"PROGRAM_IMAGE_PIXELS", image_pixels}, {"PROGRAM_PADDING", epilogue->padding});
}

void epilogue_define(Launch *launch, const Epilogue *epilogue) {
    DEFINES(launch, {"BF16", epilogue->precision == PRECISION_BF16}, {"EPILOGUE_W", epilogue->shape.w},
            {"EPILOGUE_C", epilogue->shape.c}, {"WITH_BIAS", !!epilogue->bias}, {"WITH_POOL", epilogue->pool},
            {"WITH_CHOICES", !!epilogue->pool_choices}, {"WITH_UNPOOL", !!epilogue->unpool_choices},
            {"WITH_STORE", !!epilogue->out}, {"WITH_SUMS", !!epilogue->sums}, {"WITH_PRODUCTS", !!epilogue->products},
            {"WITH_PARTNER", !!epilogue->partner}, {"PITCHED_OUT", !!epilogue->out_pitch},
            {"PITCHED_PARTNER", !!epilogue->partner_pitch}, {"WITH_FILLER", epilogue->sums && epilogue->step});
    define_program(launch, epilogue);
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

/* The kernel stores the values that are summed. A map reads them back, sums them, and does whatever comes after. */
static void leave_sums(LaunchList *list, EpilogueParts *parts) {
    Epilogue *own = &parts->own, rest = *own;
    rest.shape = epilogue_out_shape(own);
    rest.bias = NULL, rest.pool = false, rest.pool_choices = NULL, rest.unpool_choices = NULL;
    memset(rest.program, 0, sizeof rest.program);
    int first = 0;
    while (first < MAX_INSTRUCTIONS && own->program[first].opcode != OPCODE_SUMS) first++;
    for (int i = first; i < MAX_INSTRUCTIONS; i++)
        rest.program[i - first] = own->program[i], own->program[i] = (Instruction){0};

    if (own->out && !own->out_pitch && first == MAX_INSTRUCTIONS) rest.out = NULL;
    else own->out = scratch_tensor(list, rest.shape, own->precision);
    parts->rest = (MapArgs){own->out, rest};
    own->sums = own->products = NULL;
    own->partner = NULL;
    own->out_pitch = own->partner_pitch = 0;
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
 * more rounds. */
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
    bool roomy = epilogue->precision == PRECISION_BF16 && epilogue_fetched_tensors(epilogue) <= 2;
    grid.depth = windows || small ? 1 : roomy ? 4 : 2;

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
        const Define defines[] = {{"WITH_INPUT", args->in != NULL}, {0}};
        epilogue_stream(list, (StreamKernel){SOURCE, "map", args, sizeof *args, epilogue, .defines = defines});
        return;
    }
    double in_bytes = args->in ? (double)(shape_values(epilogue->shape) * precision_bytes(epilogue->precision)) : 0;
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
