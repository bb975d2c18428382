/* Feeds one worker from one split. Row r of its batch is the sample at first_sample + first_position + r of the
 * epoch's order, which depends only on the seed and the epoch.
 *
 *     loader = loader_create(&spec);
 *     loader_lay_out(loader, &arena);             once to measure, and again after arena_commit()
 *     loader_launch(loader, &list, ...);          the launches may go into a graph
 *     loader_start(loader, stream);
 *     loader_use_cache(loader, cache, worker);    optional
 *     each step: loader_next(loader, &state, stream), then run the launches on that stream
 *
 * From loader_start() on, calls need the worker's context current. */
#pragma once

#include "cu/launch.h"
#include "data/cache.h"
#include "runtime/arena.h"
#include "runtime/driver.h"

/* How one batch follows another, so that the next ones can be read ahead. All zero stands for a plain pass over the
 * whole split. */
typedef struct {
    int32_t epoch_samples;               /* fewer than the split's if a last batch is dropped */
    int32_t global_batch, micro_batches; /* of a step, and the equal parts that it comes in */
} BatchOrder;

typedef struct {
    const Split *split; /* borrowed; any number of loaders may share it */
    InputLayout layout;
    Normalization normalization;
    bool shuffle;
    BatchOrder order;
    int augment;   /* 0 for a test split, else what the data set was opened with */
    Mixing mixing; /* only for training */
    int workers;   /* in this process: they share its cores when streaming. 0 counts as 1 */
} LoaderSpec;

typedef struct Loader Loader;

/* Touches no device. */
Loader *loader_create(const LoaderSpec *spec);

/* Call before the arena is released. */
void loader_free(Loader *loader);

void loader_lay_out(Loader *loader, Arena *arena);

/* Plans the filling of `images` and of `labels`, [rows], for the step in `step`. All three are device memory. */
void loader_launch(const Loader *loader, LaunchList *list, const StepState *step, void *images, int32_t *labels);

/* For the loss: what those launches write beside the labels, on the device. NULL without mixup and cutmix. */
const MixedLabel *loader_mixed_labels(const Loader *loader);

/* Uploads a split that is kept in memory, and returns when that is done; or starts the threads that stream it. */
void loader_start(Loader *loader, CUstream stream);

/* For a streamed split, before its first step. Stop every loader that uses a cache before freeing that. */
void loader_use_cache(Loader *loader, ImageCache *cache, int worker);
void loader_stop(Loader *loader);

/* Does nothing unless the split is streamed. Then it waits until the batch of `state` is decoded, and orders `stream`
 * after its upload. Any state may follow any other, though only consecutive ones are decoded ahead. An image that does
 * not decode is named on stderr and ends the process with STATUS_BAD_INPUT. */
void loader_next(Loader *loader, const StepState *state, CUstream stream);

/* For how long in all the device has waited for its batches, and at most how much of that was for the disk and for
 * decoders. The rest was for uploads. */
typedef struct {
    double seconds, reading_seconds, decoding_seconds;
} InputWaits;

InputWaits loader_waits(const Loader *loader);

static inline double loader_waited_seconds(const Loader *loader) { return loader_waits(loader).seconds; }
static inline double loader_read_wait_seconds(const Loader *loader) { return loader_waits(loader).reading_seconds; }
static inline double loader_decode_wait_seconds(const Loader *loader) { return loader_waits(loader).decoding_seconds; }

/* What the GPU has decoded so far, and how long that took it once the files were uploaded. */
typedef struct {
    int64_t images;
    double seconds;
} DeviceDecoding;

DeviceDecoding loader_device_decoding(const Loader *loader);
