/* A plan is a graph with every decision made: which operations run, on which stream and after which waits, and where
 * each tensor lies. Making one is a pure function, and needs no device. */
#pragma once

#include "nn/graph/distribute.h"

/* A graph segment: operations that are enqueued together. On the compute stream they are one CUDA graph. */
typedef struct {
    Span ops;
    StreamKind stream;
    int awaits;            /* the segment of the other stream that must be done first, or -1. If that one comes later in
                            * the plan, it is the previous step's */
    bool signals;          /* something waits for it */
    bool last_micro_batch; /* it runs only once the gradients of the whole batch have accumulated */
} Segment;

typedef struct Plan {
    Graph graph;
    Segment *segments;
    int segment_count;
    size_t pool_bytes, lasting_bytes;
} Plan;

/* Borrows the table. */
Plan plan_make(const ParameterTable *parameters, const GraphSpec *spec);
void plan_free(Plan *plan);

/* Kernels count the values of a tensor in 31 bits. This is the most rows that keeps every tensor within them. */
int32_t plan_most_rows(const Model *model);
bool plan_check_rows(const Model *model, int32_t rows, Error *error);

/* Adds the launches of every operation. `steps` has a StepState for each stream, and `op_launches` is told which
 * launches are whose. */
void plan_lower(const Plan *plan, Binding binding, const StepState *const *steps, LaunchList *list, Span *op_launches);

/* The passes, in the order of plan_make(). */

/* differentiate.c: the layers' operations, which end in the logits; the loss; and the backward pass. */
TensorId add_forward_pass(Graph *graph);
TensorId add_layers(Graph *graph, TensorId input);           /* its part after the input */
TensorId add_layers_on_views(Graph *graph, TensorId images); /* views.c: that part under `tta` */
void add_loss(Graph *graph, TensorId logits);
void keep_features(Graph *graph, TensorId features); /* in place of the loss, under `last_layer` */
void add_backward_pass(Graph *graph);

/* fuse.c: before the backward pass is added, after it, and after the update is. */
void reorder_forward_pass(Graph *graph);
void fuse_maps(Graph *graph);
void fuse_updates(Graph *graph);

/* unstored.c: makes cheap results again in the backward pass, in place of keeping them. */
void recompute_results(Graph *graph);

/* distribute.c: the collectives and the update. */
void add_exchange_and_update(Graph *graph);

/* optimizer.c: makes the layers read the moving average in place of the weights. Comes before them. */
void read_average(Graph *graph);

/* schedule.c */
void cut_segments(Plan *plan);

/* place.c: gives offsets to the tensors in the pool and in lasting memory, and returns the size of each. */
size_t place_pool(Graph *graph);
size_t place_lasting(Graph *graph);
