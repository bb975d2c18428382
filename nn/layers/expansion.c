/* Builds the operations of cu/expansion.h. */
#include "cu/expansion.h"

#include "cu/gemm/gemm.h"
#include "nn/graph/distribute.h"
#include "nn/layers/batchnorm.h"
#include "nn/layers/conv.h"

/* The backward pass saves three passes over y, and where y is not stored the forward pass saves two more. The further
 * products and launches cost about four passes over x, and two more where a prologue would have spared storing x. */
static bool saves_traffic(const Graph *graph, const Conv *conv, bool unstored) {
    enum { LEAST_SAVED_VALUES = 1 << 26 };
    int64_t over_y = unstored ? 5 : 3, over_x = conv_gains_from_prologue(conv) ? 6 : 4;
    return conv_is_pointwise(conv) && conv->groups == 1 && conv->x.c <= MOST_EXPANSION_INPUTS &&
           over_y * shape_values(conv->y) - over_x * shape_values(conv->x) >=
               (graph->spec.fuse_small ? 1 : LEAST_SAVED_VALUES);
}

/* x' x is summed over all images. BatchNorm makes zeros of filler, and these operations keep them. */
static bool filler_is_zero(const Graph *graph, TensorId id) {
    int maker = graph_maker(graph, id);
    if (maker < 0) return false;
    const Op *op = &graph->ops[maker];
    if (op->type == &batchnorm_op || op->type == &batchnorm_applying_op) return true;
    if (op->type != &map_op && !op->type->takes_maxima) return false;
    const OpInstruction *only = &op->epilogue.program[0];
    bool keeps = !op->epilogue.length || only->opcode == OPCODE_RELU || only->opcode == OPCODE_DROPOUT ||
                 (only->opcode == OPCODE_FUNCTION && function_value(only->function, 0) == 0) ||
                 (only->opcode == OPCODE_ADD && filler_is_zero(graph, only->operand));
    return keeps && filler_is_zero(graph, op->inputs[0]);
}

static int count_reads(const Graph *graph, TensorId id) {
    int count = 0;
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count; op++) count += op_count_reads(op, id);
    return count;
}

bool expansion_pays(const Graph *graph, TensorId y, bool unstored) {
    const Op *op = &graph->ops[graph_maker(graph, y)];
    if (op->type != &conv_op || op->epilogue.bias || graph_joint_rows(graph)) return false;
    return saves_traffic(graph, op->attributes, unstored) && graph_needs_gradient(graph, op->inputs[IMAGES]) &&
           graph_needs_gradient(graph, op->inputs[FILTERS]) && count_reads(graph, y) == 2 &&
           filler_is_zero(graph, op->inputs[IMAGES]);
}

/* The three operations share their ports, and each uses some. */
enum { IN_WEIGHT, IN_X_SUMS, IN_X_X, IN_Y_X, IN_G_X, IN_A, IN_B, IN_OFFSETS };
enum { OUT_Y_X, OUT_SUMS, OUT_SQUARES, OUT_PRODUCTS, OUT_GRADIENT, OUT_DX_WEIGHTS, OUT_BIAS };
#define PORT_NAMES                                                                                                     \
    {"weight", "x_sums", "x_x", "y_x", "g_x", "a", "b", "offsets"}, {                                                  \
        "y_x", "sums", "squares", "products", "dw", "dx_weights", "bias"                                               \
    }

static void lower(LaunchList *list, const Binding *binding, const Op *op) {
    const Conv *conv = op->attributes;
    ExpansionArgs args = {.weights = bound(binding, op->inputs[IN_WEIGHT]),
                          .g_x = bound(binding, op->inputs[IN_G_X]),
                          .outputs = conv->y.c,
                          .inputs = conv->x.c,
                          .precision = binding->graph->spec.precision,
                          .products = bound(binding, op->outputs[OUT_PRODUCTS]),
                          .a = bound(binding, op->inputs[IN_A]),
                          .b = bound(binding, op->inputs[IN_B]),
                          .offsets = bound(binding, op->inputs[IN_OFFSETS]),
                          .x_x = bound(binding, op->inputs[IN_X_X]),
                          .x_sums = bound(binding, op->inputs[IN_X_SUMS]),
                          .y_x = bound(binding, op->outputs[OUT_Y_X] ? op->outputs[OUT_Y_X] : op->inputs[IN_Y_X]),
                          .sums = bound(binding, op->outputs[OUT_SUMS]),
                          .squares = bound(binding, op->outputs[OUT_SQUARES]),
                          .gradient = bound(binding, op->outputs[OUT_GRADIENT]),
                          .dx_weights = bound(binding, op->outputs[OUT_DX_WEIGHTS]),
                          .bias = bound(binding, op->outputs[OUT_BIAS])};
    if (args.sums) expansion_statistics_launch(list, &args);
    else if (args.products) expansion_products_launch(list, &args);
    else expansion_weights_launch(list, &args);
}

static const OpType statistics_op = {"expansion statistics", PORT_NAMES, .lower = lower};
static const OpType products_op = {"expansion products", PORT_NAMES, .lower = lower};
static const OpType weights_op = {"expansion weights", PORT_NAMES, .lower = lower};

enum { DX_G, DX_X, DX_WEIGHTS };

static void lower_dx(LaunchList *list, const Binding *binding, const Op *op) {
    const Conv *conv = op->attributes;
    gemm_launch(list, &(GemmArgs){.a = bound(binding, op->inputs[DX_G]),
                                  .b = bound(binding, op->inputs[DX_WEIGHTS]),
                                  .m = (int32_t)shape_pixels(conv->x),
                                  .n = conv->x.c,
                                  .k = conv->y.c + conv->x.c,
                                  .b_transposed = true,
                                  .epilogue = bound_epilogue(binding, op),
                                  .tail = bound(binding, op->inputs[DX_X]),
                                  .tail_k = conv->x.c});
}

static const OpType dx_op = {"expansion dx", .inputs = {[DX_G] = "dy", [DX_X] = "x", [DX_WEIGHTS] = "weight"},
                             .lower = lower_dx};

/* From the channels of x to as many. */
static const Conv *square_of(Graph *graph, Conv conv) {
    conv.y = conv.x, conv.y_channels = conv.x_channels;
    return graph_keep(graph, &conv, sizeof conv);
}

/* dy' x, in fp32. */
static TensorId outer_product(Graph *graph, const Conv *conv, TensorId x, TensorId dy) {
    TensorId product = graph_array(graph, DTYPE_F32, (int64_t)conv->y.c * conv->x.c);
    graph_append(graph,
                 (Op){.type = &conv_dw_op, .inputs = {[X] = x, [DY] = dy}, .outputs = {product}, .attributes = conv});
    return product;
}

const Expansion *expansion_add_statistics(Graph *graph, TensorId y, TensorId sums, TensorId squares) {
    graph_remove(graph, graph_maker(graph, sums));
    int place = graph_maker(graph, y), first = graph->op_count;
    const Op *op = &graph->ops[place];
    const Conv *conv = op->attributes;
    Expansion expansion = {op->layer, conv, op->inputs[IMAGES], .weight = op->inputs[FILTERS]};
    expansion.x_sums = graph_array(graph, DTYPE_F32, conv->x.c);
    expansion.y_x = graph_array(graph, DTYPE_F32, (int64_t)conv->y.c * conv->x.c);

    graph->layer = expansion.layer;
    graph_sum_channels(graph, expansion.x, expansion.x_sums, 0, 0);
    TensorId x_x = outer_product(graph, square_of(graph, *conv), expansion.x, expansion.x);
    graph_append(graph, (Op){.type = &statistics_op,
                             .inputs = {[IN_WEIGHT] = expansion.weight, [IN_X_SUMS] = expansion.x_sums, [IN_X_X] = x_x},
                             .outputs = {[OUT_Y_X] = expansion.y_x, [OUT_SUMS] = sums, [OUT_SQUARES] = squares},
                             .attributes = conv});
    graph_move_up(graph, first, place);
    return graph_keep(graph, &expansion, sizeof expansion);
}

void expansion_add_products(Graph *graph, Expansion *expansion, TensorId g, TensorId products) {
    const Layer *norm = graph->layer;
    graph->layer = expansion->layer;
    expansion->g_x = outer_product(graph, expansion->conv, expansion->x, g);
    graph_append(graph, (Op){.type = &products_op,
                             .inputs = {[IN_WEIGHT] = expansion->weight, [IN_G_X] = expansion->g_x},
                             .outputs = {[OUT_PRODUCTS] = products},
                             .attributes = expansion->conv});
    graph->layer = norm;
}

void expansion_add_gradients(Graph *graph, const Expansion *expansion, TensorId g, TensorId a, TensorId b,
                             TensorId offsets) {
    TensorId x = expansion->x;
    DType dtype = graph->tensors[x].dtype;
    int64_t inputs = expansion->conv->x.c, outputs = expansion->conv->y.c;
    graph->layer = expansion->layer;

    Op weights = {
        .type = &weights_op,
        .inputs = {expansion->weight, expansion->x_sums, [IN_Y_X] = expansion->y_x, expansion->g_x, a, b, offsets},
        .attributes = expansion->conv};
    weights.outputs[OUT_GRADIENT] = graph_parameter_gradient(graph, expansion->weight);
    weights.outputs[OUT_DX_WEIGHTS] = graph_array(graph, dtype, (outputs + inputs) * inputs);
    weights.outputs[OUT_BIAS] = graph_array(graph, DTYPE_F32, inputs);
    graph_append(graph, weights);

    Op dx = {.type = &dx_op,
             .inputs = {[DX_G] = g, [DX_X] = x, [DX_WEIGHTS] = weights.outputs[OUT_DX_WEIGHTS]},
             .attributes = expansion->conv,
             .epilogue.bias = weights.outputs[OUT_BIAS]};
    OpInstruction zero = {.opcode = OPCODE_ZERO_FILLER}; /* the bias must not reach filler */
    graph_add_gradient(graph, x, graph_apply(graph, graph_make(graph, dx, graph_image(graph, x)), zero));
}
