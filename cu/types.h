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

/* A filter or pooling window of h x w taps, which lie `dilation` pixels apart. The padding is that above and to the
 * left of the image. How far windows hang over the other two edges follows from the size of the output. */
typedef struct {
    int32_t h, w, stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w;
} Window;

/* Initialises a window that moves alike along both axes and is not dilated. */
#define WINDOW_OF(h, w, stride, pad)                                                                                   \
    { h, w, stride, stride, pad, pad, 1, 1 }

/* All that changes from step to step. It lives on the device, so that one recorded graph serves every step. */
typedef struct {
    uint64_t seed;
    int64_t step;           /* counted from 0 over the whole run */
    int64_t first_sample;   /* where the global batch starts in this epoch's order */
    int32_t epoch;          /* which order that is */
    int32_t first_position; /* where this worker's shard starts in the global batch */
    int32_t samples;        /* in the shard. Images from here to the batch size are filler and count for nothing */
    int32_t global_samples; /* in the global batch, over which the loss is the mean */
    int32_t micro_batch;    /* counted from 0 within the step, where gradients accumulate */
    float learning_rate;
    float bias_correction[2]; /* AdamW's 1 - beta1^t and 1 - beta2^t */
    float mean_class_weight;  /* of the global batch's labels; 0 without class weights */
} StepState;

SHARED_INLINE int64_t shape_pixels(Shape shape) { return (int64_t)shape.n * shape.h * shape.w; }
SHARED_INLINE int64_t shape_values(Shape shape) { return shape_pixels(shape) * shape.c; }
SHARED_INLINE int64_t values_per_image(Shape shape) { return (int64_t)shape.h * shape.w * shape.c; }
SHARED_INLINE int32_t precision_bytes(Precision precision) { return precision == PRECISION_BF16 ? 2 : 4; }

SHARED_INLINE int32_t window_taps(Window window) { return window.h * window.w; }
SHARED_INLINE bool window_is_dilated(Window window) { return window.dilation_h > 1 || window.dilation_w > 1; }

/* The pixels from the first tap to the last. */
SHARED_INLINE int32_t window_span_h(Window window) { return (window.h - 1) * window.dilation_h + 1; }
SHARED_INLINE int32_t window_span_w(Window window) { return (window.w - 1) * window.dilation_w + 1; }

/* How many windows fit along one side, or 0. With `ceil_mode` the last may hang over the padding, provided that it
 * starts inside the image. */
SHARED_INLINE int32_t window_stops(int32_t side, int32_t span, int32_t stride, int32_t pad, bool ceil_mode) {
    int32_t room = side + 2 * pad - span + (ceil_mode ? stride - 1 : 0);
    if (room < 0) return 0;
    return room / stride + (ceil_mode && room / stride * stride >= side + pad ? 0 : 1);
}

SHARED_INLINE Shape window_output_shape(Shape x, Window window, int32_t channels, bool ceil_mode) {
    Shape y = {x.n, window_stops(x.h, window_span_h(window), window.stride_h, window.pad_h, ceil_mode),
               window_stops(x.w, window_span_w(window), window.stride_w, window.pad_w, ceil_mode), channels};
    return y;
}
