#include "cu/gemm/gemm.h"

#include "cu/hopper/plan.h"

/* A product with few tiles and a long sum is bound by how many SMs read the weights. The tier below splits the sum. */
static bool too_few_tiles(Jobs jobs, Target target, int32_t k) {
    return 2 * jobs.blocks <= target.sm_count && k > 8 * CHUNK;
}

bool gemm_hopper(LaunchList *list, const GemmArgs *args) {
    /* The finisher takes a row for a pixel. Where a row is an image, a map runs the epilogue on the plain product. */
    Epilogue epilogue = args->epilogue;
    bool by_map = epilogue.shape.c != args->n;
    if (by_map && epilogue.bias) return false;
    if (by_map) epilogue = (Epilogue){.shape = {args->m, 1, 1, args->n}, .precision = PRECISION_BF16};

    Channels channels = {args->k, args->n};
    Jobs jobs = product_choose(list->target, &epilogue, args->m, channels, 1, 1);
    if (too_few_tiles(jobs, list->target, args->k)) return false;
    if (by_map) epilogue.out = launch_scratch(list, (size_t)shape_values(epilogue.shape) * sizeof(uint16_t));

    JobKernel kernel = {"cu/gemm/hopper.cu", "gemm", jobs, &epilogue, .transposed = args->b_transposed, .phases = 1,
                        .channels = channels};
    kernel.pixels = matrix_view(args->a, args->m, args->k, product_box_rows(jobs));
    kernel.weights =
        args->b_transposed ? weights_view(args->b, args->k, 1, args->n) : weights_view(args->b, args->n, 1, args->k);
    product_launch(list, kernel, (const Define[]){{"PIXELS", args->m}, {NULL, 0}});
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
