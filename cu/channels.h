/* Operations that regroup channels: joining and slicing them, and the sum that undoes a broadcast. */
#pragma once

#include "cu/prologue.h"

/* Channels first to first + count - 1 of a tensor that stores `pitch` for each pixel. */
typedef struct {
    const void *tensor;
    int32_t pitch, first, count;
} ChannelRange;

enum { MAX_RANGES = 8 };

/* The epilogue takes the ranges one after another, and then zeros. Several whole tensors make a concatenation, and a
 * part of one makes its gradient. */
typedef struct {
    ChannelRange ranges[MAX_RANGES]; /* up to the first with a count of 0 */
    Epilogue epilogue;
} JoinArgs;

/* Sums a, or a * b, over each image's pixels or over each pixel's channels. The epilogue's shape is `shape` with one
 * pixel, or with one channel. */
typedef struct {
    const void *a, *b;
    Prologue prologues[2]; /* of those two; only across pixels */
    Shape shape;
    int32_t across; /* ACROSS_PIXELS or ACROSS_CHANNELS */
    float scale;    /* of the sums across pixels */
    Epilogue epilogue;
} CollapseArgs;

#ifndef __CUDACC_RTC__
void join_launch(LaunchList *list, const JoinArgs *args);
void collapse_launch(LaunchList *list, const CollapseArgs *args);
#endif
