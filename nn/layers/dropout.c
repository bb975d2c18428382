#include "cu/dropout.h"
#include "nn/layers/layer.h"

static void launch(LaunchList *list, const Binding *binding, const Op *op) {
    int32_t layer = (int32_t)(op->layer - binding->graph->model->layers);
    DropoutArgs args = {bound(binding, op->reads[0]), op->layer->probability, layer, binding->step,
                        bound_epilogue(binding, op)};
    dropout_launch(list, &args);
}

static const OpType drop = {"dropout", .launch = launch}, gradient = {"dropout dx", .launch = launch};

static TensorId forward(Graph *graph, Node *node) {
    if (!graph->spec.training || node->layer->probability == 0) return node->x;
    return graph_make(graph, (Op){.type = &drop, .reads = {node->x}}, graph_shape(graph, node->x));
}

static void backward(Graph *graph, const Node *node) {
    graph_make_gradient(graph, node->x, (Op){.type = &gradient, .reads = {node->dy}});
}

const LayerType dropout_layer = {.name = "dropout", .optional_keys = "p", .forward = forward, .backward = backward};
