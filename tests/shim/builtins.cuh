// As much of CUDA C++ as the kernels use, in plain C++. Like NVRTC it includes no standard header, which also keeps
// a compilation short. __CUDA_ARCH__ is not defined, so kernels take the branches that have no PTX.
#pragma once

#define __CUDACC_RTC__
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __grid_constant__
#define __shared__ static // blocks run one after another

#include "tests/shim/block.h"

static const World *world;
#define threadIdx (world->thread)
#define blockIdx (world->block)
#define blockDim (world->block_size)
#define gridDim (world->grid_size)

// Aligned as on a card, so that a misaligned access traps here too.
#define VECTOR_TYPES(name, Type)                                                                                       \
    struct alignas(2 * sizeof(Type)) name##2 {                                                                         \
        Type x, y;                                                                                                     \
    };                                                                                                                 \
    struct alignas(4 * sizeof(Type)) name##4 {                                                                         \
        Type x, y, z, w;                                                                                               \
    };                                                                                                                 \
    inline name##2 make_##name##2(Type x, Type y) { return {x, y}; }                                                   \
    inline name##4 make_##name##4(Type x, Type y, Type z, Type w) { return {x, y, z, w}; }
VECTOR_TYPES(float, float)
VECTOR_TYPES(int, int32_t)
VECTOR_TYPES(uint, uint32_t)

extern "C" {
float erff(float), tanhf(float), expf(float), logf(float), log2f(float), sqrtf(float), fabsf(float), floorf(float),
    rintf(float);
float sinf(float), cosf(float), fmaxf(float, float), fminf(float, float);
}
inline float fmaf(float a, float b, float c) { return a * b + c; }
inline float rsqrtf(float value) { return 1 / sqrtf(value); }
template <typename A, typename B> auto min(A a, B b) { return a < b ? a : b; }
template <typename A, typename B> auto max(A a, B b) { return a > b ? a : b; }

inline uint32_t __float_as_uint(float value) { return __builtin_bit_cast(uint32_t, value); }
inline float __uint_as_float(uint32_t bits) { return __builtin_bit_cast(float, bits); }
inline void __trap() { __builtin_trap(); }

template <typename Type> Type atomicAdd(Type *address, Type value) {
    Type before = *address;
    *address += value;
    return before;
}

template <typename Type> Type atomicMin(Type *address, Type value) {
    Type before = *address;
    if (value < before) *address = value;
    return before;
}

inline int __popc(uint32_t bits) {
    int count = 0;
    for (; bits; bits &= bits - 1) count++;
    return count;
}
inline int __ffs(uint32_t bits) { return __builtin_ffs(bits); }

inline uint32_t this_lane() { return threadIdx.x % WARP_LANES; }

template <typename Type> const Offer *offer(uint32_t mask, const Type &value) {
    static_assert(sizeof value <= sizeof(Offer), "a lane offers too much");
    Offer mine = {};
    __builtin_memcpy(&mine, &value, sizeof value);
    return world->exchange(mask, &mine);
}

inline void __syncthreads() { world->barrier(); }
inline void __syncwarp(uint32_t mask = ~0U) { offer(mask, 0); }

template <typename Type> Type __shfl_sync(uint32_t mask, Type value, uint32_t lane) {
    __builtin_memcpy(&value, &offer(mask, value)[lane % WARP_LANES], sizeof value);
    return value;
}

template <typename Type> Type __shfl_xor_sync(uint32_t mask, Type value, uint32_t distance) {
    return __shfl_sync(mask, value, this_lane() ^ distance);
}

// The shim's entry into a compiled kernel.
template <typename Args> void start_thread(void (*kernel)(Args), const World *its_world, const void *args) {
    world = its_world;
    kernel(*(const Args *)args);
}
