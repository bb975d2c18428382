/* The arithmetic of the collectives. Arrays start on 16-byte bounds and may have any length. */
#pragma once

#include "cu/types.h"

/* to[i] += from[i]. Without `add`, to[i] = from[i] bit for bit, so that it can carry values of any type. */
typedef struct {
    float *to;
    const float *from;
    uint32_t count;
    bool add;
} ReduceArgs;

enum { MAX_SUMMED_ARRAYS = 16 };

/* Replaces each array by the sum of all, added from first to last. They may lie on any mapped device. */
typedef struct {
    float *arrays[MAX_SUMMED_ARRAYS];
    int32_t array_count;
    uint32_t count;
} SumAllArgs;
