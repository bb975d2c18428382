/* Multi-head self-attention, y = softmax(scale * q k') v for each image and head, and its gradient.
 *
 * An image's tokens are its pixels. A token of `qkv` holds all its queries, then its keys, then its values, each head
 * after head, as one linear layer with three times the outputs makes them:
 *
 *     qkv [images][tokens][3][heads][head_size]          y [images][tokens][heads][head_size]
 *
 * No pass stores the tokens x tokens scores. flash.cuh has the method. */
#pragma once

#include "cu/epilogue/epilogue.h"

enum { MAX_HEAD_SIZE = 128 };

typedef struct {
    int32_t images, tokens, heads;
    int32_t head_size; /* a multiple of VECTOR, up to MAX_HEAD_SIZE */
    float scale;       /* above 0 */
} Attention;

/* The epilogue takes y. */
typedef struct {
    const void *qkv;
    float *log_sums; /* [images][heads][tokens], log2 of each softmax's denominator. NULL if no gradient follows */
    Attention attention;
    Epilogue epilogue;
} AttentionArgs;

/* The epilogue takes the gradient of qkv. */
typedef struct {
    const void *qkv, *y, *dy;
    const float *log_sums;
    float *deltas; /* scratch, which the planner provides: y . dy, laid out as log_sums */
    Attention attention;
    Epilogue epilogue;
} AttentionGradientArgs;

#define LOG2_E 1.44269504F

#ifndef __CUDACC_RTC__
#include "cu/launch.h"

void attention_forward_launch(LaunchList *list, const AttentionArgs *args);
void attention_backward_launch(LaunchList *list, const AttentionGradientArgs *args);

/* Of the forward pass's two products. The gradient needs five. */
double attention_flops(Attention attention);

void attention_forward_reference(const void *args);
void attention_backward_reference(const void *args);
#endif
