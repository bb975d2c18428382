#include "cu/gemm/gemm.h"

#include "cu/hopper/plan.h"

#include <math.h>

static int32_t head_k(const GemmArgs *args) { return args->k - args->tail_k; }

/* A tail starts a chunk of its own. */
static Channels gemm_channels(const GemmArgs *args) {
    return (Channels){args->tail_k ? (int32_t)round_up(head_k(args), CHUNK) + args->tail_k : args->k, args->n};
}

static JobKernel job_kernel(const char *source, const char *entry, const GemmArgs *args, const Epilogue *epilogue,
                            Jobs jobs) {
    JobKernel kernel = {
        source, entry, jobs, epilogue, .transposed = args->b_transposed, .phases = 1, .channels = gemm_channels(args)};
    kernel.pixels = matrix_view(args->a, args->m, head_k(args), product_box_rows(jobs));
    if (args->tail_k) kernel.tail = matrix_view(args->tail, args->m, args->tail_k, product_box_rows(jobs));
    kernel.weights =
        args->b_transposed ? weights_view(args->b, args->k, 1, args->n) : weights_view(args->b, args->n, 1, args->k);
    kernel.values_read = (int64_t)args->m * args->k;
    return kernel;
}

enum { BATCH_ROWS = 48, WIDEST_TILE = 4 * BATCH_ROWS };

static bool has_opcode(const Epilogue *epilogue, Opcode opcode) {
    for (int i = 0; i < MAX_INSTRUCTIONS; i++)
        if (epilogue->program[i].opcode == opcode) return true;
    return false;
}

/* The consumers hide a program that is short and reads no tensor, unless the sum is so short that storing the tile
 * takes longer than making it. One that reads several tensors needs more registers than an epilogue warp has. */
static bool suits_epilogue_warps(const Epilogue *epilogue, int32_t k) {
    int fetched = epilogue_fetched_tensors(epilogue);
    if (epilogue->pool || epilogue->unpool_choices || epilogue->products || fetched > 1) return false;
    if (has_opcode(epilogue, OPCODE_FUNCTION) || has_opcode(epilogue, OPCODE_FUNCTION_GRADIENT)) return true;
    return !epilogue->sums && (fetched ? k > 2 * CHUNK : k <= 4 * CHUNK);
}

/* Sums are stored after each tile, so unlike those of finish.cuh they do not tie a block to its channels. */
static Jobs choose_staged_tiles(Target target, const GemmArgs *args) {
    Jobs best = {.clocks = INFINITY};
    for (int width = 2 * BATCH_ROWS; width <= WIDEST_TILE; width += BATCH_ROWS)
        for (int keeps = 0; keeps <= product_can_keep_weights(args->k); keeps++) {
            Jobs jobs = {.width = width, .parts = 1, .cluster = 1, .wide = true, .keeps_weights = keeps};
            double step_clocks = product_step_clocks(jobs);
            jobs = jobs_spread(jobs, target, &(Epilogue){.shape = args->epilogue.shape}, divide_up(args->m, width),
                               (double)divide_up(args->k, CHUNK) * step_clocks);
            if (jobs.clocks <= best.clocks) best = jobs;
        }
    return best;
}

/* Plans epilogue_warps.cu, or nothing. */
static bool with_epilogue_warps(LaunchList *list, const GemmArgs *args) {
    if (args->epilogue.shape.c != args->n || args->n <= CHUNK || !suits_epilogue_warps(&args->epilogue, args->k))
        return false;
    Jobs jobs = choose_staged_tiles(list->target, args);
    if (jobs.rows * jobs.columns < 2 * (int64_t)jobs.blocks) return false; /* there is no next tile to overlap with */

    /* Three warps fit beside the producer's. A function's gradient is long enough to need a fourth. */
    int warps = has_opcode(&args->epilogue, OPCODE_FUNCTION_GRADIENT) ? 4 : 3;
    JobKernel kernel = job_kernel("cu/gemm/epilogue_warps.cu", "gemm_epilogue_warps", args, &args->epilogue, jobs);
    kernel.epilogue_warps = warps;
    product_launch(
        list, kernel,
        (const Define[]){{"PIXELS", args->m}, {"EPILOGUE_WARPS", warps}, {"BATCH_ROWS", BATCH_ROWS}, {NULL, 0}});
    return true;
}

/* A product with few tiles and a long sum is bound by how many SMs read the weights. The tier below splits the sum. */
static bool too_few_tiles(Jobs jobs, Target target, int32_t k) {
    return 2 * jobs.blocks <= target.sm_count && k > 8 * CHUNK;
}

bool gemm_hopper(LaunchList *list, const GemmArgs *args) {
    if (!args->tail_k && with_epilogue_warps(list, args)) return true;

    /* The finisher takes a row for a pixel. Where a row is an image, a map runs the epilogue on the plain product. */
    Epilogue epilogue = args->epilogue;
    bool by_map = epilogue.shape.c != args->n;
    if (by_map && epilogue.bias) return false;
    if (by_map) epilogue = (Epilogue){.shape = {args->m, 1, 1, args->n}, .precision = PRECISION_BF16};

    Jobs jobs = product_choose(list->target, &epilogue, args->m, gemm_channels(args), 1, 1);
    if (too_few_tiles(jobs, list->target, args->k)) return false;
    if (by_map) epilogue.out = launch_scratch(list, (size_t)shape_values(epilogue.shape) * sizeof(uint16_t));

    product_launch(list,
                   job_kernel("cu/gemm/hopper.cu", args->tail_k ? "gemm_with_tail" : "gemm", args, &epilogue, jobs),
                   (const Define[]){{"PIXELS", args->m}, {"HEAD_K", head_k(args)}, {NULL, 0}});
    if (by_map) map_launch(list, &(MapArgs){epilogue.out, args->epilogue});
    return true;
}

/* With the update fused, the work is nearly all memory traffic, which the tier below keeps more of in flight. */
bool outer_hopper(LaunchList *list, const OuterArgs *args) {
    if (!args->out) return false;
    PieceKernel kernel = {"cu/gemm/hopper.cu",
                          "outer",
                          outer_choose(list->target, args->k, args->m, 1, (Channels){args->n, args->m}),
                          args->out,
                          matrix_view(args->b, args->k, args->n, CHUNK),
                          matrix_view(args->a, args->k, args->m, CHUNK)};
    pieces_launch(list, &kernel, (const Define[]){{"PIXELS", args->k}, {NULL, 0}});
    return true;
}
