// The tiled product on the tier that the planner chose. A kernel is multiply(), followed by one of the to_*.cuh.
#pragma once

#if TENSOR_CORES
#include "cu/gemm/mma.cuh"
#else
#include "cu/gemm/portable.cuh"
#endif

// This block's tile of the sum over k of a[m][k] * b[n][k]. A matrix that is TRANSPOSED is indexed by k first.
template <bool A_TRANSPOSED, bool B_TRANSPOSED, typename A, typename B>
INLINE Product multiply(const A &a, const B &b, uint32_t size_k = SIZE_K) {
    Tile tile = this_tile();
    Range range = this_range(size_k);
    return multiply_strips(Strip<A, A_TRANSPOSED, SIZE_M, TILE_M>{a, tile.m, range.end},
                           Strip<B, B_TRANSPOSED, SIZE_N, TILE_N>{b, tile.n, range.end}, range);
}

// The row of the result to which a row of the product goes, if any.
struct Row {
    uint32_t index;
    bool exists;
};

// The plain rule for that. Others, with COUNT rows in the result, can take its place.
struct SameRows {
    static constexpr uint32_t COUNT = SIZE_M;
    METHOD Row operator()(uint32_t row) const { return {row, SIZE_M % TILE_M == 0 || row < SIZE_M}; }
};

// How the block covers a slab when each thread keeps to WIDTH columns: ACROSS threads a row, DOWN rows a turn.
template <uint32_t WIDTH> struct Cover {
    static constexpr uint32_t ACROSS = TILE_N / WIDTH, DOWN = THREADS / ACROSS;
    static constexpr uint32_t TURNS = (SLAB_ROWS + DOWN - 1) / DOWN;

    static METHOD uint32_t top() { return threadIdx.x / ACROSS; }
    static METHOD uint32_t left() { return threadIdx.x % ACROSS * WIDTH; }
    static METHOD uint32_t column() { return this_tile().n + left(); } // of the result
    static METHOD bool has_column() { return SIZE_N % TILE_N == 0 || column() < SIZE_N; }

    template <typename Rows> static METHOD Row row(Rows rows, uint32_t slab_first, uint32_t turn) {
        Row row = rows(this_tile().m + slab_first + top() + turn * DOWN);
        row.exists &= has_column() & (DOWN <= SLAB_ROWS || top() < SLAB_ROWS);
        return row;
    }
};
