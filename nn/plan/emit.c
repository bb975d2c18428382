/* Backpropagation, done once, on tensor ids: walk the layers forward, take the loss, and walk them back. By the time
 * a layer's turn comes, all that read its output have added their part to its gradient. */
#include "base/heap.h"
#include "cu/loss.h"
#include "nn/plan/passes.h"

static void launch_loss(LaunchList *list, const Binding *binding, const Op *op) {
    const Graph *graph = binding->graph;
    LossArgs args = {.logits = bound(binding, op->reads[0]),
                     .labels = bound(binding, op->reads[1]),
                     .rows = graph->spec.rows,
                     .pitch = graph_shape(graph, op->reads[0]).c,
                     .classes = graph->model->outputs,
                     .precision = graph->spec.precision,
                     .label_smoothing = graph->spec.label_smoothing,
                     .step = binding->step,
                     .class_weights = binding->class_weights,
                     .label_sets = binding->label_sets,
                     .gradient = bound(binding, op->writes[0]),
                     .probabilities = bound(binding, op->writes[1]),
                     .tally = binding->tally};
    loss_launch(list, &args);
}

const OpType loss_op = {"loss", .launch = launch_loss};

static void emit_loss(Graph *graph, TensorId logits) {
    TensorId gradient = graph->spec.training ? graph_tensor(graph, graph_shape(graph, logits)) : 0;
    if (graph->spec.probabilities)
        graph->probabilities =
            graph_bytes(graph, (size_t)graph->spec.rows * (size_t)graph->model->outputs * sizeof(float));
    graph_run(graph,
              (Op){.type = &loss_op, .reads = {logits, graph->labels}, .writes = {gradient, graph->probabilities}});
    graph->tensors[logits].gradient = gradient;
}

static void emit_forward(Graph *graph, Node *nodes, Node *node) {
    graph->layer = node->layer;
    if (node->from >= 0) node->x = nodes[node->from].y;
    if (node->with >= 0) node->other = nodes[node->with].y;
    node->y = node->layer->type->forward(graph, node);
}

static void emit_backward(Graph *graph, Node *node) {
    graph->layer = node->layer;
    node->dy = graph->tensors[node->y].gradient;
    if (node->dy && node->y != node->x) node->layer->type->backward(graph, node);
}

void emit_operations(Graph *graph) {
    int count = graph->model->layer_count;
    Node *nodes = NEW(Node, (size_t)count);
    for (int i = 0; i < count; i++) {
        const Layer *layer = &graph->model->layers[i];
        nodes[i] = (Node){.layer = layer, .from = layer->from, .with = layer->with};
    }
    if (!graph->spec.no_fusion) fuse_reorder(nodes, count);

    for (int i = 0; i < count; i++) emit_forward(graph, nodes, &nodes[i]);
    emit_loss(graph, nodes[count - 1].y);
    for (int i = count - 1; graph->spec.training && i > 0; i--) emit_backward(graph, &nodes[i]);
    free(nodes);
}
