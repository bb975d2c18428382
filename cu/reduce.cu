// The sums of the collectives, built to run beside the backward pass rather than between its kernels.
//
// A convolution holds its SMs for milliseconds and leaves each one 4,096 registers and next to no shared memory. A
// kernel that needs more waits for the convolution to end, at every step of the ring. So these have one block an SM,
// of 128 threads with 32 registers, and make up for being few by keeping several 16-byte loads in flight.
#include "cu/dependency.cuh"
#include "cu/reduce.h"

// Asking for 16 blocks an SM caps the registers at 32. Only these cards hold so many.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
#define SLIM_KERNEL extern "C" __global__ void __launch_bounds__(THREADS, 16)
#else
#define SLIM_KERNEL extern "C" __global__ void __launch_bounds__(THREADS)
#endif

static __device__ __forceinline__ float plus(float a, float b) { return a + b; }
static __device__ __forceinline__ float4 plus(float4 a, float4 b) {
    return make_float4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w);
}

// BATCH values that lie THREADS apart, all loaded before the first is stored.
template <bool ADD, int BATCH, typename Value>
static __device__ __forceinline__ void move(Value *to, const Value *from) {
    Value values[BATCH];
#pragma unroll
    for (int i = 0; i < BATCH; i++) values[i] = ADD ? plus(to[i * THREADS], from[i * THREADS]) : from[i * THREADS];
#pragma unroll
    for (int i = 0; i < BATCH; i++) to[i * THREADS] = values[i];
}

// Whole tiles first, then what is left of them, then the last few floats.
template <bool ADD, int BATCH> static __device__ __forceinline__ void reduce(const ReduceArgs &args) {
    constexpr uint32_t TILE = BATCH * THREADS;
    float4 *to = (float4 *)args.to;
    const float4 *from = (const float4 *)args.from;
    uint32_t quads = args.count / 4, tiled = quads / TILE * TILE, thread = blockIdx.x * THREADS + threadIdx.x;

#pragma unroll 1
    for (uint32_t i = blockIdx.x * TILE + threadIdx.x; i < tiled; i += gridDim.x * TILE)
        move<ADD, BATCH>(to + i, from + i);
#pragma unroll 1
    for (uint32_t i = tiled + thread; i < quads; i += gridDim.x * THREADS) move<ADD, 1>(to + i, from + i);
    if (thread < args.count % 4) move<ADD, 1>(args.to + 4 * quads + thread, args.from + 4 * quads + thread);
}

SLIM_KERNEL reduce_add(const ReduceArgs args) {
    grid_dependency_wait();
    reduce<true, 2>(args);
}
SLIM_KERNEL reduce_copy(const ReduceArgs args) {
    grid_dependency_wait();
    reduce<false, 4>(args);
}

template <typename Value> static __device__ __forceinline__ void sum_at(const SumAllArgs &args, uint32_t index) {
    Value sum = ((const Value *)args.arrays[0])[index];
#pragma unroll
    for (int i = 1; i < ARRAYS; i++) sum = plus(sum, ((const Value *)args.arrays[i])[index]);
#pragma unroll
    for (int i = 0; i < ARRAYS; i++) ((Value *)args.arrays[i])[index] = sum;
}

SLIM_KERNEL sum_all(const SumAllArgs args) {
    grid_dependency_wait();
    uint32_t quads = args.count / 4, thread = blockIdx.x * THREADS + threadIdx.x;
#pragma unroll 1
    for (uint32_t i = thread; i < quads; i += gridDim.x * THREADS) sum_at<float4>(args, i);
    if (thread < args.count % 4) sum_at<float>(args, 4 * quads + thread);
}
