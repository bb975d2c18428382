/* Between a snapshot and the tensors of a weights file. Optimizer state is stored like the parameter that it belongs
 * to, under its name and a suffix, as in "conv1.weight:velocity". So a file does not depend on the number of workers.
 */
#pragma once

#include "nn/snapshot.h"
#include "nn/weights_file.h"

/* Fills the snapshot's first `parameters` parameters. Every tensor of the file must belong to the model. */
bool weights_load(const WeightsFile *file, Snapshot *snapshot, int parameters, Error *error);

/* How many parameters the file is good for: all, unless it was trained on another number of classes or has no
 * head. Then those before the last layer that has a matrix. */
int weights_reusable(const WeightsFile *file, const Model *model);

/* Adds the snapshot's arrays to a draft. That starts as {0}, and owns its tensors and its metadata's values. */
void weights_draft(Safetensors *draft, const Snapshot *snapshot, int64_t steps);

/* Also frees the draft. */
bool weights_write(Safetensors *draft, const char *path, Error *error);
