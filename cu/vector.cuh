// Eight channels of one pixel: the unit in which every kernel reads and writes activations.
//
// A Vector holds them as they are stored, which the constant BF16 chooses; Floats holds them for arithmetic.
// What needs no arithmetic works on the stored form, two bf16 values to an instruction.
#pragma once

#include "cu/dependency.cuh"
#include "cu/types.h"

#define INLINE static __device__ __forceinline__
#define METHOD __device__ __forceinline__

struct Floats {
    float values[VECTOR];
    METHOD float &operator[](int i) { return values[i]; }
    METHOD float operator[](int i) const { return values[i]; }
};

// Vector number `index` of an fp32 array.
INLINE Floats load_floats(const float *array, uint32_t index) {
    const float4 *from = (const float4 *)array + 2 * (uint64_t)index;
    float4 a = from[0], b = from[1];
    return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
}

INLINE void store_floats(float *array, uint32_t index, const Floats &floats) {
    float4 *to = (float4 *)array + 2 * (uint64_t)index;
    to[0] = make_float4(floats[0], floats[1], floats[2], floats[3]);
    to[1] = make_float4(floats[4], floats[5], floats[6], floats[7]);
}

// Rounds to nearest, ties to even. Cards before Ampere have no instruction for it.
INLINE uint32_t pack_bf16(float low, float high) {
#if __CUDA_ARCH__ >= 800
    uint32_t pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
#else
    auto round = [](float value) {
        uint32_t bits = __float_as_uint(value);
        return value != value ? 0x7fffU : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    };
    return round(low) | round(high) << 16;
#endif
}

// Asks for the memory at `address` to be brought into L2.
INLINE void prefetch(const void *address) {
#ifdef __CUDA_ARCH__
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

INLINE float low_bf16(uint32_t pair) { return __uint_as_float(pair << 16); }
INLINE float high_bf16(uint32_t pair) { return __uint_as_float(pair & 0xffff0000); }
INLINE float rectify(float value) { return value <= 0 ? 0 : value; }

// One value of a tensor.
INLINE float load_value(const void *tensor, uint32_t index) {
#if BF16
    return low_bf16(((const uint16_t *)tensor)[index]);
#else
    return ((const float *)tensor)[index];
#endif
}

#if BF16

struct Vector {
    uint32_t pairs[VECTOR / 2];
};

INLINE Vector load_vector(const void *tensor, uint32_t index) {
    uint4 words = ((const uint4 *)tensor)[index];
    return {{words.x, words.y, words.z, words.w}};
}

INLINE void store_vector(void *tensor, uint32_t index, const Vector &vector) {
    ((uint4 *)tensor)[index] = make_uint4(vector.pairs[0], vector.pairs[1], vector.pairs[2], vector.pairs[3]);
}

INLINE Floats widen(const Vector &vector) {
    Floats floats;
#pragma unroll
    for (int i = 0; i < VECTOR / 2; i++) {
        floats[2 * i] = low_bf16(vector.pairs[i]);
        floats[2 * i + 1] = high_bf16(vector.pairs[i]);
    }
    return floats;
}

INLINE Vector narrow(const Floats &floats) {
    Vector vector;
#pragma unroll
    for (int i = 0; i < VECTOR / 2; i++) vector.pairs[i] = pack_bf16(floats[2 * i], floats[2 * i + 1]);
    return vector;
}

INLINE Vector add(Vector a, const Vector &b) {
#pragma unroll
    for (int i = 0; i < VECTOR / 2; i++) {
        uint32_t &x = a.pairs[i], y = b.pairs[i];
#if __CUDA_ARCH__ >= 800
        asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(x) : "r"(pack_bf16(1, 1)), "r"(y));
#else
        x = pack_bf16(low_bf16(x) + low_bf16(y), high_bf16(x) + high_bf16(y));
#endif
    }
    return a;
}

INLINE Vector zero_unless(bool kept, Vector vector) {
#pragma unroll
    for (uint32_t &pair : vector.pairs) pair = kept ? pair : 0;
    return vector;
}

INLINE Vector times_signs(Vector vector, const Vector &signs) {
#pragma unroll
    for (int i = 0; i < VECTOR / 2; i++) vector.pairs[i] ^= signs.pairs[i] & 0x80008000;
    return vector;
}

INLINE Vector rectify(Vector vector) {
#pragma unroll
    for (uint32_t &pair : vector.pairs) {
#if __CUDA_ARCH__ >= 800
        asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(0));
#else
        pair = pack_bf16(rectify(low_bf16(pair)), rectify(high_bf16(pair)));
#endif
    }
    return vector;
}

// Bit i is set where channel i is not zero. With no sign bits, adding 0x7fff carries into them unless it is.
INLINE uint8_t nonzero_bits(const Vector &rectified) {
    uint32_t bits = 0;
#pragma unroll
    for (int i = 0; i < VECTOR / 2; i++) bits |= ((rectified.pairs[i] + 0x7fff7fff) & 0x80008000) >> (15 - 2 * i);
    return bits | bits >> 15;
}

// Fills each half of a word with that half's top bit.
INLINE uint32_t spread_top_bits(uint32_t pair) {
#ifdef __CUDA_ARCH__
    asm("prmt.b32 %0, %0, 0, 0xbb99;" : "+r"(pair));
    return pair;
#else
    return (pair >> 15 & 0x10001) * 0xffff;
#endif
}

// Zeroes channel i unless bit i * SPACING is set. No other bits may be.
template <int SPACING> INLINE Vector keep(Vector vector, uint32_t bits) {
    uint32_t paired = bits | bits << (16 - SPACING);
#pragma unroll
    for (int i = 0; i < VECTOR / 2; i++) vector.pairs[i] &= spread_top_bits(paired << (15 - 2 * i * SPACING));
    return vector;
}

#else // the same in fp32

typedef Floats Vector;

INLINE Vector load_vector(const void *tensor, uint32_t index) { return load_floats((const float *)tensor, index); }
INLINE void store_vector(void *tensor, uint32_t index, const Vector &v) { store_floats((float *)tensor, index, v); }
INLINE Floats widen(const Vector &vector) { return vector; }
INLINE Vector narrow(const Floats &floats) { return floats; }
INLINE Vector zero_unless(bool kept, const Vector &vector) { return kept ? vector : Vector{}; }

INLINE Vector add(Vector a, const Vector &b) {
#pragma unroll
    for (int i = 0; i < VECTOR; i++) a[i] += b[i];
    return a;
}

INLINE Vector times_signs(Vector vector, const Vector &signs) {
#pragma unroll
    for (int i = 0; i < VECTOR; i++) vector[i] = __float_as_uint(signs[i]) >> 31 ? -vector[i] : vector[i];
    return vector;
}

INLINE Vector rectify(Vector vector) {
#pragma unroll
    for (int i = 0; i < VECTOR; i++) vector[i] = rectify(vector[i]);
    return vector;
}

INLINE uint8_t nonzero_bits(const Vector &rectified) {
    uint32_t bits = 0;
#pragma unroll
    for (int i = 0; i < VECTOR; i++) bits |= (rectified[i] != 0) << i;
    return bits;
}

template <int SPACING> INLINE Vector keep(Vector vector, uint32_t bits) {
#pragma unroll
    for (int i = 0; i < VECTOR; i++) vector[i] = bits >> i * SPACING & 1 ? vector[i] : 0;
    return vector;
}

#endif
