/* Depthwise convolution: each channel has a filter of its own. Weights are [window.h][window.w][c], and x and y have
 * the same channels. Its prologues have neither gates nor a pitch. */
#pragma once

#include "cu/epilogue/epilogue.h"
#include "cu/prologue.h"

/* The epilogue takes y. */
typedef struct {
    const void *x, *weights;
    Shape x_shape;
    Window window;
    Prologue prologue;
    Epilogue epilogue;
} DepthwiseArgs;

/* Both gradients, which read dy together. The epilogue takes dx, and has its shape even where there is no dx. */
typedef struct {
    const void *dy;
    const void *weights; /* NULL: no dx */
    const void *x;       /* NULL: no gradient of the weights */
    float *gradient;     /* in the weights' order */
    Shape y_shape;
    Window window;
    Prologue dy_prologue, x_prologue;
    Epilogue epilogue;
} DepthwiseGradientArgs;

#ifndef __CUDACC_RTC__
#include "cu/launch.h"

/* Whether a convolution is depthwise, with a window whose taps fit a thread's registers. cu/conv/ takes any other, as a
 * grouped convolution. */
bool depthwise_takes(Window window, int32_t inputs, int32_t outputs, int32_t groups);

void depthwise_forward_launch(LaunchList *list, const DepthwiseArgs *args);
void depthwise_backward_launch(LaunchList *list, const DepthwiseGradientArgs *args);

/* The CPU references, which take the same arguments. */
void depthwise_forward_reference(const void *args);
void depthwise_backward_reference(const void *args);
#endif
