/* A convolution is three operations on the same Conv: y from x, dx from dy, and the weights' gradient from both. A
 * depthwise one has kernels of its own, and makes both gradients in one operation. */
#include "nn/layers/conv.h"

#include "cu/depthwise.h"

#include <math.h>

static bool is_depthwise(const Layer *layer) {
    return depthwise_takes(layer_window(layer), layer->input.c, layer->shape.c, layer_integer(layer, "groups"));
}

/* A depthwise filter is stored as one row, so that its channels lie side by side. */
static bool check_init(const Layer *layer, Window window, Error *error) {
    enum { MOST_WHITENED = 256 };
    Init init = (Init)layer_integer(layer, "init");
    int64_t patch = (int64_t)layer->input.c * window_taps(window);
    if (init != INIT_IDENTITY && init != INIT_WHITEN) return true;
    if (layer_integer(layer, "groups") > 1) return fail(error, "init=identity and init=whiten need groups=1");
    if (init == INIT_IDENTITY) return true;
    if (layer->inputs[0] || window_is_dilated(window) || patch > MOST_WHITENED)
        return fail(error, "init=whiten needs a filter of at most %d values, without dilation, on the model's input",
                    MOST_WHITENED);
    return layer->shape.c == 2 * patch ||
           fail(error, "init=whiten needs out=%d, twice the values under a filter", (int)(2 * patch));
}

static bool resolve(Model *model, Layer *layer, Error *error) {
    Window window = layer_window(layer);
    int32_t groups = layer_integer(layer, "groups"), inputs = layer->input.c, outputs = layer->shape.c;
    if (inputs % groups || outputs % groups)
        return fail(error, "groups=%d must divide both the %d channels that reach it and out=%d", groups, inputs,
                    outputs);
    if (!check_init(layer, window, error) || !layer_slide_window(layer, window, false, error)) return false;
    int first = model->parameter_count;
    layer_add_weight_and_bias(model, layer,
                              (Parameter){.role = PARAMETER_MATRIX,
                                          .rank = 4,
                                          .sizes = {outputs, inputs / groups, window.h, window.w},
                                          .rows = is_depthwise(layer) ? 1 : outputs,
                                          .channels = is_depthwise(layer) ? inputs : inputs / groups,
                                          .pixels = window_taps(window)});
    if (layer_integer(layer, "init") == INIT_KAIMING) /* an input reaches only the filters of its group */
        model->parameters[first].start.spread *= sqrtf((float)groups);
    return true;
}

static ConvArgs args_of(const Binding *binding, const Op *op) {
    return (ConvArgs){.in = bound(binding, op->inputs[IMAGES]),
                      .weights = bound(binding, op->inputs[FILTERS]),
                      .conv = *(const Conv *)op->attributes,
                      .epilogue = bound_epilogue(binding, op)};
}

static void lower_forward(LaunchList *list, const Binding *binding, const Op *op) {
    ConvArgs args = args_of(binding, op);
    Prologue prologue = bound_prologue(binding, op, IMAGES);
    if (prologue.scales) pointwise_forward_launch(list, &(PointwiseArgs){args, prologue});
    else conv_forward_launch(list, &args);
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
    Prologue prologue = bound_prologue(binding, op, X);
    if (prologue.scales) pointwise_weight_gradient_launch(list, &(PointwiseWeightsArgs){args, prologue});
    else conv_weight_gradient_launch(list, &args);
}

/* x is the first input of both operations that read it. The simulator plans as Hopper does, and so tests those plans.
 */
static bool takes_prologue(const Graph *graph, const Op *op, int port, const OpPrologue *prologue) {
    bool has_kernels =
        graph->spec.tier == TIER_CPU || (graph->spec.tier == TIER_HOPPER && graph->spec.precision == PRECISION_BF16);
    return has_kernels && port == X && !prologue->partner && conv_gains_from_prologue(op->attributes);
}

/* Three quarters of the gradient of a 1x1 convolution at stride 2 are zeros. Where it is only added to another, as that
 * of a projected skip is, they are left out, and the rest is the gradient at stride 1. */
static void leave_out_zeros(Graph *graph, const Use *uses, Op *op) {
    (void)uses;
    Conv conv = *(const Conv *)op->attributes;
    Window window = conv.window;
    if (window_taps(window) > 1 || window.stride_h != 2 || window.stride_w != 2 || window.pad_h || window.pad_w ||
        op->epilogue.length || op_writes(op).count > 1 || op->epilogue.unpool_choices)
        return;
    OpInstruction *add = graph_only_addition(graph, op->result);
    if (!add) return;
    ImageShape image = {conv.x_channels, conv.y.h, conv.y.w};
    conv.x = op->epilogue.shape = graph_stored_shape(graph, image);
    conv.window.stride_h = conv.window.stride_w = 1;
    op->attributes = graph_keep(graph, &conv, sizeof conv);
    add->operand = op->result = graph_activation(graph, image);
    add->broadcast = EVEN_PIXELS;
}

const OpType conv_dx_op = {"conv dx", .inputs = {[IMAGES] = "dy", [FILTERS] = "weight"}, .lower = lower_dx,
                           .rewrite = leave_out_zeros};
const OpType conv_dw_op = {"conv dw", .inputs = {[X] = "x", [DY] = "dy"}, .outputs = {"dw"}, .lower = lower_dw,
                           .takes_prologue = takes_prologue};

/* The weights' gradient comes first: it is the last to read x, whose memory can then hold dx. */
static void gradient(Graph *graph, Op *op, TensorId dy) {
    TensorId x = op->inputs[IMAGES], weight = op->inputs[FILTERS], dw = graph_parameter_gradient(graph, weight);
    if (dw)
        graph_append(
            graph,
            (Op){.type = &conv_dw_op, .inputs = {[X] = x, [DY] = dy}, .outputs = {dw}, .attributes = op->attributes});
    graph_make_gradient(
        graph, x,
        (Op){.type = &conv_dx_op, .inputs = {[IMAGES] = dy, [FILTERS] = weight}, .attributes = op->attributes});
}

const OpType conv_op = {"conv", .inputs = {[IMAGES] = "x", [FILTERS] = "weight"}, .lower = lower_forward,
                        .gradient = gradient, .takes_prologue = takes_prologue};

static void lower_depthwise(LaunchList *list, const Binding *binding, const Op *op) {
    const Conv *conv = op->attributes;
    depthwise_forward_launch(list, &(DepthwiseArgs){.x = bound(binding, op->inputs[IMAGES]),
                                                    .weights = bound(binding, op->inputs[FILTERS]),
                                                    .x_shape = conv->x,
                                                    .window = conv->window,
                                                    .prologue = bound_prologue(binding, op, IMAGES),
                                                    .epilogue = bound_epilogue(binding, op)});
}

enum { DEPTHWISE_FILTERS = DY + 1 };

static void lower_depthwise_gradients(LaunchList *list, const Binding *binding, const Op *op) {
    const Conv *conv = op->attributes;
    depthwise_backward_launch(list, &(DepthwiseGradientArgs){.dy = bound(binding, op->inputs[DY]),
                                                             .weights = bound(binding, op->inputs[DEPTHWISE_FILTERS]),
                                                             .x = bound(binding, op->inputs[X]),
                                                             .gradient = bound(binding, op->outputs[0]),
                                                             .y_shape = conv->y,
                                                             .window = conv->window,
                                                             .dy_prologue = bound_prologue(binding, op, DY),
                                                             .x_prologue = bound_prologue(binding, op, X),
                                                             .epilogue = bound_epilogue(binding, op)});
}

static bool depthwise_takes_prologue(const Graph *graph, const Op *op, int port, const OpPrologue *prologue) {
    (void)graph, (void)op;
    return !prologue->gates && !prologue->pitched && (port == DY || !prologue->partner);
}

static const OpType depthwise_gradients_op = {
    "depthwise dx dw", .inputs = {[X] = "x", [DY] = "dy", [DEPTHWISE_FILTERS] = "weight"}, .outputs = {"dw"},
    .lower = lower_depthwise_gradients, .takes_prologue = depthwise_takes_prologue};

static void depthwise_gradient(Graph *graph, Op *op, TensorId dy) {
    TensorId x = op->inputs[IMAGES], weight = op->inputs[FILTERS], dw = graph_parameter_gradient(graph, weight);
    Op both = {.type = &depthwise_gradients_op,
               .inputs = {[X] = dw ? x : 0, [DY] = dy},
               .outputs = {dw},
               .attributes = op->attributes,
               .epilogue.shape = graph_shape(graph, x)};
    if (graph_needs_gradient(graph, x)) {
        both.inputs[DEPTHWISE_FILTERS] = weight;
        graph_make_gradient(graph, x, both);
    } else if (dw) graph_append(graph, both);
}

static const OpType depthwise_op = {"depthwise", .inputs = {[IMAGES] = "x", [FILTERS] = "weight"},
                                    .lower = lower_depthwise, .gradient = depthwise_gradient,
                                    .takes_prologue = depthwise_takes_prologue};

static TensorId build(Graph *graph, const Layer *layer, const TensorId *inputs) {
    Conv conv = {graph_stored_shape(graph, layer->input),
                 graph_stored_shape(graph, layer->shape),
                 layer_window(layer),
                 layer->input.c,
                 layer->shape.c,
                 layer_integer(layer, "groups")};
    Op op = {.type = is_depthwise(layer) ? &depthwise_op : &conv_op,
             .inputs = {[IMAGES] = inputs[0], [FILTERS] = graph_parameter(graph, WEIGHT)},
             .attributes = graph_keep(graph, &conv, sizeof conv)};
    op.epilogue.bias = layer_bias(graph, layer);
    return graph_make(graph, op, layer->shape);
}

const LayerType conv_layer = {.name = "conv",
                              .attributes = {KEY_OUT,
                                             KEY_KERNEL,
                                             KEY_STRIDE("1"),
                                             KEY_PAD,
                                             {"dilation", ATTRIBUTE_EXTENT, "1", .least = 1, .most = MAX_WINDOW},
                                             {"groups", ATTRIBUTE_INTEGER, "1", .least = 1, .most = MAX_LAYER_CHANNELS},
                                             KEY_BIAS,
                                             KEY_INIT_OR("|identity|whiten")},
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
