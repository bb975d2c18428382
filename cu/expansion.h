/* The gradients of a 1x1 convolution from few channels to many, y = x W', and of the BatchNorm after it, without a pass
 * that makes the gradient of y. For each channel c of y, that gradient would be
 *
 *     dy = a[c] g + b[c] y + offset[c]              g is the gradient of BatchNorm's result
 *
 * Since y is itself linear in x, all but the first term can be worked out from x, which is several times smaller:
 *
 *     dx = g (a W) + x (W' b W) + offset W
 *     dW = a (g' x) + b W (x' x) + offset (sum of x)
 *
 * The sum of g * y, which BatchNorm needs for b, is that of W * (g' x). So the backward pass never reads y. The
 * products with g and x are ordinary convolutions. The two kernels here do what is left, which has the size of the
 * weights. */
#pragma once

#include "cu/types.h"

typedef struct {
    const void *weights; /* [outputs][inputs] */
    const float *g_x;    /* g' x, likewise */
    int32_t outputs, inputs, images;
    Precision precision;

    float *products; /* [outputs]: all that the first kernel writes. The rest is for the second */

    const float *a, *b, *offsets;
    const float *x_x, *x_sums; /* [inputs][inputs] and [inputs] */
    const StepState *step;
    float *gradient;
    void *scaled_weights; /* a W */
    void *mixing;         /* W' b W */
    float *bias;          /* offset W */
    void *counted; /* an activation of one value for each image: 1, or 0 for filler, which the bias must not reach */
} ExpansionArgs;

#ifndef __CUDACC_RTC__
#include "cu/launch.h"

void expansion_products_launch(LaunchList *list, const ExpansionArgs *args);
void expansion_weights_launch(LaunchList *list, const ExpansionArgs *args);
#endif
