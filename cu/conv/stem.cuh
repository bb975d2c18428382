// The stem is a network's first convolution, whose input has at most four channels in use of the eight stored.
// Gathering its patches from global memory would fetch every pixel once for each tap, and mostly zeros. Instead a block
// loads the halo of its tile, all the input under TILE_H x 16 pixels of y, once, and finds the patches in there.
//
// A fragment is read in rows of 16 bytes, so the halo holds pairs: the first four channels of two neighbouring pixels.
// A row of the window is a few such pairs; if its width is odd, the last tap has no weight. Pairs are sorted by where
// they start within the stride, so that successive pixels of y find the same pair of taps side by side:
//
//     stride 1:  01 12 23 34 ...        stride 2:  01 23 45 67 ...        stride 4:  01 45 89 ...  23 67 ...
#pragma once

#include "cu/gemm/ptx.cuh"

constexpr uint32_t TILE_W = 16, THREADS = 32 * WARPS;
constexpr uint32_t PAIRS_W = (WINDOW_W + 1) / 2, PAIRS = WINDOW_H * PAIRS_W;
constexpr uint32_t SPACING = 2 - STRIDE_W % 2, PHASES = STRIDE_W / SPACING; // pairs start at every SPACING-th pixel
constexpr uint32_t RUN = TILE_W + 2 * (PAIRS_W - 1) / STRIDE_W;             // pairs of one phase in one row
constexpr uint32_t HALO_W = PHASES * RUN, HALO_H = (TILE_H - 1) * STRIDE_H + WINDOW_H, HALO_VECTORS = HALO_H * HALO_W;

// Where the halo has a pair of taps for the tile's pixel (y, x): pixel_offset(y, x) + pair_offset(pair).
INLINE uint32_t pixel_offset(uint32_t y, uint32_t x) { return y * STRIDE_H * HALO_W + x; }

INLINE uint32_t pair_offset(uint32_t pair) {
    uint32_t right = pair % PAIRS_W * 2;
    return pair / PAIRS_W * HALO_W + right % STRIDE_W / SPACING * RUN + right / STRIDE_W;
}

struct Tile {
    static constexpr uint32_t DOWN = (Y_H + TILE_H - 1) / TILE_H, ACROSS = (Y_W + TILE_W - 1) / TILE_W;
    static constexpr uint32_t COUNT = IMAGES * DOWN * ACROSS;
    uint32_t image, y, x;

    METHOD explicit Tile(uint32_t number)
        : image(number / (DOWN * ACROSS)), y(number / ACROSS % DOWN * TILE_H), x(number % ACROSS * TILE_W) {}

    METHOD uint32_t pixel(uint32_t down, uint32_t right) const { return (image * Y_H + y + down) * Y_W + x + right; }
    METHOD bool has(uint32_t down, uint32_t right) const {
        return (Y_H % TILE_H == 0 || y + down < Y_H) & (Y_W % TILE_W == 0 || x + right < Y_W);
    }
};

// Starts copying a tile's halo. A thread keeps to one half of one pair, and goes down the rows.
INLINE void fetch_halo(uint4 *halo, const void *images, Tile tile) {
    constexpr uint32_t DOWN = THREADS / (2 * HALO_W);
    uint32_t top = threadIdx.x / (2 * HALO_W), pair = threadIdx.x / 2 % HALO_W, half = threadIdx.x % 2;
    if (top >= DOWN) return;
    uint32_t y = tile.y * STRIDE_H - PAD_H + top, x = tile.x * STRIDE_W - PAD_W + pair * SPACING + half;
    const uint4 *from = (const uint4 *)images + (int32_t)((tile.image * X_H + y) * X_W + x);
    uint2 *to = (uint2 *)(halo + top * HALO_W + pair % PHASES * RUN + pair / PHASES) + half;
#pragma unroll
    for (uint32_t down = 0; down < HALO_H; down += DOWN)
        if (down + DOWN <= HALO_H || top + down < HALO_H)
            copy_async<8>(to + 2 * down * HALO_W, from + down * X_W, (y + down < X_H) & (x < X_W));
}

// Calls use(stage, tile) for each of this block's tiles, while fetch(stage, tile) runs STAGES - 1 tiles ahead of it.
template <uint32_t STAGE_VECTORS, typename Fetch, typename Use>
INLINE void for_each_tile(uint4 *ring, Fetch fetch, Use use) {
    auto send_for = [&](uint32_t turn) {
        uint32_t number = blockIdx.x + turn * gridDim.x;
        if (number < Tile::COUNT) fetch(ring + turn % STAGES * STAGE_VECTORS, Tile(number));
        copies_commit();
    };
    for (uint32_t turn = 0; turn < STAGES - 1; turn++) send_for(turn);
#pragma unroll 1
    for (uint32_t turn = 0, number = blockIdx.x; number < Tile::COUNT; turn++, number += gridDim.x) {
        copies_wait<STAGES - 2>();
        __syncthreads(); // this tile has arrived, and the stage of the last is vacant
        send_for(turn + STAGES - 1);
        use(ring + turn % STAGES * STAGE_VECTORS, Tile(number));
    }
}
