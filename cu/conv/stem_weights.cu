// The stem's weight gradient. All of it, for TILE_C channels of y, fits into one block's registers: the warps share
// out the channels and the pairs of taps. So a block takes tile after tile, reading x and dy just once, and at the end
// writes its part of the sum for add_rows.
#include "cu/conv/conv.h"
#include "cu/conv/stem.cuh"
#include "cu/gemm/swizzle.cuh"

constexpr uint32_t WARPS_PAIRS = WARPS / WARPS_C;
constexpr uint32_t FRAGMENTS = TILE_C / 16 / WARPS_C, WARP_PAIRS = (PAIRS + WARPS_PAIRS - 1) / WARPS_PAIRS;
constexpr uint32_t DY_ACROSS = TILE_C / VECTOR, DY_VECTORS = TILE_H * TILE_W * DY_ACROSS;

typedef float Sums[FRAGMENTS][WARP_PAIRS][4];

// The warps take turns, both with fragments of 16 channels and with pairs.
INLINE uint32_t warp_channel() { return threadIdx.x / 32 % WARPS_C * 16; }
INLINE uint32_t warp_pair(uint32_t i) { return threadIdx.x / 32 / WARPS_C + i * WARPS_PAIRS; }

// Starts copying a tile of dy, as [pixel][channel]. What hangs over an edge is zero, and so adds nothing.
INLINE void fetch_dy(uint4 *panel, const void *dy, Tile tile) {
    constexpr uint32_t DOWN = THREADS / DY_ACROSS;
    static_assert(DOWN % TILE_W == 0 && TILE_H * TILE_W % DOWN == 0, "a turn takes whole rows of the tile");
    uint32_t top = threadIdx.x / DY_ACROSS, across = threadIdx.x % DY_ACROSS, vector = blockIdx.y * DY_ACROSS + across;
    uint32_t y = top / TILE_W, x = top % TILE_W;
    const uint4 *from = (const uint4 *)dy + (uint64_t)tile.pixel(y, x) * (Y_C / VECTOR) + vector;
#pragma unroll
    for (uint32_t down = 0; down < TILE_H; down += DOWN / TILE_W) {
        bool real = tile.has(y + down, x) & (Y_C % TILE_C == 0 || vector < Y_C / VECTOR);
        uint4 *to = Swizzled<DY_ACROSS>(top, across).in(panel, down * TILE_W, 0);
        copy_async<16>(to, from + down * Y_W * (Y_C / VECTOR), real);
    }
}

// k runs along a row of 16 pixels. One fragment of the halo holds a pair of taps for two such rows.
INLINE void multiply(Sums &sums, uint4 *dy, const uint4 *halo) {
    uint32_t lane = threadIdx.x % 32;
    Swizzled<DY_ACROSS> dy_row(lane / 16 * 8 + lane % 8, (warp_channel() + (lane & 8)) / VECTOR);
    const uint4 *pixels = halo + pixel_offset(lane / 16, lane % 16);
#pragma unroll
    for (uint32_t y = 0; y < TILE_H; y += 2) {
        Fragment gradients[2][FRAGMENTS];
#pragma unroll
        for (uint32_t i = 0; i < 2 * FRAGMENTS; i++)
            gradients[i % 2][i / 2] = load_fragment<true>(dy_row.in(dy, (y + i % 2) * TILE_W, i / 2 * 2 * WARPS_C));
#pragma unroll
        for (uint32_t j = 0; j < WARP_PAIRS; j++) {
            Fragment taps =
                load_fragment<true>(pixels + pair_offset(min(warp_pair(j), PAIRS - 1)) + pixel_offset(y, 0));
#pragma unroll
            for (uint32_t half = 0; half < 2; half++)
#pragma unroll
                for (uint32_t i = 0; i < FRAGMENTS; i++) multiply_add(sums[i][j], gradients[half][i], taps, half);
        }
    }
}

// Two lanes hold a tap's four channels. The first writes them, and the second the zeros of the other four.
INLINE void store_tap(float *gradient, uint32_t channel, uint32_t pair, float first, float second) {
    float4 quad = make_float4(first, second, __shfl_xor_sync(~0U, first, 1), __shfl_xor_sync(~0U, second, 1));
    uint32_t y = pair / PAIRS_W, x = pair % PAIRS_W * 2 + threadIdx.x / 2 % 2, upper = threadIdx.x % 2;
    if (channel < Y_C && y < WINDOW_H && x < WINDOW_W)
        ((float4 *)gradient)[2 * ((channel * WINDOW_H + y) * WINDOW_W + x) + upper] = upper ? float4{} : quad;
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    stem_weight_gradient(const ConvWeightsArgs args) {
    grid_dependency_wait();
    constexpr uint32_t STAGE_VECTORS = DY_VECTORS + (HALO_VECTORS + 7) / 8 * 8; // the swizzle counts on whole banks
    Sums sums = {};
    auto fetch = [&](uint4 *stage, Tile tile) {
        fetch_dy(stage, args.dy, tile);
        fetch_halo(stage + DY_VECTORS, args.x, tile);
    };
    for_each_tile<STAGE_VECTORS>(dynamic_shared(), fetch,
                                 [&](uint4 *stage, Tile) { multiply(sums, stage, stage + DY_VECTORS); });

    float *part = args.gradient + (uint64_t)blockIdx.x * Y_C * WINDOW_H * WINDOW_W * X_C;
#pragma unroll
    for (uint32_t i = 0; i < FRAGMENTS; i++)
#pragma unroll
        for (uint32_t j = 0; j < WARP_PAIRS; j++) {
            uint32_t channel = blockIdx.y * TILE_C + 16 * WARPS_C * i + warp_channel() + threadIdx.x % 32 / 4;
            store_tap(part, channel, warp_pair(j), sums[i][j][0], sums[i][j][1]);
            store_tap(part, channel + 8, warp_pair(j), sums[i][j][2], sums[i][j][3]);
        }
}
