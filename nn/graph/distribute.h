/* What the rest of the graph needs to know about data parallelism. distribute.c explains the schemes. */
#pragma once

#include "nn/graph/graph.h"

/* If an operation is a collective: which one it is. It works on its first output. Those of the exchange are on the
 * communication stream. Those on the compute stream are in line: the next kernel needs their result. */
bool op_is_collective(const Op *op, Collective *collective);

/* Below this many images on a worker, its own statistics are too noisy to normalise by. */
enum { FEWEST_IMAGES_FOR_STATISTICS = 16 };

/* Whether statistics are taken over all workers' images, as by PyTorch's SyncBatchNorm. */
bool statistics_are_synchronized(const ParameterTable *table);

/* If so, how many rows the workers have together in a micro-batch. Otherwise 0. */
int32_t graph_joint_rows(const Graph *graph);

/* graph_sum_channels() for statistics. Where they are synchronised, each worker gets the sums of all, scaled to its own
 * share of the images. Its means are then the global ones, and the workers' sums still add up to the whole. */
void graph_sum_whole_batch(Graph *graph, TensorId x, TensorId sums, TensorId products, TensorId partner);
