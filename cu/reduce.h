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

#ifndef __CUDACC_RTC__
#include "cu/launch.h"

/* Each is always a single launch. program_run_with() may give it other arrays and any other `count`, for which the
 * grid is then merely not the best. */
void reduce_launch(LaunchList *list, const ReduceArgs *args);
void sum_all_launch(LaunchList *list, const SumAllArgs *args);
#endif
