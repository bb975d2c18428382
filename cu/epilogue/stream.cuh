// The frame of every kernel that is bound by memory: a source of values, followed by the epilogue.
//
//     extern "C" __global__ void STREAM_BOUNDS scale(const ScaleArgs args) {
//         grid_dependency_wait();
//         Floats factor = load_floats(args.factors, stream_vector());
//         stream_through(args.epilogue, [&](uint32_t pixel) { return times(factor, read(args.in, pixel)); });
//     }
//
// A thread keeps to one vector of channels, so whatever depends only on the channel is worked out once. It asks for
// several pixels before it stores any, which keeps their loads in flight together. The source must therefore only
// read, and may be asked for the same pixel twice. Plan such a kernel with epilogue_stream().
//
// Blocks go through the tensor from its end to its start. The matrix kernels before and after go the other way, so each
// begins with what the last has left in L2.
#pragma once

#include "cu/epilogue/epilogue.cuh"

// A block is STREAM_ROWS pixels of STREAM_LANES vectors.
constexpr uint32_t STREAM_THREADS = STREAM_LANES * STREAM_ROWS, HALF_W = (EPILOGUE_W + 1) / 2;
#define STREAM_BOUNDS __launch_bounds__(STREAM_THREADS, 2)

INLINE uint32_t stream_lane() { return blockIdx.y * STREAM_LANES + threadIdx.x % STREAM_LANES; }
INLINE bool stream_has_vector() { return PIXEL_VECTORS % STREAM_LANES == 0 || stream_lane() < PIXEL_VECTORS; }

// This thread's channels start at VECTOR times this. Threads past the last vector repeat it, and store nothing.
INLINE uint32_t stream_vector() { return stream_has_vector() ? stream_lane() : PIXEL_VECTORS - 1; }

// True in one thread for each vector of channels.
INLINE bool stream_leads_vector() { return blockIdx.x == 0 && threadIdx.x < STREAM_LANES && stream_has_vector(); }

// This thread's channels of a pixel, in a tensor with the epilogue's channel count.
INLINE Vector read_vector(const void *tensor, uint32_t pixel) {
    return load_vector(tensor, pixel * PIXEL_VECTORS + stream_vector());
}
INLINE Floats read(const void *tensor, uint32_t pixel) { return widen(read_vector(tensor, pixel)); }

template <typename Source> INLINE void stream_through(const Epilogue &epilogue, Source source) {
    constexpr uint32_t WINDOW = WITH_POOL ? 4 : 1, ROUND = STREAM_DEPTH * STREAM_ROWS;
    uint32_t pixels = stream_has_vector() ? (uint32_t)shape_pixels(epilogue.shape) / WINDOW : 0;
    uint32_t first_round = (gridDim.x - 1 - blockIdx.x) * STREAM_ROUNDS;
    uint32_t end = min(pixels, (first_round + STREAM_ROUNDS) * ROUND);
    Output output(epilogue, stream_vector());
#pragma unroll 1
    for (uint32_t first = first_round * ROUND + threadIdx.x / STREAM_LANES; first < end; first += ROUND) {
        Vector values[STREAM_DEPTH][4];
        Output::Operands operands[STREAM_DEPTH];
#pragma unroll
        for (uint32_t i = 0; i < STREAM_DEPTH; i++) {
            uint32_t pixel = min(first + i * STREAM_ROWS, pixels - 1); // a branch would keep the loads apart
            operands[i] = output.fetch(pixel);
#pragma unroll
            for (uint32_t place = 0; place < WINDOW; place++)
                values[i][place] = output.round(source(WITH_POOL ? window_pixel<HALF_W>(pixel, place) : pixel));
        }
#pragma unroll
        for (uint32_t i = 0; i < STREAM_DEPTH; i++) {
            uint32_t pixel = first + i * STREAM_ROWS;
            if (pixel >= pixels) break;
            output.finish(pixel, WITH_POOL ? output.pool(pixel, values[i]) : values[i][0], operands[i]);
        }
    }
    if (WITH_SUMS) output.store_block_sums<STREAM_LANES, STREAM_THREADS>(blockIdx.x, stream_has_vector());
}
