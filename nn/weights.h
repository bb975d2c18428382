/* Between a snapshot and the tensors of a weights file. Optimizer state is stored like the parameter that it belongs
 * to, under its name and a suffix, as in "conv1.weight:velocity". So a file does not depend on the number of workers.
 */
#pragma once

#include "nn/snapshot.h"
#include "nn/weights_file.h"

/* Fills the snapshot's first `parameters` parameters. Every tensor of the file must belong to the model. */
bool weights_load(const WeightsFile *file, Snapshot *snapshot, int parameters, Error *error);

/* The names of a last layer's rows. Foreign weights have none. */
typedef struct {
    char *const *names;
    int count;
} ClassNames;

/* What became of the last layer that has a matrix, when weights were loaded for other classes. */
typedef struct {
    const char *layer; /* NULL if it was loaded as it is */
    int kept_classes;  /* those that the file knows by name, and whose rows were carried over */
} Renewal;

/* Fills a snapshot to train on from `file`, whose classes are `from`, for the classes `to`. Where those differ, or the
 * file has no last layer, that layer is drawn from `seed`. */
bool weights_load_for(const WeightsFile *file, ClassNames from, ClassNames to, uint64_t seed, Snapshot *snapshot,
                      Renewal *renewal, Error *error);

/* A checkpoint holds the weights of the best epoch beside the latest, as "conv1.weight:best". */
bool weights_load_best(const WeightsFile *file, Snapshot *snapshot, Error *error);
void weights_draft_best(Safetensors *draft, const Snapshot *snapshot);

/* Adds the snapshot's arrays to a draft. That starts as {0}, and owns its tensors and its metadata's values. */
void weights_draft(Safetensors *draft, const Snapshot *snapshot, int64_t steps);

/* Also frees the draft. */
bool weights_write(Safetensors *draft, const char *path, Error *error);
