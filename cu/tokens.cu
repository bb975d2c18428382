#include "cu/tokens.h"
#include "cu/vector.cuh"

#ifdef ENTRY_patches
#include "cu/epilogue/stream.cuh"

// A thread's eight values come from a few neighbouring pixels, so all but the first read of each is from L1.
extern "C" __global__ void STREAM_BOUNDS patches(const PatchesArgs args) {
    grid_dependency_wait();
    stream_through(args.epilogue, [&](uint32_t pixel) {
        constexpr Shape image = {1, IMAGE_H, IMAGE_W, IMAGE_C};
        Floats values = {};
#pragma unroll
        for (int i = 0; i < VECTOR; i++) {
            int32_t at = patches_source(image, CHANNELS, SIDE, BACKWARD, pixel, stream_vector() * VECTOR + i);
            if (at >= 0) values[i] = BF16 ? low_bf16(((const uint16_t *)args.in)[at]) : ((const float *)args.in)[at];
        }
        return values;
    });
}
#endif

#ifdef ENTRY_tokens
#include "cu/epilogue/stream.cuh"

extern "C" __global__ void STREAM_BOUNDS tokens(const TokensArgs args) {
    grid_dependency_wait();
    stream_through(args.epilogue, [&](uint32_t pixel) {
        uint32_t token = pixel % TOKENS, from = token + FIRST; // which wraps round below 0
        Floats values = {}, row = {};
        if (from < IN_TOKENS) values = read(args.in, pixel / TOKENS * IN_TOKENS + from);
        if ((int)token < TABLE_ROWS) row = load_floats(args.table, token * PIXEL_VECTORS + stream_vector());
#pragma unroll
        for (int i = 0; i < VECTOR; i++) values[i] += row[i];
        return values;
    });
}
#endif

#ifdef ENTRY_table_gradient

// A block takes 32 vectors of the table, and each of its WARPS warps sums every WARPS-th image.
extern "C" __global__ void __launch_bounds__(32 * WARPS) table_gradient(const TableGradientArgs args) {
    grid_dependency_wait();
    uint32_t vector = blockIdx.x * 32 + threadIdx.x % 32, image_vectors = values_per_image(args.shape) / VECTOR;
    bool exists = vector < args.table_rows * args.shape.c / VECTOR;
    Floats sum = {};
    auto add_to_sum = [&](const Floats &term) {
#pragma unroll
        for (int i = 0; i < VECTOR; i++) sum[i] += term[i];
    };
#pragma unroll 8
    for (int image = threadIdx.x / 32; image < (exists ? args.shape.n : 0); image += WARPS)
        add_to_sum(widen(load_vector(args.dy, image * image_vectors + vector)));

    __shared__ Floats sums[32 * WARPS];
    sums[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x >= 32 || !exists) return;
    for (uint32_t warp = 1; warp < WARPS; warp++) add_to_sum(sums[32 * warp + threadIdx.x]);
    store_floats(args.gradient, vector, sum);
}
#endif
