/* Batch normalisation, as PyTorch does it. The sums over the batch come from the epilogue of an earlier kernel, so
 * each direction is one pass. The tensor's shape is the epilogue's. Every other array is [c]. */
#pragma once

#include "cu/collective.h"
#include "cu/epilogue/epilogue.h"

#ifndef __CUDACC_RTC__
#include <math.h>
#endif

/* Normalises by the statistics of the first step->samples images and moves the running ones towards them (an empty
 * shard leaves them alone). Filler images become zeros, lest they grow from layer to layer. */
typedef struct {
    const void *x;
    const float *scale, *shift;
    const float *sums, *squares;
    float *running_mean, *running_variance;
    float *affine; /* or NULL. The factors and the shifts that it applied, for an Instruction that applies them again */
    int32_t joint_rows; /* not 0: the sums are this worker's share of those over so many rows of all workers */
    const StepState *step;
    Epilogue epilogue;
    float epsilon, momentum;
} BatchNormArgs;

/* The factors and the shifts that normalise by the running statistics, for OPCODE_AFFINE. */
typedef struct {
    const float *scale, *shift, *running_mean, *running_variance;
    float *affine;
    int32_t channels;
    float epsilon;
} BatchNormFoldArgs;

/* The epilogue takes dx, which is zero for filler images. The shift's gradient is dy_sums itself. */
typedef struct {
    const void *x, *dy;
    const float *scale;
    const float *sums, *squares;        /* of x, as in the forward pass */
    const float *dy_sums, *dy_products; /* of dy, and of dy * x */
    float *scale_gradient;
    const StepState *step;
    Epilogue epilogue;
    float epsilon;
} BatchNormGradientArgs;

/* In place of the pass that makes dx, only its Coefficients, for a prologue. x and dy are not read. */
typedef struct {
    BatchNormGradientArgs norm;
    float *x_factors, *offsets, *dy_factors;
    const float *earlier_x_factors, *earlier_offsets; /* or NULL. They are added to the first two */
} BatchNormCoefficientArgs;

/* Once a channel's sums are known, both directions of batch normalisation are linear in each value. These functions
 * find the coefficients, for the reference and the kernels alike. */

/* Forward, y = x * x_factor + offset. Backward, dx = x * x_factor + offset + dy * dy_factor. */
typedef struct {
    float x_factor, offset, dy_factor;
} Coefficients;

typedef struct {
    float mean, variance, epsilon; /* the last is added to the variance before its root is taken */
} Moments;

/* How many values of each channel were summed. */
SHARED_INLINE float batchnorm_count(Shape shape, const StepState *step) {
    shape.n = step->samples;
    return (float)shape_pixels(shape);
}

/* How many the statistics stand for, which makes their variance unbiased. */
SHARED_INLINE float batchnorm_tracked_count(Shape shape, const StepState *step, int32_t joint_rows) {
    shape.n = joint_rows && step->samples ? joint_samples(step, joint_rows) : step->samples;
    return (float)shape_pixels(shape);
}

SHARED_INLINE float batchnorm_share(float count) { return count > 0 ? 1 / count : 0; }

SHARED_INLINE Moments batchnorm_moments(float sum, float squares, float count, float epsilon) {
    float mean = sum * batchnorm_share(count), variance = squares * batchnorm_share(count) - mean * mean;
    Moments moments = {mean, variance < 0 ? 0 : variance, epsilon};
    return moments;
}

SHARED_INLINE float batchnorm_inverse_deviation(Moments moments) {
#ifdef __CUDACC_RTC__
    return rsqrtf(moments.variance + moments.epsilon);
#else
    return 1 / sqrtf(moments.variance + moments.epsilon);
#endif
}

SHARED_INLINE Coefficients batchnorm_forward_coefficients(Moments moments, float scale, float shift) {
    float factor = scale * batchnorm_inverse_deviation(moments);
    Coefficients coefficients = {factor, shift - moments.mean * factor, 0};
    return coefficients;
}

SHARED_INLINE void batchnorm_fold_channel(const BatchNormFoldArgs *fold, int32_t c) {
    Moments running = {fold->running_mean[c], fold->running_variance[c], fold->epsilon};
    Coefficients coefficients = batchnorm_forward_coefficients(running, fold->scale[c], fold->shift[c]);
    fold->affine[c] = coefficients.x_factor;
    fold->affine[fold->channels + c] = coefficients.offset;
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
SHARED_INLINE Moments batchnorm_track(Moments running, Moments batch, float count, float momentum) {
    if (count == 0) return running;
    float unbiased = count > 1 ? batch.variance * count / (count - 1) : batch.variance;
    running.mean += momentum * (batch.mean - running.mean);
    running.variance += momentum * (unbiased - running.variance);
    return running;
}

/* All that the forward pass does for one channel, apart from the values themselves. */
SHARED_INLINE Coefficients batchnorm_forward_channel(const BatchNormArgs *norm, int32_t c) {
    float count = batchnorm_count(norm->epilogue.shape, norm->step);
    Moments running = {norm->running_mean[c], norm->running_variance[c], norm->epsilon};
    Moments moments = batchnorm_moments(norm->sums[c], norm->squares[c], count, norm->epsilon);
    Coefficients coefficients = batchnorm_forward_coefficients(moments, norm->scale[c], norm->shift[c]);
    running = batchnorm_track(
        running, moments, batchnorm_tracked_count(norm->epilogue.shape, norm->step, norm->joint_rows), norm->momentum);
    norm->running_mean[c] = running.mean, norm->running_variance[c] = running.variance;
    if (norm->affine)
        norm->affine[c] = coefficients.x_factor, norm->affine[norm->epilogue.shape.c + c] = coefficients.offset;
    return coefficients;
}

/* The same for the backward pass. */
SHARED_INLINE Coefficients batchnorm_backward_channel(const BatchNormGradientArgs *norm, int32_t c) {
    float count = batchnorm_count(norm->epilogue.shape, norm->step), dy_sum = norm->dy_sums[c],
          dy_product = norm->dy_products[c];
    Moments moments = batchnorm_moments(norm->sums[c], norm->squares[c], count, norm->epsilon);
    Coefficients coefficients = batchnorm_backward_coefficients(moments, norm->scale[c], dy_sum, dy_product, count);
    norm->scale_gradient[c] = batchnorm_scale_gradient(moments, dy_sum, dy_product);
    return coefficients;
}

SHARED_INLINE void batchnorm_store_coefficients(const BatchNormCoefficientArgs *args, int32_t c) {
    float x_factor = args->earlier_x_factors ? args->earlier_x_factors[c] : 0;
    float offset = args->earlier_offsets ? args->earlier_offsets[c] : 0;
    Coefficients own = batchnorm_backward_channel(&args->norm, c);
    args->x_factors[c] = x_factor + own.x_factor, args->offsets[c] = offset + own.offset,
    args->dy_factors[c] = own.dy_factor;
}

#ifndef __CUDACC_RTC__
#include "cu/launch.h"

void batchnorm_forward_launch(LaunchList *list, const BatchNormArgs *args);
void batchnorm_fold_launch(LaunchList *list, const BatchNormFoldArgs *args);
void batchnorm_backward_launch(LaunchList *list, const BatchNormGradientArgs *args);

/* Both directions without their passes, which are left to a prologue. The first writes `affine` and reads no x. */
void batchnorm_affine_launch(LaunchList *list, const BatchNormArgs *args);
void batchnorm_coefficients_launch(LaunchList *list, const BatchNormCoefficientArgs *args);

/* The CPU references, which take the same arguments. */
void batchnorm_forward_reference(const void *args);
void batchnorm_backward_reference(const void *args);
#endif
