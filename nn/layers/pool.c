#include "nn/layers/pool.h"

#include "cu/pool.h"

bool pool_resolve(Model *model, Layer *layer, Error *error) {
    (void)model;
    if (!layer->stride) layer->stride = layer->kernel;
    if (2 * layer->pad > layer->kernel)
        return fail(error, "pad=%d is more than half of kernel=%d", layer->pad, layer->kernel);
    return layer_slide_window(layer, error);
}

static PoolArgs args_of(const Binding *binding, const Op *op, TensorId choices) {
    const Layer *layer = op->layer;
    return (PoolArgs){.in = bound(binding, op->reads[0]),
                      .x = graph_stored_shape(binding->graph, layer->input),
                      .y = graph_stored_shape(binding->graph, layer->shape),
                      .window =
                          layer->kernel ? layer_window(layer) : (Window)WINDOW_OF(layer->input.h, layer->input.w, 1, 0),
                      .average = !choices,
                      .choices = bound(binding, choices),
                      .epilogue = bound_epilogue(binding, op)};
}

static void launch_forward(LaunchList *list, const Binding *binding, const Op *op) {
    PoolArgs args = args_of(binding, op, op->writes[0]);
    pool_forward_launch(list, &args);
}

static void launch_backward(LaunchList *list, const Binding *binding, const Op *op) {
    PoolArgs args = args_of(binding, op, op->reads[1]);
    pool_backward_launch(list, &args);
}

static const OpType maximum = {"maxpool", .launch = launch_forward},
                    maximum_gradient = {"maxpool dx", .launch = launch_backward};
static const OpType average = {"avgpool", .launch = launch_forward},
                    average_gradient = {"avgpool dx", .launch = launch_backward};

TensorId pool_forward(Graph *graph, Node *node) {
    TensorId choices = node->kept[POOL_CHOICES];
    Op op = {.type = choices ? &maximum : &average, .reads = {node->x}, .writes = {choices}};
    return graph_make(graph, op, graph_stored_shape(graph, node->layer->shape));
}

void pool_backward(Graph *graph, const Node *node) {
    TensorId choices = node->kept[POOL_CHOICES];
    Op op = {.type = choices ? &maximum_gradient : &average_gradient, .reads = {node->dy, choices}};
    graph_make_gradient(graph, node->x, op);
}
