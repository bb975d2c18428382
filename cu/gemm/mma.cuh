// A tile of a matrix product on the tensor cores of Ampere and later. It is portable.cuh with three changes:
//
//  - A warp, not a thread, multiplies: 16x16 fragments of bf16, read from shared memory in one instruction each.
//  - That is so fast that one panel ahead no longer hides the wait for memory. So STAGES panels form a ring, and all
//    but one are in flight, as copies that need no registers.
//  - Such copies cannot turn a panel, so it lies in shared memory as in global memory, and fragments turn instead.
#pragma once

#include "cu/gemm/ptx.cuh"
#include "cu/gemm/swizzle.cuh"
#include "cu/gemm/tile.cuh"

constexpr uint32_t FRAGMENTS_M = TILE_M / 16 / WARPS_M, FRAGMENTS_N = TILE_N / 16 / WARPS_N, SLICES = TILE_K / 16;
constexpr uint32_t A_BYTES = TILE_M * TILE_K * sizeof(Stored), STAGE_BYTES = A_BYTES + TILE_N * TILE_K * sizeof(Stored);
static_assert(STAGES >= 2 && SLICES >= 2, "one is used while the next is on its way");

// The most rows, halving from the whole tile, that fit where the operands were.
constexpr uint32_t slab_rows(uint32_t rows) {
    return rows * SLAB_PITCH * sizeof(float) <= STAGES * STAGE_BYTES ? rows : slab_rows(rows / 2);
}
constexpr uint32_t SLAB_ROWS = slab_rows(TILE_M);

INLINE float *slab_memory() { return (float *)dynamic_shared(); }

// The warps take turns along each side of the tile. This is where this warp's first fragment starts.
INLINE uint32_t warp_m() { return threadIdx.x / 32 / WARPS_N * 16; }
INLINE uint32_t warp_n() { return threadIdx.x / 32 % WARPS_N * 16; }

// Starts copying this thread's share of a panel. Up to eight neighbours take the 128 bytes of one cache line.
template <typename Strip> INLINE void fetch_panel(char *panel, const Strip &strip, uint32_t k) {
    constexpr uint32_t ACROSS = Strip::COLUMNS / VECTOR, TEAM = ACROSS < 8 ? ACROSS : 8, DOWN = THREADS / TEAM;
    uint32_t top = threadIdx.x / TEAM, left = threadIdx.x % TEAM;
    if (DOWN > Strip::ROWS && top >= Strip::ROWS) return;
#pragma unroll
    for (uint32_t down = 0; down < Strip::ROWS; down += DOWN)
#pragma unroll
        for (uint32_t right = 0; right < ACROSS; right += TEAM) {
            Place place = strip.at(k, {top, down}, {left * VECTOR, right * VECTOR});
            copy_async<16>(Swizzled<ACROSS>(top, left).in(panel, down, right), place.address, place.real);
        }
}

// The fragment of a panel that starts at (warp + other, k). The two operands want their blocks in different orders.
template <typename Strip, bool IS_A>
INLINE Fragment read_fragment(char *panel, uint32_t warp, uint32_t other, uint32_t k) {
    using Row = Swizzled<Strip::COLUMNS / VECTOR>;
    uint32_t row = threadIdx.x % 8, odd = threadIdx.x & 8, late = threadIdx.x / 2 & 8;
    uint32_t block_other = warp + (IS_A ? odd : late), block_k = IS_A ? late : odd;
    if (Strip::TRANSPOSED) return load_fragment<true>(Row(block_k + row, block_other / 8).in(panel, k, other / 8));
    return load_fragment<false>(Row(block_other + row, block_k / 8).in(panel, other, k / 8));
}

// This warp's fragments for one slice: 16 values of k.
struct Factors {
    Fragment a[FRAGMENTS_M], b[FRAGMENTS_N];

    template <typename A, typename B> METHOD void read(char *stage, uint32_t slice) {
#pragma unroll
        for (uint32_t i = 0; i < FRAGMENTS_M; i++)
            a[i] = read_fragment<A, true>(stage, warp_m(), 16 * WARPS_M * i, 16 * slice);
#pragma unroll
        for (uint32_t j = 0; j < FRAGMENTS_N; j++)
            b[j] = read_fragment<B, false>(stage + A_BYTES, warp_n(), 16 * WARPS_N * j, 16 * slice);
    }
};

// This warp's part of the tile, in pieces of 16x8.
struct Product {
    float sums[FRAGMENTS_M][2 * FRAGMENTS_N][4];

    METHOD void add(const Factors &factors) {
#pragma unroll
        for (uint32_t i = 0; i < FRAGMENTS_M; i++)
#pragma unroll
            for (uint32_t j = 0; j < 2 * FRAGMENTS_N; j++)
                multiply_add(sums[i][j], factors.a[i], factors.b[j / 2], j % 2);
    }

    // Lays out SLAB_ROWS rows of the tile in shared memory. All threads call it.
    METHOD void lay_out(uint32_t first_row) const {
        static_assert(SLAB_ROWS % (16 * WARPS_M) == 0, "a slab takes as many fragments from each warp");
        Slab slab(warp_m() + threadIdx.x % 32 / 4, warp_n() + threadIdx.x % 4 * 2);
        __syncthreads();
#pragma unroll
        for (uint32_t i = 0; i < SLAB_ROWS / (16 * WARPS_M); i++)
#pragma unroll
            for (uint32_t j = 0; j < 2 * FRAGMENTS_N; j++) {
                const float(&piece)[4] = sums[first_row / (16 * WARPS_M) + i][j];
                uint32_t down = 16 * WARPS_M * i, right = 16 * WARPS_N * (j / 2) + j % 2 * 8;
                *(float2 *)slab.at(down, right) = make_float2(piece[0], piece[1]);
                *(float2 *)slab.at(down + 8, right) = make_float2(piece[2], piece[3]);
            }
        __syncthreads();
    }
};

template <typename A, typename B> INLINE Product multiply_strips(const A &a, const B &b, Range range) {
    char *ring = (char *)dynamic_shared();
    Factors factors[2]; // while one is multiplied, the other is read
    Product product = {};

#pragma unroll
    for (uint32_t stage = 0; stage < STAGES - 1; stage++) {
        fetch_panel(ring + stage * STAGE_BYTES, a, range.first + stage * TILE_K);
        fetch_panel(ring + stage * STAGE_BYTES + A_BYTES, b, range.first + stage * TILE_K);
        copies_commit();
    }
    copies_wait<STAGES - 2>();
    __syncthreads();
    factors[0].read<A, B>(ring, 0);

    uint32_t now = 0, vacant = (STAGES - 1) * STAGE_BYTES;
#pragma unroll 1
    for (uint32_t first = range.first; first < range.end; first += TILE_K) {
#pragma unroll
        for (uint32_t slice = 0; slice < SLICES; slice++) {
            if (slice == SLICES - 1) { // this stage has been read to the end
                copies_commit();
                copies_wait<STAGES - 2>();
                __syncthreads();
                vacant = now;
                now = now == (STAGES - 1) * STAGE_BYTES ? 0 : now + STAGE_BYTES;
            }
            factors[(slice + 1) % 2].read<A, B>(ring + now, (slice + 1) % SLICES);
            if (slice == 0) fetch_panel(ring + vacant, a, first + (STAGES - 1) * TILE_K);
            if (slice == SLICES / 2 - 1) fetch_panel(ring + vacant + A_BYTES, b, first + (STAGES - 1) * TILE_K);
            product.add(factors[slice % 2]);
        }
    }
    copies_wait<0>(); // the zeros beyond the last step are still arriving
    return product;
}
