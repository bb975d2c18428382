/* What a convolution and the BatchNorm after it know of each other. */
#pragma once

#include "cu/conv/conv.h"
#include "nn/layers/layer.h"

/* Their attribute is a Conv. */
extern const OpType conv_op, conv_dx_op, conv_dw_op;

extern const OpType batchnorm_op;

enum { IMAGES, FILTERS }; /* the inputs of the convolution and of its data gradient */
enum { X, DY };           /* those of the weight gradient */

/* A 1x1 convolution to many more channels, whose gradients take in that of the BatchNorm after it (cu/expansion.h). */
typedef struct {
    const Layer *layer;
    const Conv *conv;
    TensorId x, weight, g_x;
} Expansion;

/* Whether y comes from one, is read only by a BatchNorm and its sums, and is large enough for that to pay. */
bool expansion_find(const Graph *graph, TensorId y, Expansion *expansion);

/* Writes each channel's sum of g * y, where g is the gradient of BatchNorm's result. */
void expansion_add_products(Graph *graph, Expansion *expansion, TensorId g, TensorId products);

/* The convolution's two gradients, where that of y would be a * g + b * y + offsets. */
void expansion_add_gradients(Graph *graph, const Expansion *expansion, TensorId g, TensorId a, TensorId b,
                             TensorId offsets);
