// The stem's forward pass. A block keeps the weights of TILE_C channels in shared memory and takes tile after tile;
// a warp multiplies ROWS rows of 16 pixels by all of those channels.
//
// Most of the time goes into writing y, so the sums go from the registers straight to the epilogue. A lane holds two
// columns of each 16x8 piece, and the weights are dealt out so that over four pieces those make one vector:
//
//     piece      0                          1                           2           3
//     channels   0 1  8 9  16 17  24 25     2 3  10 11  18 19  26 27    4 5 ...     6 7 ...
#include "cu/conv/conv.h"
#include "cu/conv/stem.cuh"
#include "cu/epilogue/epilogue.cuh"

constexpr uint32_t ROWS = TILE_H / WARPS, GROUPS = TILE_C / 32, STEPS = (PAIRS + 1) / 2;
constexpr uint32_t WEIGHT_VECTORS = 2 * STEPS * TILE_C;

typedef float Sums[ROWS][4 * GROUPS][4];

// Starts copying the weights, as [pair][column].
INLINE void fetch_weights(uint4 *shared, const void *weights) {
    for (uint32_t i = threadIdx.x; i < 2 * WEIGHT_VECTORS; i += THREADS) {
        uint32_t half = i % 2, pair = i / 2 % (2 * STEPS), column = i / (4 * STEPS);
        uint32_t channel =
            blockIdx.y * TILE_C + column / 32 * 32 + column % 8 / 2 * 8 + column / 8 % 4 * 2 + column % 2;
        uint32_t y = pair / PAIRS_W, x = pair % PAIRS_W * 2 + half;
        const uint4 *from = (const uint4 *)weights + (channel * WINDOW_H + y) * WINDOW_W + x;
        copy_async<8>((uint2 *)(shared + pair * TILE_C + column) + half, from,
                      channel < Y_C && y < WINDOW_H && x < WINDOW_W);
    }
}

INLINE uint32_t warp_y() { return threadIdx.x / 32 * ROWS; }

// The pixel in a row of a fragment. A lane gets rows r and r + 8, which for pooling must be neighbours.
INLINE uint32_t fragment_x(uint32_t row) { return WITH_POOL ? row % 8 * 2 + row / 8 : row; }

INLINE void multiply(Sums &sums, const uint4 *halo, const uint4 *weights) {
    uint32_t lane = threadIdx.x % 32;
    const uint4 *pixels = halo + pixel_offset(warp_y(), fragment_x(lane % 16));
    const uint4 *columns = weights + lane / 8 % 2 * TILE_C + lane / 16 * 8 + lane % 8;
#pragma unroll
    for (uint32_t pair = 0; pair < PAIRS; pair += 2) {
        int32_t to_second = pair + 1 < PAIRS ? pair_offset(pair + 1) - pair_offset(pair) : 0;
        const uint4 *taps = pixels + (int32_t)(lane / 16) * to_second + pair_offset(pair);
        Fragment patches[ROWS];
#pragma unroll
        for (uint32_t y = 0; y < ROWS; y++) patches[y] = load_fragment<false>(taps + pixel_offset(y, 0));
#pragma unroll
        for (uint32_t piece = 0; piece < 4 * GROUPS; piece += 2) {
            Fragment filters = load_fragment<false>(columns + pair * TILE_C + 8 * piece);
#pragma unroll
            for (uint32_t i = 0; i < 2 * ROWS; i++)
                multiply_add(sums[i / 2][piece + i % 2], patches[i / 2], filters, i % 2);
        }
    }
}

// This lane's vector in a group of 32 channels.
INLINE uint32_t lane_vector(uint32_t group) { return (blockIdx.y * GROUPS + group) * 4 + threadIdx.x % 4; }
INLINE bool has_vector(uint32_t group) { return Y_C % TILE_C == 0 || lane_vector(group) < Y_C / VECTOR; }

// Hands over one group's channels of two rows, from row y of the warp.
INLINE void finish_rows(Output &output, const Sums &sums, uint32_t group, Tile tile, uint32_t y) {
    uint32_t row = threadIdx.x % 32 / 4;
    Vector window[4];
#pragma unroll
    for (uint32_t place = 0; place < 4; place++) {
        Floats floats;
#pragma unroll
        for (uint32_t i = 0; i < VECTOR; i++) floats[i] = sums[y + place / 2][4 * group + i / 2][place % 2 * 2 + i % 2];
        window[place] = output.round(floats);
    }
#pragma unroll
    for (uint32_t place = 0; place < (WITH_POOL ? 1 : 4); place++) {
        uint32_t down = warp_y() + y + place / 2, right = fragment_x(row + place % 2 * 8);
        if (!tile.has(down, right) || !has_vector(group)) continue;
        uint32_t pooled = (tile.image * Y_H + tile.y + down) / 2 * (Y_W / 2) + (tile.x + right) / 2;
        uint32_t pixel = WITH_POOL ? pooled : tile.pixel(down, right);
        output.finish(pixel, WITH_POOL ? output.pool(pooled, window) : window[place], output.fetch(pixel));
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS) stem_forward(const ConvArgs args) {
    grid_dependency_wait();
    uint4 *weights = dynamic_shared();
    fetch_weights(weights, args.weights); // they arrive with the first halo
    Output outputs[2] = {{args.epilogue, has_vector(0) ? lane_vector(0) : 0},
                         {args.epilogue, GROUPS > 1 && has_vector(1) ? lane_vector(1) : 0}};

    auto fetch = [&](uint4 *halo, Tile tile) { fetch_halo(halo, args.in, tile); };
    for_each_tile<HALO_VECTORS>(weights + WEIGHT_VECTORS, fetch, [&](const uint4 *halo, Tile tile) {
        Sums sums = {};
        multiply(sums, halo, weights);
#pragma unroll
        for (uint32_t y = 0; y < ROWS; y += 2)
#pragma unroll
            for (uint32_t group = 0; group < GROUPS; group++) finish_rows(outputs[group], sums, group, tile, y);
    });

#pragma unroll
    for (uint32_t group = 0; group < GROUPS; group++)
        if (WITH_SUMS) outputs[group].store_block_sums<4, THREADS>(blockIdx.x, has_vector(group));
}
