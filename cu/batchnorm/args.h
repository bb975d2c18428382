/* Batch normalisation, as PyTorch does it. The sums over the batch come from the epilogue of an earlier kernel, so
 * each direction is one pass. The tensor's shape is the epilogue's. Every other array is [c]. */
#pragma once

#include "cu/epilogue/args.h"

#define BATCHNORM_EPSILON 1e-5F
#define BATCHNORM_MOMENTUM 0.1F

/* With `sums`, it normalises by the statistics of the first step->samples images and moves the running ones towards
 * them (an empty shard leaves them alone); filler images become zeros, lest they grow from layer to layer. Without
 * `sums`, it normalises every image by the running statistics. */
typedef struct {
    const void *x;
    const float *scale, *shift;
    const float *sums, *squares;
    float *running_mean, *running_variance;
    void *winners; /* or NULL. With pool_choices in the epilogue: for each pooled value, the x that it was made from */
    const StepState *step;
    Epilogue epilogue;
} BatchNormArgs;

/* The epilogue takes dx, which is zero for filler images. The shift's gradient is dy_sums itself. */
typedef struct {
    const void *x, *dy;
    const float *scale;
    const float *sums, *squares;        /* of x, as in the forward pass */
    const float *dy_sums, *dy_products; /* of dy, and of dy * x */
    const uint16_t *dy_choices; /* or NULL. With these pool_choices, dy is pooled, and is unpooled as it is read */
    float *scale_gradient;
    const StepState *step;
    Epilogue epilogue;
} BatchNormGradientArgs;
