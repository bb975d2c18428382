/* A large tile uses each value that it fetches more often; small tiles and split sums keep more SMs busy and waste
 * less at the edges. Which wins is estimated in clock cycles, never timed, so a plan is the same on every run. */
#include "cu/gemm/tiles.h"

#include <math.h>

static const TileShape portable_tiles[] = {
    {128, 128, 8, 2, 2, 2, 2}, {128, 64, 16, 2, 2, 2, 3}, {64, 128, 16, 1, 4, 2, 3}, {64, 64, 16, 2, 2, 2, 4},
    {32, 32, 16, 1, 2, 2, 8},  {128, 16, 16, 4, 1, 2, 4}, {16, 128, 16, 1, 4, 2, 4}, {0},
};

/* None takes more than the 99 KiB of shared memory that sm_86 and sm_89 allow. Larger ones would have an SM to
 * themselves, and leave its tensor cores idle while they start and finish. */
static const TileShape mma_tiles[] = {
    {128, 128, 64, 2, 2, 3, 2}, {256, 64, 32, 4, 1, 4, 2},
    {128, 64, 64, 2, 2, 3, 3},  {64, 128, 64, 2, 2, 4, 2},
    {64, 64, 64, 2, 2, 3, 4},   {32, 128, 64, 1, 4, 4, 2},
    {32, 32, 64, 2, 2, 4, 4},   {128, 16, 64, 4, 1, 4, 2},
    {16, 64, 64, 1, 4, 4, 4},   {0},
};

const TileShape *tile_shapes(Tier tier) { return tier == TIER_MMA ? mma_tiles : portable_tiles; }

/* What one SM does in a cycle, and how long a fetch takes. */
typedef struct {
    double products, fetched_values, latency_cycles;
} TierModel;

static const TierModel portable_model = {128, 8, 700}, mma_model = {1500, 32, 900};

/* An SM has four schedulers, and one warp on each leaves gaps. */
static const double saturating_warps = 4.1;

enum { BLOCK_CYCLES = 2000, LAUNCH_CYCLES = 4000, SM_BYTES_PER_CYCLE = 16, RESULTS_PER_CYCLE = 8 };

/* For an SM to run `blocks` blocks side by side, from their first fetch to their last store. */
static double wave_cycles(const TierModel *model, const TileShape *tile, int64_t blocks, int64_t steps) {
    double values = tile->m * tile->n;
    double step = tile->k * (values / model->products + (tile->m + tile->n) / model->fetched_values);
    double busy = fmax((double)blocks, saturating_warps / (tile->warps_m * tile->warps_n));
    double waiting = model->latency_cycles / (tile->stages - 1);
    return (double)steps * fmax(busy * step, waiting) + BLOCK_CYCLES + (double)blocks * values / RESULTS_PER_CYCLE;
}

/* A last wave that is partly empty may be spread over all SMs, or may fill some of them, since blocks that end
 * together can be replaced together. It counts as the mean of the two. */
static double cycles(const TierModel *model, int sm_count, const TileWork *work, Tiling tiling) {
    const TileShape *tile = &tiling.tile;
    int64_t tiles = divide_up(work->m, tile->m) * divide_up(work->n, tile->n) * work->problems;
    int64_t blocks = divide_up(tiles * tiling.splits, sm_count), waves = divide_up(blocks, tile->resident);
    int64_t steps = divide_up(divide_up(work->k, tile->k), tiling.splits);
    double full = wave_cycles(model, tile, smaller(blocks, tile->resident), steps);
    double spread = wave_cycles(model, tile, blocks - (waves - 1) * tile->resident, steps);
    double total = (double)(waves - 1) * full + (full + spread) / 2;
    if (tiling.splits == 1) return total;
    double part_bytes = (double)(work->m * work->n * work->problems) * sizeof(float);
    return total + LAUNCH_CYCLES + 2 * tiling.splits * part_bytes / (sm_count * SM_BYTES_PER_CYCLE);
}

/* The portable tier keeps its panels in fp32. */
static TileShape on_card(Target target, TileShape tile) {
    int64_t value_bytes = precision_bytes(target.tier == TIER_MMA ? PRECISION_BF16 : PRECISION_FP32);
    tile.resident = resident_blocks(target, tile.resident, value_bytes * tile.stages * (tile.m + tile.n) * tile.k);
    return tile;
}

Tiling tiling_choose(Target target, const TileWork *work) {
    const TierModel *model = target.tier == TIER_MMA ? &mma_model : &portable_model;
    Tiling best = {0};
    double least = INFINITY;
    for (const TileShape *tile = tile_shapes(target.tier); tile->m; tile++) {
        if (work->unit_m % tile->m || work->unit_n % tile->n) continue;
        int64_t most_splits = smaller(work->most_splits, divide_up(work->k, tile->k));
        for (Tiling tiling = {on_card(target, *tile), 1}; tiling.splits <= most_splits; tiling.splits++) {
            double estimate = cycles(model, target.sm_count, work, tiling);
            if (estimate < least) least = estimate, best = tiling;
        }
    }
    return best;
}
