/* GroupNorm, which normalises each image over all pixels of each group of channels, and its gradient.
 *
 * Each direction is three kernels: sums for each image and channel, coefficients from each group's sums, and a pass
 * that only multiplies and adds. The gradient takes the sums of x again, so nothing but x is kept. */
#pragma once

#include "cu/layernorm.h"

typedef struct {
    NormArgs norm;
    int32_t groups; /* which divide the channels in use */

    /* Scratch, which the planner provides. */
    float *sums;         /* [n][slices of an image][GROUPNORM_SUMS][c] */
    float *coefficients; /* [n][GROUPNORM_COEFFICIENTS][c] */
} GroupNormArgs;

/* Here x is counted from its channel's value in the image's first pixel, so that a large mean loses no digits. */
enum { SUM_X, SUM_X_X, SUM_DY, SUM_DY_X, GROUPNORM_SUMS };

/* The result is (x - mean) * x_factor + dy * dy_factor + offset. */
enum { GROUP_MEAN, X_FACTOR, DY_FACTOR, OFFSET, GROUPNORM_COEFFICIENTS };

#ifndef __CUDACC_RTC__
#include "cu/launch.h"

/* Backward if there is a dy. */
void groupnorm_launch(LaunchList *list, const GroupNormArgs *args);
void groupnorm_reference(const void *args);
#endif
