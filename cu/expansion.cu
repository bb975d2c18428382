// These matrices are small, so the time goes into waiting for loads. The loops are unrolled to keep many in flight.
#include "cu/expansion.h"
#include "cu/vector.cuh"

constexpr uint32_t WARPS = THREADS / 32;

INLINE float weight(const ExpansionArgs &args, uint32_t output, uint32_t input) {
    return load_value(args.weights, output * INPUTS + input);
}

#ifdef ENTRY_expansion_products
// A warp for each output.
extern "C" __global__ void __launch_bounds__(THREADS) expansion_products(const ExpansionArgs args) {
    grid_dependency_wait();
    uint32_t c = blockIdx.x * WARPS + threadIdx.x / 32;
    if (c >= OUTPUTS) return;
    float sum = 0;
#pragma unroll
    for (uint32_t first = 0; first < INPUTS; first += 32) {
        uint32_t k = first + threadIdx.x % 32;
        if (k < INPUTS) sum += weight(args, c, k) * args.g_x[c * INPUTS + k];
    }
    for (uint32_t distance = 16; distance; distance /= 2) sum += __shfl_xor_sync(~0U, sum, distance);
    if (threadIdx.x % 32 == 0) args.products[c] = sum;
}
#endif

#ifdef ENTRY_expansion_weights
constexpr uint32_t MIXING_VALUES = (INPUTS + 1) * INPUTS, MIXING_BLOCKS = (MIXING_VALUES + 31) / 32;

INLINE void store_value(void *tensor, uint32_t index, float value) {
    if (BF16) ((uint16_t *)tensor)[index] = pack_bf16(value, 0);
    else ((float *)tensor)[index] = value;
}

// A block makes 32 values of the mixing matrix, whose extra row is the bias. Its warps share the sum over the outputs.
INLINE void mix(const ExpansionArgs &args) {
    uint32_t i = blockIdx.x * 32 + threadIdx.x % 32, row = i / INPUTS, k = i % INPUTS;
    const float *factors = row < INPUTS ? args.b : args.offsets;
    float sum = 0;
#pragma unroll 16
    for (uint32_t c = threadIdx.x / 32; c < OUTPUTS; c += WARPS) {
        float left = weight(args, c, min(row, INPUTS - 1U));
        sum += factors[c] * (row < INPUTS ? left : 1) * weight(args, c, k);
    }
    __shared__ float parts[THREADS];
    parts[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x >= 32 || i >= MIXING_VALUES) return;
    for (uint32_t warp = 1; warp < WARPS; warp++) sum += parts[32 * warp + threadIdx.x];
    if (row < INPUTS) store_value(args.mixing, i, sum);
    else args.bias[k] = sum;
}

INLINE void finish_weight(const ExpansionArgs &args, uint32_t i) {
    uint32_t c = i / INPUTS, k = i % INPUTS;
    float y_x = 0;
#pragma unroll 32
    for (uint32_t j = 0; j < INPUTS; j++) y_x += weight(args, c, j) * args.x_x[j * INPUTS + k];
    float gradient = args.a[c] * args.g_x[i] + (args.b[c] * y_x + args.offsets[c] * args.x_sums[k]);
    store_value(args.scaled_weights, i, args.a[c] * weight(args, c, k));
    args.gradient[i] = gradient;
}

extern "C" __global__ void __launch_bounds__(THREADS) expansion_weights(const ExpansionArgs args) {
    grid_dependency_wait();
    for (int32_t image = blockIdx.x * THREADS + threadIdx.x; image < args.images; image += gridDim.x * THREADS)
        store_vector(args.counted, image, narrow({{image < args.step->samples ? 1.0F : 0.0F}}));
    uint32_t i = (blockIdx.x - MIXING_BLOCKS) * THREADS + threadIdx.x;
    if (blockIdx.x < MIXING_BLOCKS) mix(args);
    else if (i < OUTPUTS * INPUTS) finish_weight(args, i);
}
#endif
