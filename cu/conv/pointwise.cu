// A 1x1 convolution on Hopper that applies a prologue to x, and its weight gradient.
//
// wgmma reads its operands straight from shared memory, so no thread sees them on the way. But these layers are bound
// by memory, and the consumers have time to spare. So when a tile has arrived they rewrite it in place, while the
// tensor cores are still busy with the one before.
#include "cu/conv/conv.h"
#include "cu/hopper/ptx.cuh"
#include "cu/hopper/rows.cuh"
#include "cu/prologue.cuh"

constexpr uint32_t X_VECTORS = X_C / VECTOR, CHUNK_VECTORS = CHUNK / VECTOR;

// The 256 threads of the consumers share ROWS rows of CHUNKS_ACROSS tiles that lie one after another.
template <uint32_t ROWS, uint32_t CHUNKS_ACROSS> class Rewriter {
    static constexpr uint32_t LANES =
        CHUNKS_ACROSS * CHUNK_VECTORS < X_VECTORS ? CHUNKS_ACROSS * CHUNK_VECTORS : X_VECTORS;
    static constexpr uint32_t DOWN = 256 / LANES, TURNS = (ROWS + DOWN - 1) / DOWN, BATCH = TURNS < 4 ? TURNS : 4;
    using Input = VectorPrologue<PROLOGUE, X_VECTORS, IMAGE_PIXELS>;

  public:
    METHOD Rewriter(const Prologue &prologue, uint32_t first_chunk)
        : input(prologue, vector(first_chunk)), chunk(first_chunk) {}

    // Before waiting for a tile, so that the factors arrive meanwhile.
    METHOD void expect(uint32_t first_chunk) {
        if (X_VECTORS > LANES) input.select(vector(chunk = first_chunk));
    }

    // Channels past the last stay zero. Rows past the last count as filler.
    METHOD void rewrite(uint32_t tiles, uint32_t first_pixel) const {
        uint32_t top = threadIdx.x / LANES;
        bool busy = top < DOWN && chunk * CHUNK_VECTORS + lane() < X_VECTORS;
        tiles += lane() / CHUNK_VECTORS * ROWS * ROW_BYTES;
#pragma unroll
        for (uint32_t turn = 0; turn < TURNS; turn += BATCH)
            if (busy) rewrite_batch(tiles, first_pixel, top, turn);
        publish_to_wgmma();
        consumers_sync();
    }

  private:
    Input input;
    uint32_t chunk;

    static METHOD uint32_t lane() { return threadIdx.x % LANES; }
    static METHOD uint32_t vector(uint32_t chunk) { return min(chunk * CHUNK_VECTORS + lane(), X_VECTORS - 1); }

    METHOD void rewrite_batch(uint32_t tile, uint32_t first_pixel, uint32_t top, uint32_t first_turn) const {
        Vector values[BATCH] = {};
        typename Input::Operands operands[BATCH];
        auto row = [&](uint32_t i) { return top + (first_turn + i) * DOWN; };
        auto exists = [&](uint32_t i) {
            return first_turn + i < TURNS && ((first_turn + i + 1) * DOWN <= ROWS || row(i) < ROWS);
        };
        auto place = [&](uint32_t i) { return tile + row(i) * ROW_BYTES + ((lane() ^ row(i)) % CHUNK_VECTORS) * 16; };
#pragma unroll
        for (uint32_t i = 0; i < BATCH; i++) {
            operands[i] = input.fetch(min(first_pixel + row(i), PIXELS - 1U));
            if (exists(i)) values[i] = load_shared(place(i));
        }
#pragma unroll
        for (uint32_t i = 0; i < BATCH && first_turn + i < TURNS; i++)
            values[i] =
                zero_unless(!input.is_filler(first_pixel + row(i)), narrow(input.apply(values[i], operands[i])));
#pragma unroll
        for (uint32_t i = 0; i < BATCH; i++)
            if (exists(i)) store_shared(place(i), values[i]);
    }
};

#ifdef ENTRY_pointwise_forward
#include "cu/hopper/product.cuh"

extern "C" __global__ void JOB_BOUNDS pointwise_forward(const PointwiseKernelArgs args, TENSOR_MAP x,
                                                        TENSOR_MAP weights) {
    prefetch_maps(x, weights);
    grid_dependency_wait();
    product<MatrixRows, Consecutive>(args.epilogue, x, weights,
                                     [&] { return Rewriter<JOB_TILES * WGMMA_N, 1>(args.prologue, 0); });
}
#endif

#ifdef ENTRY_pointwise_weight_gradient
#include "cu/hopper/outer.cuh"

extern "C" __global__ void OUTER_BOUNDS pointwise_weight_gradient(const PointwiseWeightsKernelArgs args, TENSOR_MAP x,
                                                                  TENSOR_MAP dy) {
    prefetch_maps(x, dy);
    grid_dependency_wait();
    outer_product<MatrixRows>(args.partials, x, dy,
                              [&] { return Rewriter<CHUNK, SQUARES>(args.prologue, first_square()); });
}
#endif
