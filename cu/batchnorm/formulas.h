/* Once a channel's sums are known, both directions of batch normalisation are linear in each value. These functions
 * find the coefficients, for the twin and the kernels alike. */
#pragma once

#include "cu/batchnorm/args.h"

#ifndef __CUDACC_RTC__
#include <math.h>
#endif

/* Forward, y = x * x_factor + offset. Backward, dx = x * x_factor + offset + dy * dy_factor. */
typedef struct {
    float x_factor, offset, dy_factor;
} Coefficients;

typedef struct {
    float mean, variance;
} Moments;

/* How many values of each channel were summed. */
SHARED_INLINE float batchnorm_count(Shape shape, const StepState *step) {
    shape.n = step->samples;
    return (float)shape_pixels(shape);
}

SHARED_INLINE float batchnorm_share(float count) { return count > 0 ? 1 / count : 0; }

SHARED_INLINE Moments batchnorm_moments(float sum, float squares, float count) {
    float mean = sum * batchnorm_share(count), variance = squares * batchnorm_share(count) - mean * mean;
    Moments moments = {mean, variance < 0 ? 0 : variance};
    return moments;
}

SHARED_INLINE float batchnorm_inverse_deviation(Moments moments) {
#ifdef __CUDACC_RTC__
    return rsqrtf(moments.variance + BATCHNORM_EPSILON);
#else
    return 1 / sqrtf(moments.variance + BATCHNORM_EPSILON);
#endif
}

SHARED_INLINE Coefficients batchnorm_forward_coefficients(Moments moments, float scale, float shift) {
    float factor = scale * batchnorm_inverse_deviation(moments);
    Coefficients coefficients = {factor, shift - moments.mean * factor, 0};
    return coefficients;
}

/* The sum of dy times the normalised x. */
SHARED_INLINE float batchnorm_scale_gradient(Moments moments, float dy_sum, float dy_product) {
    return (dy_product - moments.mean * dy_sum) * batchnorm_inverse_deviation(moments);
}

/* dx is dy less its mean and less its part along the normalised x, times the forward factor. */
SHARED_INLINE Coefficients batchnorm_backward_coefficients(Moments moments, float scale, float dy_sum, float dy_product,
                                                           float count) {
    float inverse = batchnorm_inverse_deviation(moments), factor = scale * inverse, share = batchnorm_share(count);
    float x_factor = -factor * inverse * share * batchnorm_scale_gradient(moments, dy_sum, dy_product);
    Coefficients coefficients = {x_factor, -factor * share * dy_sum - moments.mean * x_factor, factor};
    return coefficients;
}

/* The running statistics after one more batch. Their variance is the unbiased one. */
SHARED_INLINE Moments batchnorm_track(Moments running, Moments batch, float count) {
    if (count == 0) return running;
    float unbiased = count > 1 ? batch.variance * count / (count - 1) : batch.variance;
    running.mean += BATCHNORM_MOMENTUM * (batch.mean - running.mean);
    running.variance += BATCHNORM_MOMENTUM * (unbiased - running.variance);
    return running;
}
