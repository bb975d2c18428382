/* The steps of plan_make(), in order. */
#pragma once

#include "nn/layers/layer.h"
#include "nn/plan/plan.h"

/* emit.c: asks each layer for its operations, forward and then backward. */
void emit_operations(Graph *graph);

/* fuse.c: before and after that. */
void fuse_reorder(Node *nodes, int count);
void fuse_maps(Graph *graph);

/* place.c: gives offsets to the tensors of HOME_POOL and of HOME_FACTORS, and returns the size of each. */
size_t place_pool(Graph *graph);
size_t place_factors(Graph *graph);

/* stretch.c */
void cut_stretches(Plan *plan);
