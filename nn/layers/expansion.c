/* Builds the operations of cu/expansion.h. They save three passes over y, and cost four over x and a few launches. */
#include "cu/expansion.h"

#include "nn/layers/conv.h"

static bool pays(const Conv *conv) {
    enum { MOST_INPUTS = 128, LEAST_SAVED_VALUES = 1 << 26 };
    return conv_is_pointwise(conv) && conv->groups == 1 && conv->x.c <= MOST_INPUTS && conv->y.c > 2 * conv->x.c &&
           3 * shape_values(conv->y) - 4 * shape_values(conv->x) >= LEAST_SAVED_VALUES;
}

/* x' x is summed over all images. BatchNorm makes zeros of filler, and these operations keep them. */
static bool filler_is_zero(const Graph *graph, TensorId id) {
    int maker = graph_maker(graph, id);
    if (maker < 0) return false;
    const Op *op = &graph->ops[maker];
    if (op->type == &batchnorm_op) return true;
    if (op->type != &map_op && !op->type->takes_maxima) return false;
    const OpInstruction *only = &op->epilogue.program[0];
    bool keeps = !op->epilogue.length || only->opcode == OPCODE_RELU || only->opcode == OPCODE_DROPOUT ||
                 (only->opcode == OPCODE_FUNCTION && function_value(only->function, 0) == 0) ||
                 (only->opcode == OPCODE_ADD && filler_is_zero(graph, only->operand));
    return keeps && filler_is_zero(graph, op->inputs[0]);
}

static int forward_readers(const Graph *graph, TensorId id) {
    int count = 0;
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count && op->phase == PHASE_FORWARD; op++)
        count += op_count_reads(op, id);
    return count;
}

bool expansion_find(const Graph *graph, TensorId y, Expansion *expansion) {
    const Op *op = &graph->ops[graph_maker(graph, y)];
    if (graph->spec.no_fusion || op->type != &conv_op || op->epilogue.bias || !pays(op->attributes)) return false;
    *expansion = (Expansion){op->layer, op->attributes, op->inputs[IMAGES], .weight = op->inputs[FILTERS]};
    return graph_needs_gradient(graph, expansion->x) && graph_needs_gradient(graph, expansion->weight) &&
           forward_readers(graph, y) == 2 && filler_is_zero(graph, expansion->x);
}

enum { IN_WEIGHT, IN_G_X, IN_A, IN_B, IN_OFFSETS, IN_X_X, IN_X_SUMS };
enum { OUT_PRODUCTS, OUT_GRADIENT, OUT_SCALED, OUT_MIXING, OUT_BIAS, OUT_COUNTED };

static void lower(LaunchList *list, const Binding *binding, const Op *op) {
    const Conv *conv = op->attributes;
    ExpansionArgs args = {.weights = bound(binding, op->inputs[IN_WEIGHT]),
                          .g_x = bound(binding, op->inputs[IN_G_X]),
                          .outputs = conv->y.c,
                          .inputs = conv->x.c,
                          .images = conv->x.n,
                          .precision = binding->graph->spec.precision,
                          .products = bound(binding, op->outputs[OUT_PRODUCTS]),
                          .a = bound(binding, op->inputs[IN_A]),
                          .b = bound(binding, op->inputs[IN_B]),
                          .offsets = bound(binding, op->inputs[IN_OFFSETS]),
                          .x_x = bound(binding, op->inputs[IN_X_X]),
                          .x_sums = bound(binding, op->inputs[IN_X_SUMS]),
                          .step = binding->step,
                          .gradient = bound(binding, op->outputs[OUT_GRADIENT]),
                          .scaled_weights = bound(binding, op->outputs[OUT_SCALED]),
                          .mixing = bound(binding, op->outputs[OUT_MIXING]),
                          .bias = bound(binding, op->outputs[OUT_BIAS]),
                          .counted = bound(binding, op->outputs[OUT_COUNTED])};
    (args.products ? expansion_products_launch : expansion_weights_launch)(list, &args);
}

static const OpType products_op = {"expansion products", {"weight", "g_x"}, {"products"}, .lower = lower};
static const OpType weights_op = {"expansion weights",
                                  {"weight", "g_x", "a", "b", "offsets", "x_x", "x_sums"},
                                  {[OUT_GRADIENT] = "dw", "scaled", "mixing", "bias", "counted"},
                                  .lower = lower,
                                  .no_epilogue = true};

/* dy' x, in fp32. */
static TensorId outer_product(Graph *graph, const Conv *conv, TensorId x, TensorId dy) {
    TensorId product = graph_array(graph, DTYPE_F32, (int64_t)conv->y.c * conv->x.c);
    graph_append(graph,
                 (Op){.type = &conv_dw_op, .inputs = {[X] = x, [DY] = dy}, .outputs = {product}, .attributes = conv});
    return product;
}

void expansion_add_products(Graph *graph, Expansion *expansion, TensorId g, TensorId products) {
    const Layer *norm = graph->layer;
    graph->layer = expansion->layer;
    expansion->g_x = outer_product(graph, expansion->conv, expansion->x, g);
    graph_append(graph, (Op){.type = &products_op,
                             .inputs = {expansion->weight, expansion->g_x},
                             .outputs = {products},
                             .attributes = expansion->conv});
    graph->layer = norm;
}

void expansion_add_gradients(Graph *graph, const Expansion *expansion, TensorId g, TensorId a, TensorId b,
                             TensorId offsets) {
    TensorId x = expansion->x;
    DType dtype = graph->tensors[x].dtype;
    Conv narrow = *expansion->conv;
    int64_t inputs = narrow.x.c, outputs = narrow.y.c;
    narrow.y = narrow.x, narrow.y_channels = narrow.x_channels;
    const Conv *square = graph_keep(graph, &narrow, sizeof narrow);
    graph->layer = expansion->layer;

    Op weights = {.type = &weights_op,
                  .inputs = {expansion->weight, expansion->g_x, a, b, offsets},
                  .attributes = expansion->conv};
    weights.inputs[IN_X_SUMS] = graph_array(graph, DTYPE_F32, inputs);
    graph_sum_channels(graph, x, weights.inputs[IN_X_SUMS], 0, 0);
    weights.inputs[IN_X_X] = outer_product(graph, square, x, x);
    weights.outputs[OUT_GRADIENT] = graph_parameter_gradient(graph, expansion->weight);
    weights.outputs[OUT_SCALED] = graph_array(graph, dtype, outputs * inputs);
    weights.outputs[OUT_MIXING] = graph_array(graph, dtype, inputs * inputs);
    weights.outputs[OUT_BIAS] = graph_array(graph, DTYPE_F32, inputs);
    weights.outputs[OUT_COUNTED] = graph_activation(graph, (ImageShape){1, 1, 1});
    graph_append(graph, weights);

    Op mix = {.type = &conv_op,
              .inputs = {[IMAGES] = x, [FILTERS] = weights.outputs[OUT_MIXING]},
              .attributes = square,
              .epilogue.bias = weights.outputs[OUT_BIAS]};
    graph_add_gradient(graph, x,
                       graph_mul(graph, graph_make(graph, mix, graph_image(graph, x)), weights.outputs[OUT_COUNTED]));
    graph_make_gradient(graph, x,
                        (Op){.type = &conv_dx_op,
                             .inputs = {[IMAGES] = g, [FILTERS] = weights.outputs[OUT_SCALED]},
                             .attributes = expansion->conv});
}
