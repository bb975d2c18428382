/* The cheap operations, and how gradients are summed.
 *
 * Each of these starts as a map: an operation that is nothing but an epilogue. fuse.c then moves it into the kernel
 * that made its input wherever it can, so a layer never has to think about fusion. */
#pragma once

#include "nn/graph/graph.h"

enum { MAP_INPUT };
extern const OpType map_op;

/* Copies its input, of any type, to its output. */
extern const OpType copy_op;

/* One instruction on x. */
TensorId graph_apply(Graph *graph, TensorId x, OpInstruction instruction);

/* Either side may have one pixel, one channel or both, which are then repeated. One side may be a parameter of one row,
 * or of a row for each pixel, which all images share. */
TensorId graph_add(Graph *graph, TensorId a, TensorId b);
TensorId graph_mul(Graph *graph, TensorId a, TensorId b);

/* The mean of each image's pixels. */
TensorId graph_mean_of_pixels(Graph *graph, TensorId x);

/* The maxima of 2x2 windows, of an image with even sides. */
TensorId graph_pool_2x2(Graph *graph, TensorId x);

/* The same values as an image of other sizes, with as many stored values. Nothing is copied. */
TensorId graph_reshape(Graph *graph, TensorId x, ImageShape image);

/* Writes each channel's sum of x over the batch and, if `products` is given, its sum of x * partner, or of x * x. */
void graph_sum_channels(Graph *graph, TensorId x, TensorId sums, TensorId products, TensorId partner);

/* Adds dx to the gradient of x, unless x needs none. dx may have one pixel or one channel, and then stands for all. */
void graph_add_gradient(Graph *graph, TensorId x, TensorId dx);

/* The same with what `op` makes. If x needs no gradient, the operation is left out. */
void graph_make_gradient(Graph *graph, TensorId x, Op op);

/* A term slopes[c] * x + offsets[c] of a gradient can wait, and takes no pass over the tensor until it is settled. A
 * concatenation hands such terms on to its inputs, so DenseNet adds up those of a whole block before it applies one. */
bool graph_keeps_linear_terms(const Graph *graph, TensorId x);
void graph_add_linear_term(Graph *graph, TensorId x, TensorId slopes, TensorId offsets);
void graph_settle_linear_term(Graph *graph, TensorId x);

/* All that was added to the gradient of x, in the shape of x; 0 if nothing was. */
TensorId graph_take_gradient(Graph *graph, TensorId x);
