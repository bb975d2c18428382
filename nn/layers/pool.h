/* What the three pooling layers share. */
#pragma once

#include "nn/layers/layer.h"

/* For a layer with the keys kernel, stride and pad. */
bool pool_resolve(Model *model, Layer *layer, Error *error);

/* Over the layer's window, or over the whole image if it has none. They take the maximum if node->kept[POOL_CHOICES]
 * is a tensor, with a byte for each value of y, and otherwise the average. */
enum { POOL_CHOICES };
TensorId pool_forward(Graph *graph, Node *node);
void pool_backward(Graph *graph, const Node *node);
