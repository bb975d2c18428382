// A weight gradient, dw[k][tap][c] = sum over pixels p of dy[p][k] * x[p, tap][c], for a linear layer or any
// convolution. The sum runs over pixels, which are rows of both tiles, so both operands are MN-major.
//
// A block owns a piece of dw: 64 k for each of its CONSUMERS, by SQUARES squares, each one chunk of one tap.
// SPLITS blocks share a piece and take every SPLITS-th group of 64 pixels (partials.cuh). Rows is as in product.cuh.
#pragma once

#include "cu/hopper/partials.cuh"
#include "cu/hopper/ring.cuh"
#include "cu/hopper/rows.cuh"

constexpr uint32_t SQUARES = WGMMA_N / CHUNK, ALL_SQUARES = TAPS * CHUNKS;
constexpr uint32_t PIECES_ACROSS = (ALL_SQUARES + SQUARES - 1) / SQUARES, STEPS = (PIXELS + CHUNK - 1) / CHUNK;
#define OUTER_BOUNDS HOPPER_BOUNDS(CONSUMERS * 128 + 32, CONSUMERS > 2 ? 128 : 160) CLUSTER_DIMS

typedef Ring<STAGES, (CONSUMERS + SQUARES) * SQUARE_BYTES> SquareRing;
static_assert(SquareRing::DATA_BYTES <= TILES_BYTES, "too many stages");
static_assert(SPLITS <= STEPS, "every block needs pixels");

// Blocks that lie near each other on the chip are fastest if they load the same data. So pieces are numbered to share
// the wider of the two tiles or, where neighbours are a cluster's splits, the narrower of the two matrices. With
// several taps they share dy, and their tiles of x overlap.
constexpr uint32_t PIECES_DOWN = (OUTPUTS - 1) / (CONSUMERS * CHUNK) + 1;
constexpr bool SHARES_X = TAPS == 1 && (CLUSTER > 1 ? PIECES_DOWN >= PIECES_ACROSS : SQUARES >= CONSUMERS);
INLINE uint32_t first_k() {
    return (SHARES_X ? this_piece() % PIECES_DOWN : this_piece() / PIECES_ACROSS) * CONSUMERS * CHUNK;
}
INLINE uint32_t first_square() {
    return (SHARES_X ? this_piece() / PIECES_DOWN : this_piece() % PIECES_ACROSS) * SQUARES;
}

// Squares past the last are not loaded. What the tensor cores make of the stale buffer is not stored.
template <typename Rows> INLINE void load_squares(SquareRing ring, const TensorMap &x, const TensorMap &dy) {
    uint32_t squares = min(SQUARES, ALL_SQUARES - first_square());
    for (uint32_t item = 0, step = this_split(); step < STEPS; item++, step += SPLITS) {
        Rows rows(step * CHUNK, 0);
        uint32_t to = ring.buffer(item);
        ring.reserve(item, (CONSUMERS + squares) * SQUARE_BYTES);
        for (uint32_t i = 0; i < CONSUMERS; i++, to += SQUARE_BYTES)
            tma_load_rows(to, dy, ring.full(item), first_k() + i * CHUNK, step * CHUNK);
        for (uint32_t square = first_square(); square < first_square() + squares; square++, to += SQUARE_BYTES)
            rows.load(to, x, ring.full(item), square / CHUNKS, bundle_of(first_k()) * CHUNKS + square % CHUNKS);
    }
}

template <typename Rewriter>
INLINE void sum_squares(SquareRing ring, float *partials, uint32_t consumer, const Rewriter &rewriter) {
    Accumulators sums = {};
#pragma unroll 1
    for (uint32_t item = 0, step = this_split(); step < STEPS; item++, step += SPLITS) {
        ring.wait(item);
        rewriter.rewrite(ring.buffer(item) + CONSUMERS * SQUARE_BYTES, step * CHUNK);
        multiply_chunk(sums, descriptor(ring.buffer(item) + consumer * SQUARE_BYTES),
                       descriptor(ring.buffer(item) + CONSUMERS * SQUARE_BYTES, ATOM_BYTES, SQUARE_BYTES), item);
        wgmma_wait_previous();
        if (item) ring.release(item - 1);
    }
    wgmma_wait_all(sums);
    add_across_cluster(sums, ring.data);
#pragma unroll
    for (uint32_t i = 0; i < SQUARES; i++) {
        uint32_t square = first_square() + i;
        if (square < ALL_SQUARES)
            store_square(partials, sums, i, first_k() + consumer * CHUNK, square / CHUNKS, square % CHUNKS * CHUNK);
    }
}

template <typename Rows, typename MakeRewriter = NoRewriter>
INLINE void outer_product(float *partials, const TensorMap &x, const TensorMap &dy, MakeRewriter make_rewriter = {}) {
    uint32_t warp = warp_index();
    SquareRing ring = {shared_base(), shared_base() + SquareRing::DATA_BYTES};
    if (threadIdx.x == 0) ring.init(CONSUMERS);
    cluster_sync();
    if (warp < 4 * CONSUMERS) {
        sum_squares(ring, partials, warp / 4, make_rewriter());
    } else {
        if (threadIdx.x % 32 == 0) load_squares<Rows>(ring, x, dy);
        __syncwarp();
        join_adding();
    }
}
