// A tile of a matrix product with nothing but fp32 multiply-adds. Read this main loop first.
//
// Memory is slow and arithmetic is fast, so each value that is fetched must be used many times, on two levels:
//
//     global memory  --panels of TILE_K-->  shared memory  --one k-->  registers
//
// The block fetches a panel of each operand once for all its threads. For each k in it, a thread reads THREAD_M
// values of a and THREAD_N of b, and makes all THREAD_M * THREAD_N products. While it does so the next panels are
// already on their way, into the other half of shared memory. Everything moves in quads of four values.
#pragma once

#include "cu/gemm/tile.cuh"

// The threads of a warp, and of the block, form a grid over the tile. Each makes THREAD_M x THREAD_N of its values.
constexpr uint32_t LANES_M = TILE_M < 32 ? TILE_M / 4 : 8, LANES_N = 32 / LANES_M;
constexpr uint32_t THREADS_M = WARPS_M * LANES_M, THREADS_N = WARPS_N * LANES_N;
constexpr uint32_t THREAD_M = TILE_M / THREADS_M, THREAD_N = TILE_N / THREADS_N;

// Where this thread's first quad of m, and of n, starts. Its others follow 4 * THREADS_M, or 4 * THREADS_N, apart.
// Lanes go in a zigzag, because shared memory serves quads twice as fast when near lanes ask for the same.
INLINE uint32_t thread_m() {
    uint32_t warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    return 4 * (warp / WARPS_N * LANES_M + lane / (2 * LANES_N) * 2 + lane % 2);
}

INLINE uint32_t thread_n() { return 4 * (threadIdx.x / 32 % WARPS_N * LANES_N + threadIdx.x / 2 % LANES_N); }

// A panel in shared memory: fp32, and [k][m] however the matrix lies. The padding spreads the writes of a panel that
// has to be turned over all the banks.
template <uint32_t EXTENT> struct alignas(16) Panel {
    float values[TILE_K / 4][4 * EXTENT + 128 / TILE_K];
    METHOD float *at(uint32_t k, uint32_t other) { return &values[k / 4][k % 4 * EXTENT] + other; }
};

struct Panels {
    Panel<TILE_M> a;
    Panel<TILE_N> b;
};

constexpr uint32_t SLAB_ROWS = 4 * THREADS_M; // a quad of rows from each thread

__shared__ union {
    Panels panels[2];
    float slab[SLAB_ROWS * SLAB_PITCH];
} shared;

INLINE float *slab_memory() { return shared.slab; }

INLINE float4 load_quad(Place place) {
#if BF16
    uint2 pairs = place.real ? *(const uint2 *)place.address : uint2{};
    return make_float4(low_bf16(pairs.x), high_bf16(pairs.x), low_bf16(pairs.y), high_bf16(pairs.y));
#else
    return place.real ? *(const float4 *)place.address : float4{};
#endif
}

// This thread's share of a panel, on its way from global to shared memory. Neighbours take neighbouring quads.
template <typename Strip> struct Share {
    static constexpr uint32_t ACROSS = Strip::COLUMNS / 4, DOWN = THREADS / ACROSS;
    static constexpr uint32_t COUNT = (Strip::ROWS + DOWN - 1) / DOWN;
    float4 quads[COUNT];

    static METHOD uint32_t top() { return threadIdx.x / ACROSS % Strip::ROWS; }
    static METHOD uint32_t column() { return threadIdx.x % ACROSS * 4; }

    METHOD void fetch(const Strip &strip, uint32_t k) {
#pragma unroll
        for (uint32_t i = 0; i < COUNT; i++) quads[i] = load_quad(strip.at(k, {top(), i * DOWN}, {column(), 0}));
    }

    METHOD void deliver(Panel<Strip::EXTENT> &panel) const {
#pragma unroll
        for (uint32_t i = 0; i < COUNT; i++) {
            if (Strip::TRANSPOSED) {
                *(float4 *)panel.at(top() + i * DOWN, column()) = quads[i];
            } else {
                float *to = panel.at(column(), top()) + i * DOWN;
                to[0] = quads[i].x, to[Strip::EXTENT] = quads[i].y;
                to[2 * Strip::EXTENT] = quads[i].z, to[3 * Strip::EXTENT] = quads[i].w;
            }
        }
    }
};

// This thread's values of a and b for one k.
struct Factors {
    float a[THREAD_M], b[THREAD_N];

    template <uint32_t COUNT, uint32_t APART> static METHOD void read_quads(float *to, const float *from) {
#pragma unroll
        for (uint32_t i = 0; i < COUNT; i += 4) {
            float4 quad = *(const float4 *)(from + i * APART);
            to[i] = quad.x, to[i + 1] = quad.y, to[i + 2] = quad.z, to[i + 3] = quad.w;
        }
    }

    METHOD void read(Panels &panels, uint32_t k) {
        read_quads<THREAD_M, THREADS_M>(a, panels.a.at(k, thread_m()));
        read_quads<THREAD_N, THREADS_N>(b, panels.b.at(k, thread_n()));
    }
};

// This thread's part of the tile.
struct Product {
    float sums[THREAD_M][THREAD_N];

    METHOD void add(const Factors &factors) {
#pragma unroll
        for (uint32_t i = 0; i < THREAD_M; i++)
#pragma unroll
            for (uint32_t j = 0; j < THREAD_N; j++) sums[i][j] = fmaf(factors.a[i], factors.b[j], sums[i][j]);
    }

    // Lays out SLAB_ROWS rows of the tile in shared memory. All threads call it.
    METHOD void lay_out(uint32_t first_row) const {
        Slab slab(thread_m(), thread_n());
        __syncthreads();
#pragma unroll
        for (uint32_t i = 0; i < 4; i++) {
            const float *row = sums[first_row / THREADS_M + i];
#pragma unroll
            for (uint32_t j = 0; j < THREAD_N; j += 4)
                *(float4 *)slab.at(i, j * THREADS_N) = make_float4(row[j], row[j + 1], row[j + 2], row[j + 3]);
        }
        __syncthreads();
    }
};

template <typename A, typename B> INLINE Product multiply_strips(const A &a, const B &b, Range range) {
    Panels *panels = shared.panels;
    Share<A> next_a;
    Share<B> next_b;
    Factors factors[2]; // while one is multiplied, the other is read
    Product product = {};

    // Puts the fetched panels into shared memory, and sends for those that start at k.
    auto advance = [&](Panels &vacant, uint32_t k) {
        next_a.deliver(vacant.a), next_b.deliver(vacant.b);
        next_a.fetch(a, k), next_b.fetch(b, k);
        __syncthreads();
    };

    next_a.fetch(a, range.first), next_b.fetch(b, range.first);
    advance(panels[0], range.first + TILE_K);
    factors[0].read(panels[0], 0);
#pragma unroll 1
    for (uint32_t first = range.first, now = 0; first < range.end; first += TILE_K) {
#pragma unroll
        for (uint32_t k = 0; k < TILE_K; k++) {
            if (k == TILE_K - 1) advance(panels[now ^= 1], first + 2 * TILE_K); // the last factors have been read
            factors[(k + 1) % 2].read(panels[now], (k + 1) % TILE_K);
            product.add(factors[k % 2]);
        }
    }
    return product;
}
