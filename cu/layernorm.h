/* LayerNorm over the channels of each pixel or token, and its gradient. Each direction is one pass over memory. The
 * gradient works the mean and the variance out again from x, which it must read anyway, so nothing else is kept. */
#pragma once

#include "cu/epilogue/epilogue.h"

enum { MAX_LAYERNORM_CHANNELS = 8192 };

/* The tensor's shape is the epilogue's, and every other array is [c]. Forward, the epilogue takes y; backward, dx. */
typedef struct {
    const void *x;
    const void *dy;                         /* only backward */
    const float *scale;                     /* 0 in the channels that are not in use, like the shift */
    const float *shift;                     /* only forward */
    float *scale_gradient, *shift_gradient; /* only backward; both may be NULL */
    int32_t channels;                       /* in use. The rest count for nothing and stay zero */
    float epsilon;
    Epilogue epilogue;
} NormArgs;

#ifndef __CUDACC_RTC__
#include "cu/launch.h"

/* Backward if there is a dy. */
void layernorm_launch(LaunchList *list, const NormArgs *args);
void layernorm_reference(const void *args);
#endif
