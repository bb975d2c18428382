/* One net on each device of a set, and the rows of a global batch that each takes. Call from the main thread. */
#pragma once

#include "nn/inference.h"
#include "nn/net.h"
#include "nn/recipe.h"

typedef struct {
    const DeviceSet *devices;
    Span own; /* the workers of this process. The others have no net here */
    Shard shards[MAX_DEVICES];
    Net *nets[MAX_DEVICES];
    int32_t global_batch, most_rows;
} Replicas;

static inline Net *replicas_first_net(const Replicas *replicas) { return replicas->nets[replicas->own.first]; }

/* Has no nets yet. With `shares` NULL, every device takes `batch` rows. */
Replicas replicas_plan(const DeviceSet *devices, int32_t batch, const int32_t *shares);

/* Tells before anything is allocated whether the nets fit, and if not, what batch would. Here and below, each net
 * gets its shard's rows in place of the spec's. */
bool replicas_check_memory(const Replicas *replicas, const NetSpec *spec, Error *error);

/* Creates the nets, all at once, with the values of `start`, if it has any. Call replicas_free() after a failure too.
 */
bool replicas_build(Replicas *replicas, const NetSpec *spec, Snapshot *start, Error *error);
void replicas_free(Replicas *replicas);

typedef struct {
    const Split *split; /* the nets' validation or test split */
    int workers;        /* the first so many share it */
    int top;            /* predictions to keep of each image. They cost a wait for each batch */
    int classes;        /* if not 0, adds metrics for each class, and the predictions that those need */
} Scoring;

/* Of nets whose graphs end in features: those of each image of their validation or test split, for free(). */
uint8_t *replicas_features(const Replicas *replicas, const Split *split, size_t row_bytes);

/* Runs a pass over its whole split. Every process gets the whole result. */
Evaluation replicas_evaluate(const Replicas *replicas, const Scoring *scoring);
