/* Threads that read a worker's next batches while it trains on this one. No device is involved here. */
#pragma once

#include "cu/jpeg/jpeg.h"
#include "data/loader.h"

enum { PREFETCH_BATCHES = 4 };

typedef enum {
    ROW_ON_DEVICE, /* in a GPU's cache: nothing is read */
    ROW_PIXELS,    /* fitted, in one of the batch's slots */
    ROW_JPEG,      /* still a file, with a job for the GPU */
} RowKind;

typedef struct {
    RowKind kind;
    int32_t index;      /* in the split */
    int32_t place;      /* of its slot, or of its job */
    CachedImage cached; /* where it was found, if it was; the extent is set either way */

    /* For the loader: room that it has claimed in the cache. Pixels for the host are copied there from `host_from` when
     * the batch is dropped. */
    uint8_t *device_room, *host_room;
    const uint8_t *host_from;
} BatchRow;

/* A batch's pinned memory fills from both ends, so that its pixels and its files each travel in one copy:
 *
 *     | slot 0 | slot 1 |         free         | file 2 | file 1 | file 0 |
 */
typedef struct {
    int number; /* among the PREFETCH_BATCHES */
    BatchRow *rows;
    int32_t count;
    uint8_t *memory;
    int32_t slot_count;
    JpegJob *jobs; /* whose files are in `memory` */
    int32_t job_count;

    bool failed;
    Error error;
} Batch;

typedef struct {
    const Split *split;
    bool shuffle;
    BatchOrder order;
    int32_t rows;
    int workers; /* that share the process's cores */

    uint8_t *memory; /* PREFETCH_BATCHES times batch_bytes, which has room for `rows` slots */
    size_t batch_bytes;
    size_t most_job_bytes; /* of file and work memory; 0 if the GPU decodes nothing */
    bool share_decoding;   /* threads with time to spare decode what the GPU could */
} PrefetchSpec;

typedef struct Prefetcher Prefetcher;

Prefetcher *prefetch_start(const PrefetchSpec *spec);
void prefetch_stop(Prefetcher *prefetcher);

/* Before the first batch. */
void prefetch_use_cache(Prefetcher *prefetcher, ImageCache *cache, int worker);

/* The batch at the front of the queue, if it is not that of `state`. It may be unfinished. */
Batch *prefetch_stale(Prefetcher *prefetcher, const StepState *state);

/* Gives the front batch's memory back to the threads. */
void prefetch_drop(Prefetcher *prefetcher);

/* Once nothing is stale: fills the queue from `state` on, and waits for its batch. */
Batch *prefetch_take(Prefetcher *prefetcher, const StepState *state);

/* The batch that is expected `steps` later, if it is ready. */
Batch *prefetch_peek(Prefetcher *prefetcher, int steps);

/* Of the time that the threads have worked, the share that went to reading files. */
double prefetch_reading_share(Prefetcher *prefetcher);
