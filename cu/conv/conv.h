/* Convolution and its two gradients. Activations are NHWC. Weights are [y.c][window.h][window.w][channels of
 * one group of x, in whole vectors]. cu/depthwise/ has the kernels for groups of one channel. */
#pragma once

#include "cu/prologue.h"

typedef struct {
    Shape x, y; /* the layer's input and output */
    Window window;
    int32_t x_channels, y_channels; /* those in use. The rest of x.c and y.c are zero, so a kernel may skip them */
    int32_t groups; /* each equal part of x_channels makes its own part of y_channels; 1 for an ordinary layer */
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

/* The two passes that read x, for a 1x1 convolution whose x comes through a prologue. */
typedef struct {
    ConvArgs pass;
    Prologue prologue;
} PointwiseArgs;

typedef struct {
    ConvWeightsArgs pass;
    Prologue prologue;
} PointwiseWeightsArgs;

/* What their kernels get of that: the usual argument of a Hopper kernel, and then the prologue. */
typedef struct {
    Epilogue epilogue;
    Prologue prologue;
} PointwiseKernelArgs;

typedef struct {
    float *partials;
    Prologue prologue;
} PointwiseWeightsKernelArgs;

/* Whether each pixel of y is made from the same pixel of x alone. */
SHARED_INLINE bool conv_is_pointwise(const Conv *conv) {
    Window window = conv->window;
    return window_taps(window) == 1 && window.stride_h == 1 && window.stride_w == 1 && conv->x.h == conv->y.h &&
           conv->x.w == conv->y.w;
}

/* The stored channels of one tap of a filter. */
SHARED_INLINE int32_t conv_tap_values(const Conv *conv) {
    return (conv->x_channels / conv->groups + VECTOR - 1) / VECTOR * VECTOR;
}

/* The stored values of one filter. */
SHARED_INLINE int64_t conv_patch_values(const Conv *conv) {
    return (int64_t)window_taps(conv->window) * conv_tap_values(conv);
}

/* The matrix kernels take neighbouring groups together, as a bundle: an ordinary convolution from `x` channels to `y`
 * channels whose weights are zero off the diagonal (grouped.c). The last bundle may be short. A convolution without
 * groups is one bundle. */
typedef struct {
    int32_t x, y;
} Bundle;

SHARED_INLINE int32_t common_divisor(int32_t a, int32_t b) {
    while (b) {
        int32_t rest = a % b;
        a = b, b = rest;
    }
    return a;
}

/* For the kernels that turn weights into bundles, [y.c][taps][bundle.x], and a gradient of bundles back. */
typedef struct {
    const void *from;
    void *to;
} BundleArgs;

#ifndef __CUDACC_RTC__
#include "cu/launch.h"

void conv_forward_launch(LaunchList *list, const ConvArgs *args);
void conv_data_gradient_launch(LaunchList *list, const ConvArgs *args);
void conv_weight_gradient_launch(LaunchList *list, const ConvWeightsArgs *args);

/* Whether it is pointwise, and faster with a prologue on Hopper than after a pass that stores x. */
bool conv_gains_from_prologue(const Conv *conv);
void pointwise_forward_launch(LaunchList *list, const PointwiseArgs *args);
void pointwise_weight_gradient_launch(LaunchList *list, const PointwiseWeightsArgs *args);

/* Of any one of the three passes, without the channels that only fill vectors. */
double conv_flops(const Conv *conv);

/* Grouped convolutions. The planners below expect weights in bundles, and make gradients in bundles. */

Bundle conv_bundle(const Conv *conv);
static inline bool conv_has_bundles(const Conv *conv) { return conv_bundle(conv).y < conv->y.c; }
size_t conv_bundled_values(const Conv *conv);
void conv_bundle_launch(LaunchList *list, const Conv *conv, Precision precision, BundleArgs weights);
void conv_unbundle_launch(LaunchList *list, const Conv *conv, BundleArgs gradient);

void grouped_forward_reference(const ConvArgs *args);
void grouped_data_gradient_reference(const ConvArgs *args);
void grouped_weight_gradient_reference(const ConvWeightsArgs *args);

/* The references of convolution and its gradients. */

void conv_forward_reference(const void *args);         /* ConvArgs */
void conv_data_gradient_reference(const void *args);   /* ConvArgs */
void conv_weight_gradient_reference(const void *args); /* ConvWeightsArgs */

/* Planners for any convolution as a tiled matrix product, on the portable or the mma tier. They never decline. */

bool conv_forward_tiled(LaunchList *list, const ConvArgs *args);
bool conv_data_gradient_tiled(LaunchList *list, const ConvArgs *args);
bool conv_weight_gradient_tiled(LaunchList *list, const ConvWeightsArgs *args);

/* Adds a convolution's sizes as constants. */
void conv_define(Launch *launch, const Conv *conv);

/* Planners of the halo kernels. Each adds its launches only if it can take the shape in fewer clocks than its rival. */

/* `reverse` asks for the data gradient. */
bool halo_launch_if_faster(LaunchList *list, const ConvArgs *args, bool reverse, double rival_clocks);
bool halo_weights_launch_if_faster(LaunchList *list, const ConvWeightsArgs *args, double rival_clocks);

/* The Hopper tier's planners. Each adds all the launches of its operation, or nothing and returns false. */

bool conv_forward_hopper(LaunchList *list, const ConvArgs *args);
bool conv_data_gradient_hopper(LaunchList *list, const ConvArgs *args);
bool conv_weight_gradient_hopper(LaunchList *list, const ConvWeightsArgs *args);

/* Planners for a convolution of at most four input channels on the mma tier. They decline any other. */

bool conv_forward_stem(LaunchList *list, const ConvArgs *args);
bool conv_weight_gradient_stem(LaunchList *list, const ConvWeightsArgs *args);

#endif
