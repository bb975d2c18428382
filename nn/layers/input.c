/* Layer 0 of every model: the loader's kernel, which gathers, augments and normalises the batch. */
#include "nn/layers/layer.h"

enum { LABELS };

static void lower(LaunchList *list, const Binding *binding, const Op *op) {
    if (!binding->loader) return;
    loader_launch(binding->loader, list, binding->step, bound(binding, op->result),
                  bound(binding, op->outputs[LABELS]));
}

static const OpType gather_op = {"gather", .outputs = {[LABELS] = "labels"}, .lower = lower, .no_epilogue = true};

static TensorId build(Graph *graph, const Layer *layer, const TensorId *inputs) {
    (void)inputs;
    ImageShape image = graph->model->dense_input && !graph->spec.first_layer
                           ? (ImageShape){image_values(layer->shape), 1, 1}
                           : layer->shape;
    graph->labels = graph_array(graph, DTYPE_I32, graph->spec.rows);
    return graph_make(graph, (Op){.type = &gather_op, .outputs = {[LABELS] = graph->labels}}, image);
}

const LayerType input_layer = {.name = "input", .build = build};
