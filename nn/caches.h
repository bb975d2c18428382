/* A cache for each streamed split that a run will pass over more than once. Call from the main thread. */
#pragma once

#include "nn/replicas.h"

typedef struct {
    ImageCache *of[SPLITS]; /* NULL where there is none */
} Caches;

/* They take what memory is free, so they come after all else. A split that is only timed always gets one, since a
 * forecast is of the later epochs. */
Caches caches_create(const Replicas *replicas, bool several_epochs, bool no_peers);

/* Stops the loaders, which may still be reading from peers. So it comes before their mappings are closed. */
void caches_free(Caches *caches, const Replicas *replicas);
