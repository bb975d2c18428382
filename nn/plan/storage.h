/* Where the parameters lie, and which of them travel together.
 *
 * The trained ones share one flat order, in the arrays of weights, gradients and optimizer state alike:
 *
 *     | last layers' weights | ... | first layers' | biases and BatchNorm | a wide linear layer | another |
 *     '------------------ buckets that have gradients -------------------'------- factored buckets -------'
 *
 * BatchNorm's running statistics have an array of their own. Everything is padded with zeros to whole vectors. */
#pragma once

#include "comm/exchange.h"
#include "nn/model.h"

/* Value [row][channel][pixel] of a parameter is at first + row * row_pitch + pixel * channel_pitch + channel. */
typedef struct {
    int64_t first;
    int32_t rows, row_pitch, channel_pitch;
    int bucket; /* -1 for a statistic */
} ParameterSlot;

typedef struct {
    ParameterSlot *slots; /* one for each of the model's parameters */
    Bucket *buckets;      /* in the order in which the backward pass completes them */
    int bucket_count;
    int64_t values, gradient_values, statistic_values;
    bool dense_input; /* only linear layers read the input, so its channels need no padding */
    bool local;       /* each worker keeps its gradients to itself */
    bool overlapped;  /* buckets are worth handing over one by one, while the backward pass goes on */
} Storage;

/* `batch` is the most rows that any worker has. */
Storage storage_plan(const Model *model, const ExchangeOptions *exchange, int workers, int32_t batch);
void storage_free(Storage *storage);

static inline int64_t slot_values(const ParameterSlot *slot) { return (int64_t)slot->rows * slot->row_pitch; }
