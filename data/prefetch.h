/* Threads that decode a worker's next batches while it trains on this one. No device is involved here. */
#pragma once

#include "data/dataset.h"

enum { PREFETCH_BATCHES = 4 };

/* A batch is one block of memory, so that one copy moves it: labels, extents, then slots. */
typedef struct {
    int32_t *labels;
    Extent *extents;
    uint8_t *slots;
} BatchParts;

size_t batch_bytes(const Split *split, int32_t rows);
BatchParts batch_parts(void *block, int32_t rows);

typedef struct Prefetcher Prefetcher;

/* Borrows the split, and `memory`, which has room for PREFETCH_BATCHES blocks of `rows` rows. Takes its share of
 * the process's cores, as one of `workers`. */
Prefetcher *prefetch_start(const Split *split, bool shuffle, int32_t rows, void *memory, int workers);
void prefetch_stop(Prefetcher *prefetcher);

/* Waits for the block that holds the shard of `state`. It stays as it is until the next call. NULL on failure. */
const void *prefetch_take(Prefetcher *prefetcher, const StepState *state, Error *error);
