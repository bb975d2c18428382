/* A plan is a pass over a model with every decision made: which operations run, where each tensor lies, and where the
 * exchange is called. Making one is a pure function, and needs no device. */
#pragma once

#include "nn/plan/graph.h"

/* Operations that run as one CUDA graph. Buckets are awaited before it and submitted after it. */
typedef struct {
    Span ops;
    Span awaited, submitted; /* buckets; those awaited are numbered through Plan.await_order */
} Stretch;

typedef struct Plan {
    Graph graph;
    Stretch *stretches;
    int stretch_count;
    int *await_order; /* the buckets, as the forward pass comes to need them */
    size_t pool_bytes, factors_bytes;
} Plan;

/* Borrows the model and the storage. */
Plan plan_make(const Model *model, const Storage *storage, const GraphSpec *spec);
void plan_free(Plan *plan);

/* Kernels count the values of a tensor in 31 bits. This is the most rows that keeps within them. */
int32_t plan_most_rows(const Model *model);
bool plan_check_rows(const Model *model, int32_t rows, Error *error);

/* Adds the launches of every operation. `op_launches` is told which are whose. */
void plan_launch(const Plan *plan, Binding binding, LaunchList *list, Span *op_launches);
