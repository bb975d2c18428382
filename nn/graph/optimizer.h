/* The operations that turn gradients into new weights. distribute.c decides on which worker and stream they run. */
#pragma once

#include "nn/graph/graph.h"

/* Adds a bucket's gradient to the sum of the step's micro-batches. That sum is the bucket's gradient from then on. */
void add_accumulation(Graph *graph, int bucket);

/* Whether an operation runs only in a step's last micro-batch. */
bool op_awaits_whole_batch(const Graph *graph, const Op *op);

/* Takes the norm of all buckets' gradients, and returns the factor that clips it. */
TensorId add_clipping(Graph *graph);

/* Updates a bucket's values from `first` to `end` - 1, counted from its start. `clip` is that factor, or 0. */
void add_update(Graph *graph, int bucket, int64_t first, int64_t end, TensorId clip);

/* The ports of an update. Its outputs are numbered like the state arrays, with the bf16 copy after them. */
enum { UPDATE_GRADIENT, UPDATE_CLIP, UPDATE_INPUTS };
enum { UPDATE_ROUNDED = ARRAY_COUNT, UPDATE_OUTPUTS };

/* muon.c: adds Muon's operations in place of `update`, which is of one whole matrix. */
void add_muon_update(Graph *graph, Op update, int parameter);

/* The update keeps the moving average of what it trains. This keeps that of BatchNorm's running statistics. */
void add_statistics_average(Graph *graph);
