/* What kernels and the host both speak of. This header and each family's compile as C and as CUDA C++. */
#pragma once

#ifdef __CUDACC_RTC__ /* NVRTC has no standard headers */
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
#define SHARED_INLINE static __device__ __forceinline__
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#define SHARED_INLINE static inline
#endif

/* How activations, their gradients and the weights that multiply them are stored. Sums are always fp32. */
typedef enum { PRECISION_FP32, PRECISION_BF16 } Precision;

/* Channels are stored in whole vectors of eight, so that no kernel has a ragged edge to care for. The extra channels
 * are zero and stay zero, because their weights are zero and get no gradient. */
enum { VECTOR = 8 };

/* A tensor in NHWC order. `c` is the stored count: a multiple of VECTOR. */
typedef struct {
    int32_t n, h, w, c;
} Shape;

/* A filter or pooling window. */
typedef struct {
    int32_t h, w, stride, pad;
} Window;

/* All that changes from step to step. It lives on the device, so that one recorded graph serves every step. */
typedef struct {
    uint64_t seed;
    int64_t step;           /* counted from 0 over the whole run */
    int64_t first_sample;   /* where the global batch starts in this epoch's order */
    int32_t epoch;          /* which order that is */
    int32_t first_position; /* where this worker's shard starts in the global batch */
    int32_t samples;        /* in the shard. Images from here to the batch size are filler and count for nothing */
    int32_t global_samples; /* in the global batch, over which the loss is the mean */
    float learning_rate;
    float bias_correction[2]; /* AdamW's 1 - beta1^t and 1 - beta2^t */
    float mean_class_weight;  /* of the global batch's labels; 0 without class weights */
} StepState;

SHARED_INLINE int64_t shape_pixels(Shape shape) { return (int64_t)shape.n * shape.h * shape.w; }
SHARED_INLINE int64_t shape_values(Shape shape) { return shape_pixels(shape) * shape.c; }
SHARED_INLINE int64_t values_per_image(Shape shape) { return (int64_t)shape.h * shape.w * shape.c; }
SHARED_INLINE int32_t precision_bytes(Precision precision) { return precision == PRECISION_BF16 ? 2 : 4; }
