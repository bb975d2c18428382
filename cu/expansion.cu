// These matrices are small, so the time goes into waiting for loads. The loops are unrolled to keep many in flight.
#include "cu/expansion.h"
#include "cu/vector.cuh"

constexpr uint32_t WARPS = THREADS / 32;

INLINE float weight(const ExpansionArgs &args, uint32_t output, uint32_t input) {
    return load_value(args.weights, output * INPUTS + input);
}

INLINE float warp_sum(float value) {
    for (uint32_t distance = 16; distance; distance /= 2) value += __shfl_xor_sync(~0U, value, distance);
    return value;
}

#ifdef ENTRY_expansion_statistics
static_assert(INPUTS <= THREADS && WARPS == VECTOR, "a block takes a vector of outputs");

// First a thread makes a column of y' x for the block's outputs. Then a warp sums one output's row.
extern "C" __global__ void __launch_bounds__(THREADS) expansion_statistics(const ExpansionArgs args) {
    grid_dependency_wait();
    struct alignas(16) Column : Floats {};
    __shared__ Column weights[INPUTS];
    __shared__ float y_x[VECTOR][INPUTS];
    uint32_t first = blockIdx.x * VECTOR, k = threadIdx.x;
#pragma unroll
    for (uint32_t c = 0; c < VECTOR && k < INPUTS; c++) weights[k][c] = weight(args, first + c, k);
    __syncthreads();

    if (k < INPUTS) {
        Floats column = {};
#pragma unroll 64
        for (uint32_t j = 0; j < INPUTS; j++) {
            float x_x = args.x_x[j * INPUTS + k];
#pragma unroll
            for (uint32_t c = 0; c < VECTOR; c++) column[c] += weights[j][c] * x_x;
        }
#pragma unroll
        for (uint32_t c = 0; c < VECTOR; c++) args.y_x[(first + c) * INPUTS + k] = y_x[c][k] = column[c];
    }
    __syncthreads();

    uint32_t c = threadIdx.x / 32;
    float sum = 0, squares = 0;
    for (k = threadIdx.x % 32; k < INPUTS; k += 32)
        sum += weights[k][c] * args.x_sums[k], squares += weights[k][c] * y_x[c][k];
    sum = warp_sum(sum), squares = warp_sum(squares);
    if (threadIdx.x % 32 == 0) args.sums[first + c] = sum, args.squares[first + c] = squares;
}
#endif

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
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0) args.products[c] = sum;
}
#endif

#ifdef ENTRY_expansion_weights
constexpr uint32_t ROW_VECTORS = INPUTS / VECTOR, MIXING_VECTORS = (INPUTS + 1) * ROW_VECTORS;
constexpr uint32_t MIXING_BLOCKS = (MIXING_VECTORS + 31) / 32;

// A block makes 32 vectors of the mixing matrix, whose extra row is the bias. Its warps share the sum over the outputs.
INLINE void mix(const ExpansionArgs &args) {
    uint32_t index = blockIdx.x * 32 + threadIdx.x % 32, row = index / ROW_VECTORS, vector = index % ROW_VECTORS;
    const float *factors = row < INPUTS ? args.b : args.offsets;
    Floats sums = {};
#pragma unroll 16
    for (uint32_t c = threadIdx.x / 32; c < OUTPUTS; c += WARPS) {
        float left = weight(args, c, min(row, INPUTS - 1U)), factor = factors[c] * (row < INPUTS ? left : 1);
        Floats right = widen(load_vector(args.weights, c * ROW_VECTORS + vector));
#pragma unroll
        for (int i = 0; i < VECTOR; i++) sums[i] += factor * right[i];
    }
    __shared__ float parts[VECTOR][THREADS];
#pragma unroll
    for (int i = 0; i < VECTOR; i++) parts[i][threadIdx.x] = sums[i];
    __syncthreads();
    if (threadIdx.x >= 32 || index >= MIXING_VECTORS) return;
    for (uint32_t warp = 1; warp < WARPS; warp++)
#pragma unroll
        for (int i = 0; i < VECTOR; i++) sums[i] += parts[i][32 * warp + threadIdx.x];
    if (row < INPUTS) store_vector(args.dx_weights, OUTPUTS * ROW_VECTORS + index, narrow(sums));
    else store_floats(args.bias, vector, sums);
}

INLINE void finish_weights(const ExpansionArgs &args, uint32_t index) {
    uint32_t c = index / ROW_VECTORS;
    Floats scaled = widen(load_vector(args.weights, index)), gradient = load_floats(args.g_x, index);
    Floats y_x = load_floats(args.y_x, index), x_sums = load_floats(args.x_sums, index % ROW_VECTORS);
#pragma unroll
    for (int i = 0; i < VECTOR; i++) {
        gradient[i] = args.a[c] * gradient[i] + (args.b[c] * y_x[i] + args.offsets[c] * x_sums[i]);
        scaled[i] *= args.a[c];
    }
    store_vector(args.dx_weights, index, narrow(scaled));
    store_floats(args.gradient, index, gradient);
}

extern "C" __global__ void __launch_bounds__(THREADS) expansion_weights(const ExpansionArgs args) {
    grid_dependency_wait();
    uint32_t i = (blockIdx.x - MIXING_BLOCKS) * THREADS + threadIdx.x;
    if (blockIdx.x < MIXING_BLOCKS) mix(args);
    else if (i < OUTPUTS * ROW_VECTORS) finish_weights(args, i);
}
#endif
