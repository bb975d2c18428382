/* What a BatchNorm knows of the convolution before it. */
#pragma once

#include "cu/conv/conv.h"
#include "nn/layers/layer.h"

/* Their attribute is a Conv. */
extern const OpType conv_op, conv_dx_op, conv_dw_op;

enum { IMAGES, FILTERS }; /* the inputs of the convolution and of its data gradient */
enum { X, DY };           /* those of the weight gradient */

/* A 1x1 convolution to many more channels, which does most of the work of the BatchNorm after it (cu/expansion.h). */
typedef struct {
    const Layer *layer;
    const Conv *conv;
    TensorId x, weight, x_sums, y_x, g_x;
} Expansion;

/* Whether y comes from one, is read only by a BatchNorm and its sums, and is large enough. `unstored` says that y would
 * then never be stored. */
bool expansion_pays(const Graph *graph, TensorId y, bool unstored);

/* Replaces the pass that writes these sums over y by operations on x, ahead of the convolution. */
const Expansion *expansion_add_statistics(Graph *graph, TensorId y, TensorId sums, TensorId squares);

/* Writes each channel's sum of g * y, where g is the gradient of BatchNorm's result. */
void expansion_add_products(Graph *graph, Expansion *expansion, TensorId g, TensorId products);

/* The convolution's two gradients, where that of y would be a * g + b * y + offsets. */
void expansion_add_gradients(Graph *graph, const Expansion *expansion, TensorId g, TensorId a, TensorId b,
                             TensorId offsets);
