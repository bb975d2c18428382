// A thread keeps to one vector of channels, and a block takes ROWS pixels at once, DEPTH times over in each round.
// A pixel's sums are added by shuffles within PARTS teams of TEAM lanes, and then across the teams in shared memory.
// Like the kernels of cu/epilogue/stream.cuh, blocks go through the tensor from its end to its start.
#include "cu/epilogue/epilogue.cuh"
#include "cu/layernorm.h"

constexpr uint32_t LANES = TEAM * PARTS, THREADS = LANES * ROWS, VECTORS = (CHANNELS + VECTOR - 1) / VECTOR;
constexpr float SHARE = 1.0F / CHANNELS;

INLINE bool has_vector() { return LANES == VECTORS || threadIdx.x % LANES < VECTORS; }
INLINE uint32_t own_vector() { return min(threadIdx.x % LANES, VECTORS - 1); }
INLINE bool in_use(int i) { return LANES * VECTOR == CHANNELS || threadIdx.x % LANES * VECTOR + i < CHANNELS; }

// Threads past the last pixel repeat it, because a branch would keep the loads apart.
INLINE Vector read(const void *tensor, uint32_t pixel) {
    return zero_unless(has_vector(), load_vector(tensor, min(pixel, PIXELS - 1U) * VECTORS + own_vector()));
}

// Turns each thread's terms into their means over its pixel. Each of a round's two CALLs has shared memory of its
// own, which the other's barrier protects from the next round.
template <uint32_t COUNT, uint32_t CALL> INLINE void average(float (&terms)[COUNT]) {
#pragma unroll
    for (uint32_t distance = TEAM / 2; distance; distance /= 2)
#pragma unroll
        for (float &term : terms) term += __shfl_xor_sync(~0U, term, distance);
    if (PARTS > 1) {
        __shared__ float teams[ROWS * PARTS][COUNT];
#pragma unroll
        for (uint32_t i = 0; i < COUNT; i++)
            if (threadIdx.x % TEAM == 0) teams[threadIdx.x / TEAM][i] = terms[i];
        __syncthreads();
#pragma unroll
        for (uint32_t i = 0; i < COUNT * PARTS; i++)
            terms[i % COUNT] =
                teams[threadIdx.x / LANES * PARTS + i / COUNT][i % COUNT] + (i < COUNT ? 0 : terms[i % COUNT]);
    }
#pragma unroll
    for (float &term : terms) term *= SHARE;
}

// What a thread holds of one round's pixels.
struct Round {
    uint32_t first;
    Vector x[DEPTH];
    Output::Operands operands[DEPTH];
    float means[DEPTH];

    METHOD uint32_t pixel(uint32_t i) const { return first + i * ROWS; }
    METHOD bool stores(uint32_t i) const { return pixel(i) < PIXELS && has_vector(); }

    METHOD Round(const NormArgs &args, const Output &output, int round)
        : first(round * DEPTH * ROWS + threadIdx.x / LANES) {
#pragma unroll
        for (uint32_t i = 0; i < DEPTH; i++) {
            x[i] = read(args.x, pixel(i));
            operands[i] = output.fetch(min(pixel(i), PIXELS - 1U));
        }
    }

    METHOD void find_means() {
#pragma unroll
        for (uint32_t i = 0; i < DEPTH; i++) {
            Floats values = widen(x[i]);
            means[i] = 0;
#pragma unroll
            for (int c = 0; c < VECTOR; c++) means[i] += values[c];
        }
        average<DEPTH, 0>(means);
    }

    // The variance is summed from these, which loses no digits where the mean is large.
    METHOD Floats centred(uint32_t i) const {
        Floats values = widen(x[i]);
#pragma unroll
        for (int c = 0; c < VECTOR; c++) values[c] = in_use(c) ? values[c] - means[i] : 0;
        return values;
    }
};

INLINE float dot(const Floats &a, const Floats &b) {
    float sum = 0;
#pragma unroll
    for (int c = 0; c < VECTOR; c++) sum += a[c] * b[c];
    return sum;
}

template <typename Work> INLINE void for_each_round(Output &output, Work work) {
#pragma unroll 1
    for (int round = (PIXELS - 1) / (DEPTH * ROWS) - blockIdx.x; round >= 0; round -= gridDim.x) work(round);
    if (WITH_SUMS) output.store_block_sums<LANES, THREADS>(blockIdx.x, has_vector());
}

#ifdef ENTRY_layernorm_forward

extern "C" __global__ void __launch_bounds__(THREADS) layernorm_forward(const NormArgs args) {
    grid_dependency_wait();
    Floats scale = load_floats(args.scale, own_vector()), shift = load_floats(args.shift, own_vector());
    Output output(args.epilogue, own_vector());
    for_each_round(output, [&](int number) {
        Round round(args, output, number);
        round.find_means();
        float variances[DEPTH];
#pragma unroll
        for (uint32_t i = 0; i < DEPTH; i++) variances[i] = dot(round.centred(i), round.centred(i));
        average<DEPTH, 1>(variances);
#pragma unroll
        for (uint32_t i = 0; i < DEPTH; i++) {
            Floats y = round.centred(i);
            float inverse = rsqrtf(variances[i] + args.epsilon);
#pragma unroll
            for (int c = 0; c < VECTOR; c++) y[c] = y[c] * inverse * scale[c] + shift[c];
            if (round.stores(i)) output.finish(round.pixel(i), output.round(y), round.operands[i]);
        }
    });
}

#endif

#ifdef ENTRY_layernorm_backward

// Adds the block's ROWS sums for each channel, and stores them as its row of `rows`.
INLINE void store_row(float *rows, Floats sums) {
    if (ROWS > 1) { // the widest blocks have one row, and no room for this beside the epilogue's sums
        __shared__ Floats all[THREADS];
        all[threadIdx.x] = sums;
        __syncthreads();
        for (uint32_t other = threadIdx.x + LANES; threadIdx.x < LANES && other < THREADS; other += LANES)
#pragma unroll
            for (int c = 0; c < VECTOR; c++) sums[c] += all[other][c];
        __syncthreads();
    }
    if (threadIdx.x < VECTORS) store_floats(rows, blockIdx.x * VECTORS + threadIdx.x, sums);
}

// With g = dy * scale and the normalised x called z, dx = (g - mean(g) - z * mean(g * z)) / deviation.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) layernorm_backward(const NormArgs args) {
    grid_dependency_wait();
    Floats scale = load_floats(args.scale, own_vector()), scale_gradient = {}, shift_gradient = {};
    Output output(args.epilogue, own_vector());
    for_each_round(output, [&](int number) {
        Round round(args, output, number);
        Vector dy[DEPTH];
#pragma unroll
        for (uint32_t i = 0; i < DEPTH; i++)
            dy[i] = zero_unless(round.pixel(i) < PIXELS, read(args.dy, round.pixel(i)));
        round.find_means();
        float means[3 * DEPTH]; // of the centred x squared, of g, and of their product
#pragma unroll
        for (uint32_t i = 0; i < DEPTH; i++) {
            Floats centred = round.centred(i), g = widen(dy[i]);
            means[3 * i + 1] = dot(g, scale);
#pragma unroll
            for (int c = 0; c < VECTOR; c++) g[c] *= scale[c];
            means[3 * i] = dot(centred, centred), means[3 * i + 2] = dot(g, centred);
        }
        average<3 * DEPTH, 1>(means);
#pragma unroll
        for (uint32_t i = 0; i < DEPTH; i++) {
            Floats centred = round.centred(i), gradient = widen(dy[i]), dx;
            float inverse = rsqrtf(means[3 * i] + args.epsilon), along = means[3 * i + 2] * inverse;
#pragma unroll
            for (int c = 0; c < VECTOR; c++) {
                float z = centred[c] * inverse;
                dx[c] = in_use(c) ? (gradient[c] * scale[c] - means[3 * i + 1] - z * along) * inverse : 0;
                scale_gradient[c] += gradient[c] * z, shift_gradient[c] += gradient[c];
            }
            if (round.stores(i)) output.finish(round.pixel(i), output.round(dx), round.operands[i]);
        }
    });
    if (args.scale_gradient)
        store_row(args.scale_gradient, scale_gradient), store_row(args.shift_gradient, shift_gradient);
}

#endif
