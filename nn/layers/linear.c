/* A linear layer reads each image as one row, just as it lies in memory. PyTorch flattens channel by channel
 * instead, so the weights are permuted when they are loaded and saved, exactly as a convolution's are. */
#include "cu/gemm/gemm.h"
#include "nn/layers/layer.h"

static bool resolve(Model *model, Layer *layer, Error *error) {
    (void)error;
    layer->shape.h = layer->shape.w = 1;
    layer_add_weight_and_bias(model, layer,
                              (Parameter){.role = PARAMETER_MATRIX,
                                          .rank = 2,
                                          .sizes = {layer->shape.c, image_values(layer->input)},
                                          .rows = layer->shape.c,
                                          .channels = layer->input.c,
                                          .pixels = layer->input.h * layer->input.w,
                                          .dense = model->dense_input && layer->inputs[0] == 0,
                                          .factorable = true});
    return true;
}

enum { ROWS, MATRIX }; /* the inputs of the product and of its data gradient */
enum { X, DY };        /* those of the weight gradient */

static int32_t row_values(const Binding *binding, TensorId id) {
    return (int32_t)values_per_image(graph_shape(binding->graph, id));
}

static void multiply(LaunchList *list, const Binding *binding, const Op *op, bool transposed) {
    GemmArgs args = {.a = bound(binding, op->inputs[ROWS]),
                     .b = bound(binding, op->inputs[MATRIX]),
                     .m = op->epilogue.shape.n,
                     .n = (int32_t)values_per_image(op->epilogue.shape),
                     .k = row_values(binding, op->inputs[ROWS]),
                     .b_transposed = transposed,
                     .epilogue = bound_epilogue(binding, op)};
    gemm_launch(list, &args);
}

static void lower_forward(LaunchList *list, const Binding *binding, const Op *op) {
    multiply(list, binding, op, false);
}
static void lower_dx(LaunchList *list, const Binding *binding, const Op *op) { multiply(list, binding, op, true); }

static OuterArgs outer_product(const Binding *binding, const Op *op) {
    return (OuterArgs){.a = bound(binding, op->inputs[DY]),
                       .b = bound(binding, op->inputs[X]),
                       .m = row_values(binding, op->inputs[DY]),
                       .n = row_values(binding, op->inputs[X]),
                       .k = graph_shape(binding->graph, op->inputs[X]).n,
                       .precision = binding->graph->spec.precision};
}

static void lower_dw(LaunchList *list, const Binding *binding, const Op *op) {
    OuterArgs args = outer_product(binding, op);
    args.out = bound(binding, op->outputs[0]);
    outer_launch(list, &args);
}

static void lower_dw_and_update(LaunchList *list, const Binding *binding, const Op *op) {
    OuterArgs args = outer_product(binding, op);
    args.update = bound_update(binding, op);
    outer_launch(list, &args);
}

static const OpType dx_op = {"linear dx", .inputs = {[ROWS] = "dy", [MATRIX] = "weight"}, .lower = lower_dx};
static const OpType dw_and_update_op = {"linear dw+update", .inputs = {[X] = "x", [DY] = "dy"},
                                        .lower = lower_dw_and_update};
static const OpType dw_op = {"linear dw", .inputs = {[X] = "x", [DY] = "dy"}, .outputs = {"dw"}, .lower = lower_dw,
                             .with_update = &dw_and_update_op};

static void gradient(Graph *graph, Op *op, TensorId dy) {
    TensorId x = op->inputs[ROWS], weight = op->inputs[MATRIX], dw = graph_parameter_gradient(graph, weight);
    if (dw) graph_append(graph, (Op){.type = &dw_op, .inputs = {[X] = x, [DY] = dy}, .outputs = {dw}});
    graph_make_gradient(graph, x, (Op){.type = &dx_op, .inputs = {[ROWS] = dy, [MATRIX] = weight}});
}

static const OpType linear_op = {"linear", .inputs = {[ROWS] = "x", [MATRIX] = "weight"}, .lower = lower_forward,
                                 .gradient = gradient};

static TensorId build(Graph *graph, const Layer *layer, const TensorId *inputs) {
    Op op = {.type = &linear_op, .inputs = {[ROWS] = inputs[0], [MATRIX] = graph_parameter(graph, WEIGHT)}};
    op.epilogue.bias = layer_bias(graph, layer);
    return graph_make(graph, op, layer->shape);
}

const LayerType linear_layer = {.name = "linear",
                                .attributes = {KEY_OUT, KEY_BIAS, KEY_INIT},
                                .has_parameters = true,
                                .flattens = true,
                                .resolve = resolve,
                                .build = build};
