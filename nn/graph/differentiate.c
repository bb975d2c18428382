/* Reverse-mode automatic differentiation, done once, on tensor ids: let the layers add their operations, take the loss,
 * and walk the operations back. By the time an operation's turn comes, all that read its result have added their part
 * to that result's gradient. Nothing is added for a tensor that no trained parameter went into, which is all that
 * freezing a layer takes. */
#include "base/heap.h"
#include "nn/graph/plan.h"
#include "nn/layers/layer.h"

TensorId add_layers(Graph *graph, TensorId input) {
    const Model *model = graph->model;
    TensorId *results = NEW(TensorId, (size_t)model->layer_count);
    int last = graph->spec.last_layer ? graph->spec.last_layer : model->layer_count - 1;
    results[graph->spec.first_layer] = input;
    for (int i = graph->spec.first_layer + 1; i <= last; i++) {
        const Layer *layer = graph->layer = &model->layers[i];
        TensorId inputs[MAX_LAYER_INPUTS] = {0};
        for (int j = 0; j < layer->input_count; j++) inputs[j] = results[layer->inputs[j]];
        results[i] = layer->type->build(graph, layer, inputs);
    }
    TensorId logits = results[last];
    free(results);
    return logits;
}

TensorId add_forward_pass(Graph *graph) {
    graph->layer = &graph->model->layers[graph->spec.first_layer];
    TensorId input = input_layer.build(graph, graph->layer, NULL);
    return graph->spec.tta && !graph->spec.training ? add_layers_on_views(graph, input) : add_layers(graph, input);
}

enum { LOGITS, LABELS };          /* the inputs of loss_op */
enum { D_LOGITS, PROBABILITIES }; /* its outputs */

static void lower_loss(LaunchList *list, const Binding *binding, const Op *op) {
    const Graph *graph = binding->graph;
    LossArgs args = {.logits = bound(binding, op->inputs[LOGITS]),
                     .labels = bound(binding, op->inputs[LABELS]),
                     .rows = graph->spec.rows,
                     .pitch = graph_shape(graph, op->inputs[LOGITS]).c,
                     .classes = graph->model->outputs,
                     .precision = graph->spec.precision,
                     .label_smoothing = graph->spec.label_smoothing,
                     .step = binding->step,
                     .mixed = binding->loader ? loader_mixed_labels(binding->loader) : NULL,
                     .class_weights = binding->class_weights,
                     .label_sets = binding->label_sets,
                     .gradient = bound(binding, op->outputs[D_LOGITS]),
                     .probabilities = bound(binding, op->outputs[PROBABILITIES]),
                     .tally = binding->tally};
    loss_launch(list, &args);
}

static const OpType loss_op = {"loss", .inputs = {[LOGITS] = "logits", [LABELS] = "labels"},
                               .outputs = {[D_LOGITS] = "gradient", [PROBABILITIES] = "probabilities"},
                               .lower = lower_loss};

/* The loss's kernel makes its own gradient, with which the backward pass starts. */
void add_loss(Graph *graph, TensorId logits) {
    TensorId gradient = graph->spec.training ? graph_activation(graph, graph_image(graph, logits)) : 0;
    if (graph->spec.probabilities)
        graph->probabilities = graph_array(graph, DTYPE_F32, (int64_t)graph->spec.rows * graph->model->outputs);
    graph_append(graph, (Op){.type = &loss_op,
                             .inputs = {[LOGITS] = logits, [LABELS] = graph->labels},
                             .outputs = {[D_LOGITS] = gradient, [PROBABILITIES] = graph->probabilities}});
    graph->tensors[logits].gradient = gradient;
}

static void lower_nothing(LaunchList *list, const Binding *binding, const Op *op) {
    (void)list, (void)binding, (void)op;
}

/* A reader, so that the result is stored and stays for the host to fetch. */
void keep_features(Graph *graph, TensorId features) {
    static const OpType keep_op = {"keep", .inputs = {"features"}, .lower = lower_nothing, .no_epilogue = true};
    graph->features = features;
    graph_append(graph, (Op){.type = &keep_op, .inputs = {features}});
}

void add_backward_pass(Graph *graph) {
    graph->phase = PHASE_BACKWARD;
    for (int i = graph->op_count - 1; i >= 0; i--) {
        Op op = graph->ops[i]; /* a copy, because the array moves as it grows */
        graph->layer = op.layer;
        if (!op.type->passes_linear_terms) graph_settle_linear_term(graph, op.result);
        TensorId dy = graph_take_gradient(graph, op.result);
        if (!dy) continue;
        TensorId d_bias = graph_parameter_gradient(graph, op.epilogue.bias);
        if (d_bias) graph_sum_channels(graph, dy, d_bias, 0, 0);
        op.type->gradient(graph, &op, dy);
        graph->ops[i] = op;
    }
}
