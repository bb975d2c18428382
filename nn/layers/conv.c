#include "cu/conv/conv.h"
#include "nn/layers/layer.h"

static bool resolve(Model *model, Layer *layer, Error *error) {
    if (!layer->stride) layer->stride = 1;
    if (!layer_slide_window(layer, error)) return false;
    int64_t sizes[] = {layer->shape.c, layer->input.c, layer->kernel, layer->kernel};
    layer_add_weight_and_bias(model, layer, layer->kernel * layer->kernel, 4, sizes);
    return true;
}

static Conv conv_of(const Graph *graph, const Layer *layer) {
    return (Conv){graph_stored_shape(graph, layer->input),
                  graph_stored_shape(graph, layer->shape),
                  layer_window(layer),
                  layer->input.c,
                  layer->shape.c,
                  1};
}

static ConvArgs args_of(const Binding *binding, const Op *op) {
    return (ConvArgs){bound(binding, op->reads[0]), bound(binding, op->reads[1]), conv_of(binding->graph, op->layer),
                      bound_epilogue(binding, op)};
}

static void launch_forward(LaunchList *list, const Binding *binding, const Op *op) {
    ConvArgs args = args_of(binding, op);
    conv_forward_launch(list, &args);
}

static void launch_data_gradient(LaunchList *list, const Binding *binding, const Op *op) {
    ConvArgs args = args_of(binding, op);
    conv_data_gradient_launch(list, &args);
}

static void launch_weight_gradient(LaunchList *list, const Binding *binding, const Op *op) {
    ConvWeightsArgs args = {bound(binding, op->reads[0]), bound(binding, op->reads[1]), bound(binding, op->writes[0]),
                            conv_of(binding->graph, op->layer), binding->graph->spec.precision};
    conv_weight_gradient_launch(list, &args);
}

static const OpType convolve = {"conv", .launch = launch_forward};
static const OpType data_gradient = {"conv dx", .launch = launch_data_gradient};
static const OpType weight_gradient = {"conv dw", .launch = launch_weight_gradient};

static TensorId forward(Graph *graph, Node *node) { return layer_multiply(graph, node, &convolve); }

/* The weights' gradient comes first: it is the last to read x, whose memory can then hold dx. */
static void backward(Graph *graph, const Node *node) {
    layer_bias_gradient(graph, node);
    TensorId dw = graph_parameter_gradient(graph, WEIGHT);
    graph_run(graph, (Op){.type = &weight_gradient, .reads = {node->x, node->dy}, .writes = {dw}});
    graph_make_gradient(graph, node->x,
                        (Op){.type = &data_gradient, .reads = {node->dy, graph_parameter(graph, WEIGHT)}});
}

const LayerType conv_layer = {.name = "conv",
                              .required_keys = "out|kernel",
                              .optional_keys = "stride|pad|bias|init",
                              .has_parameters = true,
                              .resolve = resolve,
                              .forward = forward,
                              .backward = backward};
