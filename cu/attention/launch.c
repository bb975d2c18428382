/* Plans attention: the tier, and how many warps share each tile. */
#include "cu/attention/attention.h"

#include "cu/hopper/sizes.h"

#include <math.h>

enum { WARP_TOKENS = 16, HOPPER_STAGES = 12, DELTAS_WARPS = 8 };
static const char TILED_SOURCE[] = "cu/attention/tiled.cu";

/* A pass whose kernel is still to be chosen. */
typedef struct {
    const char *entry;
    const void *args;
    size_t args_bytes;
    Attention attention;
    Precision precision;
    const void *qkv, *dy; /* no dy in the forward pass */
} Pass;

double attention_flops(Attention attention) {
    return 4.0 * attention.images * attention.heads * attention.tokens * attention.tokens * attention.head_size;
}

static int64_t all_heads(Attention attention) { return (int64_t)attention.images * attention.heads; }

static int64_t job_count(Attention attention, int warps) {
    return all_heads(attention) * divide_up(attention.tokens, (int64_t)warps * WARP_TOKENS);
}

static Launch *add_kernel(LaunchList *list, const char *source, const Pass *pass, int warps, int tile, int together) {
    Launch *launch = launch_kernel(list, source, pass->entry, pass->args, pass->args_bytes);
    launch->threads = 32 * (uint32_t)warps;
    DEFINES(launch, {"TOKENS", pass->attention.tokens}, {"HEADS", pass->attention.heads},
            {"HEAD_SIZE", pass->attention.head_size}, {"WARPS", warps}, {"TILE", tile}, {"TOGETHER", together},
            {"TENSOR_CORES", tier_serves(TIER_MMA, list->target, pass->precision)});
    return launch;
}

static TensorView heads_view(const void *data, Attention attention, int heads) {
    uint64_t head_bytes = 2 * (uint64_t)attention.head_size, token_bytes = heads * head_bytes;
    return (TensorView){data,
                        4,
                        {attention.head_size, heads, attention.tokens, attention.images},
                        {head_bytes, token_bytes, token_bytes * attention.tokens},
                        .box = {CHUNK, 1, CHUNK, 1}};
}

/* More consumers hide more of each other's waiting, but leave more idle at the end of a head. The gradient's registers
 * allow only two. */
static int choose_consumers(Target target, const Pass *pass) {
    int best = 1;
    double least = INFINITY;
    for (int consumers = 1; consumers <= (pass->dy ? 2 : 4); consumers++) {
        double cost = (double)divide_up(job_count(pass->attention, 4 * consumers), target.sm_count) * (consumers + 1.5);
        if (cost < least) least = cost, best = consumers;
    }
    return best;
}

static Launch *add_hopper(LaunchList *list, const Pass *pass) {
    /* For each count of consumers: a thread's registers at launch, and then in a consumer and in the producer. */
    static const int registers[][3] = {{128, 224, 32}, {160, 224, 32}, {120, 152, 24}, {96, 112, 32}};
    Attention attention = pass->attention;
    int consumers = choose_consumers(list->target, pass);
    Launch *launch = add_kernel(list, "cu/attention/hopper.cu", pass, 4 * consumers, CHUNK, 4);
    launch->grid[0] = (uint32_t)smaller(job_count(attention, 4 * consumers), list->target.sm_count);
    launch->threads += 128;
    launch->shared_bytes = HOPPER_STAGES * 2 * SQUARE_BYTES + BARRIERS_BYTES;
    launch->views[0] = heads_view(pass->qkv, attention, 3 * attention.heads);
    launch->views[1] = pass->dy ? heads_view(pass->dy, attention, attention.heads) : launch->views[0];
    launch->view_count = 2;
    const int *own = registers[consumers - 1];
    DEFINES(launch, {"STAGES", HOPPER_STAGES}, {"BLOCKS", (int32_t)launch->grid[0]}, {"CLUSTER", 1}, {"MULTICAST", 0},
            {"LAUNCH_REGISTERS", own[0]}, {"CONSUMER_REGISTERS", own[1]}, {"PRODUCER_REGISTERS", own[2]});
    return launch;
}

static Launch *add_tiled(LaunchList *list, const Pass *pass) {
    Attention attention = pass->attention;
    bool tensor_cores = tier_serves(TIER_MMA, list->target, pass->precision), wide = attention.head_size > 64;
    int tile = !tensor_cores ? 16 : pass->dy || wide ? 32 : 64;
    int most_warps = !tensor_cores && wide ? 3 : 4; /* the portable tier keeps within 48 KiB */
    int warps = (int)smaller(most_warps, divide_up(attention.tokens, WARP_TOKENS));
    int64_t row_bytes = round_up(attention.head_size, 16) * (tensor_cores ? 2 : 4) + 16;
    Launch *launch = add_kernel(list, TILED_SOURCE, pass, warps, tile, 1);
    launch->grid[0] = (uint32_t)job_count(attention, warps);
    launch->shared_bytes = (uint32_t)(row_bytes * 4 * tile);
    DEFINES(launch, {"RESIDENT", wide || !tensor_cores ? 2 : pass->dy ? 3 : 4});
    return launch;
}

/* `epilogue` lies within the pass's arguments. Each warp's sixteen tokens make one row of its sums. */
static void add_pass(LaunchList *list, const Pass *pass, Epilogue *epilogue) {
    int sum_rows = pass->attention.images * (int)divide_up(pass->attention.tokens, WARP_TOKENS);
    EpilogueParts parts = epilogue_divide(list, epilogue, (EpilogueSkills){.sum_rows = sum_rows});
    *epilogue = parts.own;
    bool hopper = tier_serves(TIER_HOPPER, list->target, pass->precision) && pass->attention.head_size <= CHUNK;
    epilogue_define((hopper ? add_hopper : add_tiled)(list, pass), epilogue);
    epilogue_complete(list, &parts);
}

static void count_work(Launch *reference, Attention attention, const Epilogue *epilogue, double products,
                       double parts_read) {
    double part_values = (double)all_heads(attention) * attention.tokens * attention.head_size;
    reference->flops = attention_flops(attention) * products / 2;
    reference->bytes = parts_read * part_values * precision_bytes(epilogue->precision) + epilogue_bytes(epilogue);
}

void attention_forward_launch(LaunchList *list, const AttentionArgs *args) {
    AttentionArgs own = *args;
    Pass pass = {"attention_forward", &own, sizeof own, own.attention, own.epilogue.precision, .qkv = own.qkv};
    if (list->target.tier != TIER_CPU) add_pass(list, &pass, &own.epilogue);
    else
        count_work(launch_reference(list, pass.entry, attention_forward_reference, args, sizeof *args), own.attention,
                   &own.epilogue, 2, 3);
}

static void add_deltas(LaunchList *list, Pass pass) {
    int size = pass.attention.head_size, head_lanes = size > 64 ? 16 : size > 32 ? 8 : 4;
    pass.entry = "attention_deltas";
    Launch *launch = add_kernel(list, TILED_SOURCE, &pass, DELTAS_WARPS, WARP_TOKENS, 1);
    launch->grid[0] =
        (uint32_t)divide_up(all_heads(pass.attention) * pass.attention.tokens * head_lanes, launch->threads);
    DEFINES(launch, {"BF16", pass.precision == PRECISION_BF16});
}

void attention_backward_launch(LaunchList *list, const AttentionGradientArgs *args) {
    AttentionGradientArgs own = *args;
    Pass pass = {"attention_backward", &own, sizeof own, own.attention, own.epilogue.precision, own.qkv, own.dy};
    if (list->target.tier == TIER_CPU) {
        count_work(launch_reference(list, pass.entry, attention_backward_reference, args, sizeof *args), own.attention,
                   &own.epilogue, 5, 5);
        return;
    }
    own.deltas = launch_scratch(list, (size_t)(all_heads(own.attention) * own.attention.tokens) * sizeof(float));
    add_deltas(list, pass);
    add_pass(list, &pass, &own.epilogue);
}
