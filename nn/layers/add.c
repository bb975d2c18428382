/* A residual connection. Its gradient is no operation at all: both inputs get dy itself. */
#include "nn/layers/layer.h"

static bool resolve(Model *model, Layer *layer, Error *error) {
    const Layer *with = &model->layers[layer->with];
    ImageShape a = layer->input, b = with->shape;
    if (a.c == b.c && a.h == b.h && a.w == b.w) return true;
    return fail(error, "cannot add %dx%dx%d to the %dx%dx%d of '%s'", a.c, a.h, a.w, b.c, b.h, b.w, with->name);
}

static TensorId forward(Graph *graph, Node *node) { return graph_add(graph, node->x, node->other); }

static void backward(Graph *graph, const Node *node) {
    graph_add_gradient(graph, node->x, node->dy);
    graph_add_gradient(graph, node->other, node->dy);
}

const LayerType add_layer = {
    .name = "add", .required_keys = "with", .resolve = resolve, .forward = forward, .backward = backward};
