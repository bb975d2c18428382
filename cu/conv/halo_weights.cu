// Weight gradient of a 3x3 convolution at stride 1: dw[k][r][s][c] = sum over pixels p of dy[p][k] x[p + (r, s)][c].
//
// The sum runs over pixels, which are rows of both tiles, so both operands are MN-major. A block owns 64 k by 64 c for
// all nine taps. Warpgroup r multiplies the dy tile by the x halo moved down r lines, with N = 192: three squares of
// 64 channels, one pixel apart, for s = 0, 1, 2.
//
// SPLITS blocks share each such piece of dw and take every SPLITS-th tile (partials.cuh).
#include "cu/conv/halo.cuh"
#include "cu/hopper/partials.cuh"
#include "cu/hopper/ring.cuh"

constexpr uint32_t TILES = TILES_X * TILES_Y * ((BATCH + TILE_N - 1) / TILE_N), DY_BYTES = TILE_H * ATOM_BYTES;
static_assert(TILE_H % 2 == 0 && TILE_H >= 4, "one wgmma takes two lines of eight pixels");
static_assert(SPLITS <= TILES, "every block needs a tile");

typedef Ring<STAGES, DY_BYTES + HALO_BUFFER_BYTES> TileRing;
static_assert(TileRing::DATA_BYTES <= TILES_BYTES, "too many stages");

INLINE uint32_t first_k() { return this_piece() / CHUNKS * CHUNK; }
INLINE uint32_t first_c() { return this_piece() % CHUNKS * CHUNK; }

// There is no producer warp: a thirteenth would leave no registers for another kernel beside this one. The first
// thread loads instead, AHEAD tiles early, into a buffer that the others have all but surely released.
constexpr uint32_t AHEAD = STAGES - 2;

INLINE void load_tile(TileRing ring, const TensorMap &x, const TensorMap &dy, uint32_t item) {
    uint32_t index = this_split() + item * SPLITS;
    if (threadIdx.x == 0 && index < TILES) {
        Tile tile(index);
        ring.reserve(item, DY_BYTES + HALO_BYTES);
        tma_load(ring.buffer(item), dy, ring.full(item), first_k(), tile.n, tile.x, tile.y);
        tile.load_halo(ring.buffer(item) + DY_BYTES, x, ring.full(item), bundle_of(first_k()) * INPUTS + first_c());
    }
    __syncwarp();
}

extern "C" __global__ void HOPPER_BOUNDS(3 * 128, 160) CLUSTER_DIMS
    conv_halo_weights(float *partials, TENSOR_MAP x, TENSOR_MAP dy) {
    prefetch_maps(x, dy);
    grid_dependency_wait();
    uint32_t r = warp_index() / 4;
    TileRing ring = {shared_base(), shared_base() + TileRing::DATA_BYTES};
    if (threadIdx.x == 0) ring.init(3);
    cluster_sync();
    for (uint32_t item = 0; item < AHEAD; item++) load_tile(ring, x, dy, item);

    Accumulators sums = {};
    for (uint32_t item = 0, index = this_split(); index < TILES; item++, index += SPLITS) {
        uint64_t a = descriptor(ring.buffer(item));
        uint64_t b = descriptor(ring.buffer(item) + DY_BYTES + tap_offset(r, 0), tap_offset(1, 0), tap_offset(0, 1));
        ring.wait(item);
        wgmma_fence();
#pragma unroll
        for (uint32_t line = 0; line < TILE_H; line += 2) {
            wgmma(sums, advance(a, line * ATOM_BYTES), advance(b, tap_offset(line, 0)), item || line);
            if (line != 2) continue;
            wgmma_commit(); // to hand the previous buffer back as early as possible
            wgmma_wait_previous();
            if (item) ring.release(item - 1);
            load_tile(ring, x, dy, item + AHEAD);
            wgmma_fence();
        }
        wgmma_commit();
    }
    wgmma_wait_all(sums);
    add_across_cluster(sums, ring.data);
#pragma unroll
    for (uint32_t s = 0; s < 3; s++) store_square(partials, sums, s, first_k(), 3 * r + s, first_c());
}
