#include "cu/gemm/tiled.h"

#include "cu/epilogue/epilogue.h"
#include "cu/gemm/tiles.h"

#include <string.h>

/* merge adds the parts of a value one by one; add_rows shares them among a team. */
enum { MOST_MERGED = 32, MOST_ADDED = 512 };

static Tier tier_of(const LaunchList *list, const TiledKernel *kernel) {
    return tier_serves(TIER_MMA, list->target, kernel->precision) ? TIER_MMA : TIER_PORTABLE;
}

static Tiling choose(const LaunchList *list, const TiledKernel *kernel, int most_splits) {
    TileWork work = {kernel->m, kernel->n, kernel->k, kernel->problems, most_splits, kernel->unit_m, kernel->unit_n};
    Target target = list->target;
    target.tier = tier_of(list, kernel);
    return tiling_choose(target, &work);
}

static Launch *add_kernel(LaunchList *list, const TiledKernel *kernel, Tiling tiling) {
    TileShape tile = tiling.tile;
    bool tensor_cores = tier_of(list, kernel) == TIER_MMA;
    Launch *launch = launch_kernel(list, kernel->source, kernel->entry, kernel->args, kernel->args_bytes);
    launch->grid[0] = (uint32_t)(divide_up(kernel->m, tile.m) * divide_up(kernel->n, tile.n) * kernel->problems);
    launch->grid[1] = (uint32_t)tiling.splits;
    launch->threads = (uint32_t)(32 * tile.warps_m * tile.warps_n);
    if (tensor_cores)
        launch->shared_bytes = (uint32_t)(tile.stages * (tile.m + tile.n) * tile.k * precision_bytes(PRECISION_BF16));
    DEFINES(launch, {"TENSOR_CORES", tensor_cores}, {"SIZE_M", (int32_t)kernel->m}, {"SIZE_N", (int32_t)kernel->n},
            {"SIZE_K", (int32_t)kernel->k}, {"PROBLEMS", kernel->problems}, {"SPLITS", tiling.splits},
            {"TILE_M", tile.m}, {"TILE_N", tile.n}, {"TILE_K", tile.k}, {"WARPS_M", tile.warps_m},
            {"WARPS_N", tile.warps_n}, {"STAGES", tile.stages}, {"RESIDENT_BLOCKS", tile.resident});
    return launch;
}

/* Gives the launch another value for `field`, which points into the kernel's arguments. */
static void replace(Launch *launch, const TiledKernel *kernel, const void *field, const void *value, size_t bytes) {
    memcpy(launch->args + ((const char *)field - (const char *)kernel->args), value, bytes);
}

static void add_with_epilogue(LaunchList *list, const TiledKernel *kernel, Tiling tiling, const Epilogue *field,
                              const Epilogue *own) {
    Launch *launch = add_kernel(list, kernel, tiling);
    replace(launch, kernel, field, own, sizeof *own);
    epilogue_define(launch, own);
}

static float *scratch_parts(LaunchList *list, Tiling tiling, int64_t values) {
    return launch_scratch(list, (size_t)(tiling.splits * values) * sizeof(float));
}

Launch *tiled_to_epilogue(LaunchList *list, const TiledKernel *kernel, const Epilogue *epilogue, bool pools) {
    Tiling tiling = choose(list, kernel, MOST_MERGED);
    int index = list->count;
    if (tiling.splits > 1) {
        float *parts = scratch_parts(list, tiling, shape_values(epilogue->shape));
        Epilogue own = {.shape = epilogue->shape, .precision = epilogue->precision, .out = parts};
        add_with_epilogue(list, kernel, tiling, epilogue, &own);
        merge_launch(list, &(MergeArgs){parts, tiling.splits, *epilogue});
    } else {
        int64_t sum_rows = divide_up(kernel->m, tiling.tile.m) * kernel->problems * (kernel->n / epilogue->shape.c);
        EpilogueParts parts = epilogue_divide(list, epilogue, (EpilogueSkills){pools, (int)sum_rows});
        add_with_epilogue(list, kernel, tiling, epilogue, &parts.own);
        epilogue_complete(list, &parts);
    }
    return &list->items[index];
}

Launch *tiled_to_floats(LaunchList *list, const TiledKernel *kernel, float *const *out) {
    Tiling tiling = choose(list, kernel, MOST_ADDED);
    int index = list->count;
    Launch *launch = add_kernel(list, kernel, tiling);
    DEFINES(launch, {"BF16", kernel->precision == PRECISION_BF16});
    if (tiling.splits > 1) {
        float *parts = scratch_parts(list, tiling, kernel->m * kernel->n);
        replace(launch, kernel, out, &parts, sizeof parts);
        add_rows_launch(list, &(AddRowsArgs){{parts}, {*out}, tiling.splits, (int32_t)(kernel->m * kernel->n)});
    }
    return &list->items[index];
}

Launch *tiled_to_update(LaunchList *list, const TiledKernel *kernel) {
    Launch *launch = add_kernel(list, kernel, choose(list, kernel, 1));
    DEFINES(launch, {"BF16", kernel->precision == PRECISION_BF16});
    return launch;
}
