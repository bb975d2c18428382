/* Layer 0 of every model: the loader's kernel, which gathers, augments and normalises the batch. */
#include "nn/layers/layer.h"

static void launch(LaunchList *list, const Binding *binding, const Op *op) {
    if (!binding->loader) return;
    loader_launch(binding->loader, list, binding->step, bound(binding, op->writes[0]), bound(binding, op->writes[1]));
}

static const OpType gather = {"gather", .launch = launch};

static TensorId forward(Graph *graph, Node *node) {
    ImageShape image = node->layer->shape;
    if (graph->storage->dense_input) image = (ImageShape){image_values(image), 1, 1};
    TensorId images = graph_tensor(graph, graph_stored_shape(graph, image));
    graph->labels = graph_bytes(graph, (size_t)graph->spec.rows * sizeof(int32_t));
    graph_run(graph, (Op){.type = &gather, .writes = {images, graph->labels}});
    return images;
}

const LayerType input_layer = {.name = "input", .forward = forward};
