/* A 1x1 convolution from few channels to many, y = x W', and the BatchNorm after it, with next to no passes over y.
 * y is linear in x, which is several times smaller, so whatever is summed over y can be had from x and the weights.
 *
 * BatchNorm's statistics are then known before y is made, and the convolution can normalise it on the way out:
 *
 *     sum of y = W (sum of x)         y' x = W (x' x)         sum of y * y = each row's sum of W * (y' x)
 *
 * In the backward pass, let g be the gradient of BatchNorm's result. That of y would be dy = a g + b y + offset, with
 * three numbers for each channel. It is never made, because
 *
 *     dx = g (a W) + x (W' b W) + offset W
 *     dW = a (g' x) + b (y' x) + offset (sum of x)
 *
 * The sum of g * y, which BatchNorm needs for b, is each row's sum of W * (g' x). The products with g and x are
 * ordinary matrix products, and dx is a single one of g and x side by side. The three kernels here do what is left,
 * which has the size of the weights. */
#pragma once

#include "cu/types.h"

enum { MOST_EXPANSION_INPUTS = 256 };

typedef struct {
    const void *weights; /* [outputs][inputs] */
    int32_t outputs, inputs;
    Precision precision;

    /* The first kernel makes the statistics. */
    const float *x_x, *x_sums; /* [inputs][inputs] and [inputs] */
    float *y_x;                /* like the weights */
    float *sums, *squares;     /* [outputs] */

    /* The second makes the sums of g * y. */
    const float *g_x; /* like the weights */
    float *products;  /* [outputs] */

    /* The third makes dW, and the weights for dx. It also reads x_sums, y_x and g_x. */
    const float *a, *b, *offsets;
    float *gradient;
    void *dx_weights; /* [outputs + inputs][inputs]: a W, and below it W' b W */
    float *bias;      /* offset W */
} ExpansionArgs;

#ifndef __CUDACC_RTC__
#include "cu/launch.h"

void expansion_statistics_launch(LaunchList *list, const ExpansionArgs *args);
void expansion_products_launch(LaunchList *list, const ExpansionArgs *args);
void expansion_weights_launch(LaunchList *list, const ExpansionArgs *args);
#endif
