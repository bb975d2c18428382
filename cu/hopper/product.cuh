// Weights times pixels, with a fresh tile of both for every chunk of the sum: a GEMM, or any convolution.
//
// The two differ only in where a tile's rows come from. Rows(first_row, phase) provides:
//     Rows::taps(phase)                     how many taps add to these outputs
//     weight_tap(tap)                       which tap of the weights goes with it
//     load(to, map, barrier, tap, chunk)    starts the copy of this block's share of the rows
//
// The two blocks of a cluster need the same pixels. Each loads half of them, into both.
//
// KEEPS_WEIGHTS: the sum is so short that each buffer always holds the same chunk of weights, which is loaded once.
#pragma once

#include "cu/hopper/finish.cuh"
#include "cu/hopper/ring.cuh"
#include "cu/hopper/rows.cuh"

constexpr uint32_t WEIGHTS_BYTES = JOB_CHANNELS * ROW_BYTES, SHARE_ROWS = JOB_TILES * WGMMA_N / CLUSTER;
constexpr uint32_t STAGE_BYTES = WEIGHTS_BYTES + JOB_TILES * WGMMA_N * ROW_BYTES;
typedef Ring<PRODUCT_STAGES, STAGE_BYTES> StageRing;
static_assert(StageRing::DATA_BYTES + STAGING_BYTES <= TILES_BYTES, "too many stages");

template <typename Rows, typename Maps>
INLINE void produce(StageRing ring, const Maps &pixels, const TensorMap &weights) {
    uint32_t item = 0, share = blockIdx.x % CLUSTER * SHARE_ROWS;
    for (uint32_t index = 0; index < Job::count(); index++) {
        Job job(index);
        Rows rows(job.tile * WGMMA_N + share, job.phase);
        for (uint32_t tap = 0; tap < Rows::taps(job.phase); tap++)
#pragma unroll 1
            for (uint32_t chunk = 0; chunk < CHUNKS; chunk++, item++) {
                bool has_weights = KEEPS_WEIGHTS && item >= PRODUCT_STAGES;
                ring.reserve(item, has_weights ? STAGE_BYTES - WEIGHTS_BYTES : STAGE_BYTES);
                if (!has_weights)
                    load_weights(ring.buffer(item), weights, ring.full(item), job, rows.weight_tap(tap),
                                 chunk_start(pixels, chunk));
                rows.load(ring.buffer(item) + WEIGHTS_BYTES + share * ROW_BYTES, pixels, ring.full(item), tap,
                          job.first_chunk() + chunk);
            }
    }
}

// One step is always in flight, so buffers go back to the producer one step late.
template <typename Rows, typename Place, typename Rewriter>
INLINE void consume(StageRing ring, const Epilogue &epilogue, uint32_t staging, uint32_t consumer, Rewriter rewriter) {
    Finisher<Place, PHASES == 1 ? divide_up(Rows::taps(0) * CHUNKS, 2) : 1> finisher(epilogue, staging, consumer);
    uint32_t weights_at = WIDE ? consumer * SQUARE_BYTES : 0;
    uint32_t pixels_at = WEIGHTS_BYTES + (WIDE ? 0 : consumer * WGMMA_N * ROW_BYTES);
    uint32_t item = 0;
    Accumulators sums = {};
    for (uint32_t index = 0; index < Job::count(); index++) {
        Job job(index);
        finisher.expect(job);
        uint32_t steps = Rows::taps(job.phase) * CHUNKS;
#pragma unroll 1
        for (uint32_t step = 0; step < steps; step++, item++) {
            rewriter.expect(step);
            ring.wait(item);
            rewriter.rewrite(ring.buffer(item) + WEIGHTS_BYTES, job.tile * WGMMA_N);
            multiply_chunk(sums, descriptor(ring.buffer(item) + weights_at), descriptor(ring.buffer(item) + pixels_at),
                           step);
            wgmma_wait_previous();
            if (step) ring.release(item - 1);
            if (step % 2) finisher.advance();
        }
        wgmma_wait_all(sums);
        if (steps) ring.release(item - 1);
        finisher.take(job, sums, steps);
    }
    finisher.end();
}

template <typename Rows, typename Place, typename Maps, typename MakeRewriter = NoRewriter>
INLINE void product(const Epilogue &epilogue, const Maps &pixels, const TensorMap &weights,
                    MakeRewriter make_rewriter = {}) {
    uint32_t staging = shared_base() + StageRing::DATA_BYTES;
    StageRing ring = {shared_base(), staging + STAGING_BYTES};
    if (threadIdx.x == 0) ring.init(2);
    run_roles([&](uint32_t consumer) { consume<Rows, Place>(ring, epilogue, staging, consumer, make_rewriter()); },
              [&](uint32_t warp) {
                  if (warp == 0) produce<Rows>(ring, pixels, weights);
              });
}

// The Place of a tile whose rows are consecutive pixels of the output.
struct Consecutive {
    static constexpr bool WHOLE = PIXELS % (JOB_TILES * WGMMA_N) == 0;
    uint32_t first;
    METHOD Consecutive(uint32_t tile, uint32_t) : first(tile * WGMMA_N) {}
    METHOD uint32_t pixel(uint32_t slot) const { return WHOLE || first + slot < PIXELS ? first + slot : NO_PIXEL; }
};
