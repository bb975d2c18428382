/* A matrix product with each image as one row, just as it lies in memory. PyTorch flattens channel by channel
 * instead, so the weights are permuted when they are loaded and saved, exactly as a convolution's are. */
#include "cu/gemm/gemm.h"
#include "nn/layers/layer.h"

static bool resolve(Model *model, Layer *layer, Error *error) {
    (void)error;
    layer->shape.h = layer->shape.w = 1;
    int64_t sizes[] = {layer->shape.c, image_values(layer->input)};
    layer_add_weight_and_bias(model, layer, layer->input.h * layer->input.w, 2, sizes);
    return true;
}

static int32_t row_values(Shape shape) { return (int32_t)values_per_image(shape); }

static void multiply(LaunchList *list, const Binding *binding, const Op *op, bool transposed) {
    GemmArgs args = {.a = bound(binding, op->reads[0]),
                     .b = bound(binding, op->reads[1]),
                     .m = op->shape.n,
                     .n = row_values(op->shape),
                     .k = row_values(graph_shape(binding->graph, op->reads[0])),
                     .b_transposed = transposed,
                     .epilogue = bound_epilogue(binding, op)};
    gemm_launch(list, &args);
}

static void launch_forward(LaunchList *list, const Binding *binding, const Op *op) {
    multiply(list, binding, op, false);
}

static void launch_data_gradient(LaunchList *list, const Binding *binding, const Op *op) {
    multiply(list, binding, op, true);
}

static void launch_weight_gradient(LaunchList *list, const Binding *binding, const Op *op) {
    const Graph *graph = binding->graph;
    OuterArgs args = {.a = bound(binding, op->reads[1]),
                      .b = bound(binding, op->reads[0]),
                      .m = row_values(graph_shape(graph, op->reads[1])),
                      .n = row_values(graph_shape(graph, op->reads[0])),
                      .k = graph->spec.rows,
                      .precision = graph->spec.precision,
                      .out = bound(binding, op->writes[0])};
    outer_launch(list, &args);
}

static const OpType product = {"linear", .launch = launch_forward};
static const OpType data_gradient = {"linear dx", .launch = launch_data_gradient};
static const OpType weight_gradient = {"linear dw", .launch = launch_weight_gradient};

static TensorId forward(Graph *graph, Node *node) { return layer_multiply(graph, node, &product); }

static void backward(Graph *graph, const Node *node) {
    layer_bias_gradient(graph, node);
    if (!graph_hand_over_factors(graph, WEIGHT, node->x, node->dy)) {
        TensorId dw = graph_parameter_gradient(graph, WEIGHT);
        graph_run(graph, (Op){.type = &weight_gradient, .reads = {node->x, node->dy}, .writes = {dw}});
    }
    graph_make_gradient(graph, node->x,
                        (Op){.type = &data_gradient, .reads = {node->dy, graph_parameter(graph, WEIGHT)}});
}

const LayerType linear_layer = {.name = "linear",
                                .required_keys = "out",
                                .optional_keys = "bias|init",
                                .has_parameters = true,
                                .flattens = true,
                                .resolve = resolve,
                                .forward = forward,
                                .backward = backward};
