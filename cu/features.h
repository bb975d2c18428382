/* The input of a model whose first layers are frozen: not images, but what those layers once made of each image.
 * A batch is rows of a table, in the epoch's order, copied as they are. */
#pragma once

#include "cu/input_order.h"

typedef struct {
    const uint64_t *table; /* [samples][row_words] */
    const int32_t *labels;
    int32_t samples, row_words, rows;
    bool shuffle;
    const StepState *step;

    uint64_t *out; /* [rows][row_words]. Filler rows get zeros */
    int32_t *out_labels;
} FeaturesArgs;

/* Copies every `stride`th word of a row, from `first` on. */
SHARED_INLINE void features_copy(const FeaturesArgs *args, int32_t row, int32_t first, int32_t stride) {
    const StepState *step = args->step;
    bool filler = row >= step->samples;
    int32_t sample = (int32_t)step->first_sample + step->first_position + row;
    if (args->shuffle && !filler) sample = order_sample(step->seed, step->epoch, args->samples, sample);
    for (int64_t i = first; i < args->row_words; i += stride)
        args->out[(int64_t)row * args->row_words + i] = filler ? 0 : args->table[(int64_t)sample * args->row_words + i];
    if (first == 0) args->out_labels[row] = filler ? 0 : args->labels[sample];
}

#ifndef __CUDACC_RTC__
#include "cu/launch.h"

void features_launch(LaunchList *list, const FeaturesArgs *args);
#endif
