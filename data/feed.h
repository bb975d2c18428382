/* The device's side of a streamed split: it takes the prefetcher's batches, and leaves a table of rows on the GPU that
 * says where each image is. data/loader.h has the order of the calls. */
#pragma once

#include "data/loader.h"

typedef struct Feed Feed;

/* Borrows the spec. */
Feed *feed_create(const LoaderSpec *spec);
void feed_free(Feed *feed);

/* Returns the table, which is at the same address for every step. */
const InputRow *feed_lay_out(Feed *feed, Arena *arena);

void feed_start(Feed *feed);
void feed_use_cache(Feed *feed, ImageCache *cache, int worker);
void feed_stop(Feed *feed); /* may be called again */

void feed_next(Feed *feed, const StepState *state, CUstream stream);
InputWaits feed_waits(const Feed *feed);
DeviceDecoding feed_device_decoding(const Feed *feed);
