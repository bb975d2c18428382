/* A convolution is three operations on the same Conv: y from x, dx from dy, and the weights' gradient from both. */
#include "cu/conv/conv.h"

#include "nn/layers/layer.h"

static bool resolve(Model *model, Layer *layer, Error *error) {
    Window window = layer_window(layer);
    if (!layer_slide_window(layer, window, error)) return false;
    layer_add_weight_and_bias(model, layer,
                              (Parameter){.role = PARAMETER_MATRIX,
                                          .rank = 4,
                                          .sizes = {layer->shape.c, layer->input.c, window.h, window.w},
                                          .rows = layer->shape.c,
                                          .channels = layer->input.c,
                                          .pixels = window.h * window.w});
    return true;
}

enum { IMAGES, FILTERS }; /* the inputs of the convolution and of its data gradient */
enum { X, DY };           /* those of the weight gradient */

static ConvArgs args_of(const Binding *binding, const Op *op) {
    return (ConvArgs){.in = bound(binding, op->inputs[IMAGES]),
                      .weights = bound(binding, op->inputs[FILTERS]),
                      .conv = *(const Conv *)op->attributes,
                      .epilogue = bound_epilogue(binding, op)};
}

static void lower_forward(LaunchList *list, const Binding *binding, const Op *op) {
    ConvArgs args = args_of(binding, op);
    conv_forward_launch(list, &args);
}

static void lower_dx(LaunchList *list, const Binding *binding, const Op *op) {
    ConvArgs args = args_of(binding, op);
    conv_data_gradient_launch(list, &args);
}

static void lower_dw(LaunchList *list, const Binding *binding, const Op *op) {
    ConvWeightsArgs args = {.x = bound(binding, op->inputs[X]),
                            .dy = bound(binding, op->inputs[DY]),
                            .gradient = bound(binding, op->outputs[0]),
                            .conv = *(const Conv *)op->attributes,
                            .precision = binding->graph->spec.precision};
    conv_weight_gradient_launch(list, &args);
}

static const OpType dx_op = {"conv dx", .inputs = {[IMAGES] = "dy", [FILTERS] = "weight"}, .lower = lower_dx};
static const OpType dw_op = {"conv dw", .inputs = {[X] = "x", [DY] = "dy"}, .outputs = {"dw"}, .lower = lower_dw};

/* The weights' gradient comes first: it is the last to read x, whose memory can then hold dx. */
static void gradient(Graph *graph, Op *op, TensorId dy) {
    TensorId x = op->inputs[IMAGES], weight = op->inputs[FILTERS], dw = graph_parameter_gradient(graph, weight);
    if (dw)
        graph_append(
            graph, (Op){.type = &dw_op, .inputs = {[X] = x, [DY] = dy}, .outputs = {dw}, .attributes = op->attributes});
    graph_make_gradient(
        graph, x, (Op){.type = &dx_op, .inputs = {[IMAGES] = dy, [FILTERS] = weight}, .attributes = op->attributes});
}

static const OpType conv_op = {"conv", .inputs = {[IMAGES] = "x", [FILTERS] = "weight"}, .lower = lower_forward,
                               .gradient = gradient};

static TensorId build(Graph *graph, const Layer *layer, const TensorId *inputs) {
    Conv conv = {graph_stored_shape(graph, layer->input),
                 graph_stored_shape(graph, layer->shape),
                 layer_window(layer),
                 layer->input.c,
                 layer->shape.c,
                 1};
    Op op = {.type = &conv_op,
             .inputs = {[IMAGES] = inputs[0], [FILTERS] = graph_parameter(graph, WEIGHT)},
             .attributes = graph_keep(graph, &conv, sizeof conv)};
    op.epilogue.bias = layer_bias(graph, layer);
    return graph_make(graph, op, layer->shape);
}

const LayerType conv_layer = {.name = "conv",
                              .attributes = {KEY_OUT, KEY_KERNEL, KEY_STRIDE("1"), KEY_PAD, KEY_BIAS, KEY_INIT},
                              .has_parameters = true,
                              .resolve = resolve,
                              .build = build};

TensorId layer_mix_channels(Graph *graph, const Layer *layer, TensorId x) {
    Conv conv = {graph_shape(graph, x), graph_stored_shape(graph, layer->shape),
                 WINDOW_OF(1, 1, 1, 0), graph_image(graph, x).c,
                 layer->shape.c,        1};
    Op op = {.type = &conv_op,
             .inputs = {[IMAGES] = x, [FILTERS] = graph_parameter(graph, WEIGHT)},
             .attributes = graph_keep(graph, &conv, sizeof conv)};
    op.epilogue.bias = layer_bias(graph, layer);
    return graph_make(graph, op, layer->shape);
}
