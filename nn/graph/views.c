/* Test-time augmentation, as the CIFAR-10 speedrun does it: the logits are a weighted mean over six views of each
 * image. The graph simply holds the model six times. */
#include "cu/views.h"

#include "nn/graph/plan.h"
#include "nn/graph/pointwise.h"

typedef struct {
    int32_t shift;
    bool mirror;
    float weight;
} View;

static const View VIEWS[] = {{0, false, 0.25F},  {0, true, 0.25F},   {-1, false, 0.125F},
                             {-1, true, 0.125F}, {1, false, 0.125F}, {1, true, 0.125F}};

static void lower(LaunchList *list, const Binding *binding, const Op *op) {
    const Graph *graph = binding->graph;
    const View *view = op->attributes;
    InputLayout layout = model_input_layout(graph->model, graph->spec.rows, graph->spec.precision);
    view_launch(list, &(ViewArgs){bound(binding, op->inputs[0]), bound(binding, op->result), graph->model->input,
                                  layout, view->shift, view->mirror});
}

static const OpType view_op = {"view", .inputs = {"images"}, .lower = lower, .no_epilogue = true};

TensorId add_layers_on_views(Graph *graph, TensorId images) {
    TensorId mean = 0;
    for (const View *view = VIEWS; view < VIEWS + COUNT_OF(VIEWS); view++) {
        graph->layer = &graph->model->layers[0];
        Op op = {.type = &view_op, .inputs = {images}, .attributes = view};
        TensorId logits = add_layers(graph, view == VIEWS ? images : graph_make(graph, op, graph_image(graph, images)));
        TensorId share = graph_apply(graph, logits, (OpInstruction){.opcode = OPCODE_SCALE, .constant = view->weight});
        mean = mean ? graph_add(graph, mean, share) : share;
    }
    return mean;
}
