/* The gradient needs only one bit of each value, so the forward pass leaves a mask and nothing else. */
#include "nn/layers/layer.h"

enum { MASK };

static TensorId forward(Graph *graph, Node *node) {
    node->kept[MASK] = graph_bytes(graph, (size_t)shape_values(graph_shape(graph, node->x)) / VECTOR);
    return graph_map(graph, node->x, STAGE_RELU, (Stage){.writes = {node->kept[MASK]}});
}

static void backward(Graph *graph, const Node *node) {
    graph_add_gradient(graph, node->x, graph_map(graph, node->dy, STAGE_GATE, (Stage){.reads = node->kept[MASK]}));
}

const LayerType relu_layer = {.name = "relu", .forward = forward, .backward = backward};
