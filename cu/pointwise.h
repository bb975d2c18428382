/* The functions that act on one value at a time. An entry of the table is a whole layer: model files know it by its
 * name, it fuses into any kernel on any tier, and the CPU reference computes it from the same two formulas. */
#pragma once

#include "cu/types.h"

#ifndef __CUDACC_RTC__
#include <math.h>
#endif

/* ENTRY(name, its value at x, its derivative at x). At a corner the derivative is the one that PyTorch takes. */
#define POINTWISE_FUNCTIONS(ENTRY)                                                                                     \
    ENTRY(sigmoid, logistic(x), (1 - logistic(x)) * logistic(x))                                                       \
    ENTRY(silu, (x * quick_logistic(x)), (1 + x * (1 - quick_logistic(x))) * quick_logistic(x))                        \
    ENTRY(gelu, (x * normal_cdf(x)), normal_cdf(x) + x * normal_density(x))                                            \
    ENTRY(relu6, clamped(x, 0, 6), (x > 0 && x < 6) ? 1.0F : 0.0F)                                                     \
    ENTRY(hardsigmoid, clamped(x + 3, 0, 6) * (1.0F / 6), (x > -3 && x < 3) ? 1.0F / 6 : 0.0F)                         \
    ENTRY(hardswish, clamped(x + 3, 0, 6) * (1.0F / 6) * x, x <= -3 ? 0.0F : x < 3 ? x * (1.0F / 3) + 0.5F : 1.0F)

/* NaN stays NaN in both. Ampere has instructions for that. */
SHARED_INLINE float at_least(float x, float least) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(least));
    return x;
#else
    return x <= least ? least : x;
#endif
}

SHARED_INLINE float clamped(float x, float least, float most) { return -at_least(-at_least(x, least), -most); }

SHARED_INLINE float quick_exp(float x) {
#ifdef __CUDA_ARCH__
    return __expf(x);
#else
    return expf(x);
#endif
}

SHARED_INLINE float logistic(float x) {
#ifdef __CUDA_ARCH__
    return __fdividef(1, 1 + quick_exp(-x));
#else
    return 1 / (1 + quick_exp(-x));
#endif
}

/* In a third of the instructions, where the result is rounded to bf16 anyway. Its error is small beside 1, though not
 * beside a result near 0. */
SHARED_INLINE float quick_logistic(float x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 750 && BF16
    float half = 0.5F * x;
    asm("tanh.approx.f32 %0, %0;" : "+f"(half));
    return 0.5F + 0.5F * half;
#else
    return logistic(x);
#endif
}

SHARED_INLINE float normal_density(float x) { return 0.39894228F * quick_exp(-0.5F * x * x); }

/* erff() takes longer than the matrix product that made x. Where the result is rounded to bf16 anyway, the card's tanh
 * of a polynomial serves instead. The polynomial is fitted to within 5e-5, and would turn round beyond |x| = 6. */
SHARED_INLINE float normal_cdf(float x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 750 && BF16
    float square = fminf(x * x, 36), turned = x * (0.79755197F + square * (0.037001464F - square * 3.583008e-4F));
    asm("tanh.approx.f32 %0, %0;" : "+f"(turned));
    return 0.5F + 0.5F * turned;
#else
    return 0.5F + 0.5F * erff(x * 0.70710678F);
#endif
}

#define FUNCTION_NUMBER(name, value, slope) FUNCTION_##name,
typedef enum {
    POINTWISE_FUNCTIONS(FUNCTION_NUMBER) FUNCTION_COUNT,
    /* These two are no layers of the table. A prologue applies them, and its gradient undoes them. */
    FUNCTION_IDENTITY,
    FUNCTION_RELU
} Function;

/* In a kernel `function` is a constant, so only its own formula is left. */
#define FUNCTION_VALUE(name, value, slope)                                                                             \
    if (function == FUNCTION_##name) return value;
SHARED_INLINE float function_value(Function function, float x) {
    POINTWISE_FUNCTIONS(FUNCTION_VALUE)
    return function == FUNCTION_RELU ? at_least(x, 0) : x;
}

#define FUNCTION_SLOPE(name, value, slope)                                                                             \
    if (function == FUNCTION_##name) return slope;
SHARED_INLINE float function_slope(Function function, float x) {
    POINTWISE_FUNCTIONS(FUNCTION_SLOPE)
    return function == FUNCTION_RELU && x <= 0 ? 0.0F : 1.0F;
}
