/* Convolution and its two gradients. Activations are NHWC. Weights are [y.c][window.h][window.w][x.c]. */
#pragma once

#include "cu/epilogue/args.h"

typedef struct {
    Shape x, y; /* the layer's input and output */
    Window window;
    int32_t x_channels, y_channels; /* those in use. The rest of x.c and y.c are zero, so a kernel may skip them */
} Conv;

/* Forward: `in` is x, and the epilogue takes y. Data gradient: `in` is dy, and the epilogue takes dx. */
typedef struct {
    const void *in, *weights;
    Conv conv;
    Epilogue epilogue;
} ConvArgs;

typedef struct {
    const void *x, *dy;
    float *gradient; /* in the weights' order */
    Conv conv;
    Precision precision;
} ConvWeightsArgs;

/* The stored values under the window, and so in one filter. */
SHARED_INLINE int64_t conv_patch_values(const Conv *conv) {
    return (int64_t)conv->window.h * conv->window.w * conv->x.c;
}
