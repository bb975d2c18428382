/* Multi-head self-attention among an image's pixels or tokens. It has no parameters: the layer before it makes the
 * queries, keys and values, and the one after it mixes the heads. */
#include "cu/attention/attention.h"

#include "nn/layers/layer.h"

#include <math.h>

static bool resolve(Model *model, Layer *layer, Error *error) {
    (void)model;
    int32_t heads = layer_integer(layer, "heads"), size = layer->input.c / (3 * heads);
    if (layer->input.c % (3 * heads))
        return fail(error,
                    "the %d channels that reach it are not queries, keys and values for heads=%d; "
                    "the layer before needs out=3 x heads x a head's size",
                    layer->input.c, heads);
    if (size % VECTOR || size > MAX_HEAD_SIZE)
        return fail(error, "heads=%d gives heads of %d channels; they must be a multiple of %d, up to %d", heads, size,
                    VECTOR, MAX_HEAD_SIZE);
    layer->shape.c = layer->input.c / 3;
    return true;
}

enum { QKV, Y, DY, SAVED_LOG_SUMS }; /* the inputs; the forward pass has only the first */
enum { LOG_SUMS };

static void lower_forward(LaunchList *list, const Binding *binding, const Op *op) {
    AttentionArgs args = {.qkv = bound(binding, op->inputs[QKV]),
                          .log_sums = bound(binding, op->outputs[LOG_SUMS]),
                          .attention = *(const Attention *)op->attributes,
                          .epilogue = bound_epilogue(binding, op)};
    attention_forward_launch(list, &args);
}

static void lower_dx(LaunchList *list, const Binding *binding, const Op *op) {
    AttentionGradientArgs args = {.qkv = bound(binding, op->inputs[QKV]),
                                  .y = bound(binding, op->inputs[Y]),
                                  .dy = bound(binding, op->inputs[DY]),
                                  .log_sums = bound(binding, op->inputs[SAVED_LOG_SUMS]),
                                  .attention = *(const Attention *)op->attributes,
                                  .epilogue = bound_epilogue(binding, op)};
    attention_backward_launch(list, &args);
}

static const OpType dx_op = {"attention dx",
                             .inputs = {[QKV] = "qkv", [Y] = "y", [DY] = "dy", [SAVED_LOG_SUMS] = "log sums"},
                             .lower = lower_dx};

static void gradient(Graph *graph, Op *op, TensorId dy) {
    const Attention *attention = op->attributes;
    op->outputs[LOG_SUMS] =
        graph_array(graph, DTYPE_F32, (int64_t)attention->images * attention->heads * attention->tokens);
    Op backward = {
        .type = &dx_op,
        .inputs = {[QKV] = op->inputs[QKV], [Y] = op->result, [DY] = dy, [SAVED_LOG_SUMS] = op->outputs[LOG_SUMS]},
        .attributes = attention};
    graph_make_gradient(graph, op->inputs[QKV], backward);
}

static const OpType attention_op = {"attention", .inputs = {[QKV] = "qkv"}, .outputs = {[LOG_SUMS] = "log sums"},
                                    .lower = lower_forward, .gradient = gradient};

static TensorId build(Graph *graph, const Layer *layer, const TensorId *inputs) {
    int32_t heads = layer_integer(layer, "heads"), size = layer->shape.c / heads;
    Attention attention = {graph->spec.rows, layer->shape.h * layer->shape.w, heads, size, 1 / sqrtf((float)size)};
    Op op = {.type = &attention_op,
             .inputs = {[QKV] = inputs[0]},
             .attributes = graph_keep(graph, &attention, sizeof attention)};
    return graph_make(graph, op, layer->shape);
}

const LayerType attention_layer = {.name = "attention",
                                   .attributes = {{"heads", ATTRIBUTE_INTEGER, .least = 1, .most = MAX_LAYER_CHANNELS}},
                                   .resolve = resolve,
                                   .build = build};
