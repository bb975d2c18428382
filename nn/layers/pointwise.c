/* The layers that are one instruction of an epilogue: activations, dropout, stochastic depth, add, mul and layer scale.
 */
#include "cu/pointwise.h"

#include "nn/layers/layer.h"

static TensorId build_relu(Graph *graph, const Layer *layer, const TensorId *inputs) {
    (void)layer;
    return graph_apply(graph, inputs[0], (OpInstruction){.opcode = OPCODE_RELU});
}

const LayerType relu_layer = {.name = "relu", .build = build_relu};

static TensorId build_function(Graph *graph, const Layer *layer, const TensorId *inputs) {
    return graph_apply(graph, inputs[0], (OpInstruction){.opcode = OPCODE_FUNCTION, .function = layer->type->variant});
}

#define FUNCTION_LAYER(function, value, slope)                                                                         \
    {.name = #function, .variant = FUNCTION_##function, .build = build_function},
const LayerType function_layers[] = {POINTWISE_FUNCTIONS(FUNCTION_LAYER){0}};

static TensorId build_dropout(Graph *graph, const Layer *layer, const TensorId *inputs) {
    OpInstruction drop = {.opcode = OPCODE_DROPOUT,
                          .broadcast = layer->type->variant,
                          .key = (uint32_t)(layer - graph->model->layers),
                          .constant = (float)layer_real(layer, "p")};
    return graph->spec.training && drop.constant > 0 ? graph_apply(graph, inputs[0], drop) : inputs[0];
}

const LayerType dropout_layer = {
    .name = "dropout", .attributes = {{"p", ATTRIBUTE_DROP_RATE, .fallback = "0.5"}}, .build = build_dropout};

/* Stochastic depth drops whole images. */
const LayerType droppath_layer = {.name = "droppath",
                                  .attributes = {{"p", .kind = ATTRIBUTE_DROP_RATE}},
                                  .variant = ACROSS_PIXELS | ACROSS_CHANNELS,
                                  .build = build_dropout};

extern const LayerType add_layer;

/* A side with one pixel or one channel is repeated, as PyTorch broadcasts it. */
static bool resolve_binary(Model *model, Layer *layer, Error *error) {
    const Layer *with = &model->layers[layer->inputs[1]];
    ImageShape a = layer->input, b = with->shape;
    bool channels_fit = a.c == b.c || a.c == 1 || b.c == 1;
    bool pixels_fit = (a.h == b.h && a.w == b.w) || a.h * a.w == 1 || b.h * b.w == 1;
    layer->shape = (ImageShape){(int32_t)larger(a.c, b.c), (int32_t)larger(a.h, b.h), (int32_t)larger(a.w, b.w)};
    bool adds = layer->type == &add_layer;
    return (channels_fit && pixels_fit) ||
           fail(error, "cannot %s %dx%dx%d %s the %dx%dx%d of '%s'", adds ? "add" : "multiply", a.c, a.h, a.w,
                adds ? "to" : "by", b.c, b.h, b.w, with->name);
}

static TensorId build_binary(Graph *graph, const Layer *layer, const TensorId *inputs) {
    return (layer->type == &add_layer ? graph_add : graph_mul)(graph, inputs[0], inputs[1]);
}

const LayerType add_layer = {.name = "add", .most_with = 1, .resolve = resolve_binary, .build = build_binary};
const LayerType mul_layer = {.name = "mul", .most_with = 1, .resolve = resolve_binary, .build = build_binary};

/* A trained factor for each channel. Its parameter has the layer's own name. */
static bool resolve_layer_scale(Model *model, Layer *layer, Error *error) {
    (void)error;
    layer_add_vector(model, layer, NULL, PARAMETER_VECTOR, (Distribution){.centre = (float)layer_real(layer, "value")});
    return true;
}

static TensorId build_layer_scale(Graph *graph, const Layer *layer, const TensorId *inputs) {
    (void)layer;
    return graph_mul(graph, inputs[0], graph_parameter(graph, WEIGHT));
}

const LayerType layerscale_layer = {
    .name = "layerscale",
    .attributes = {{"value", ATTRIBUTE_REAL, "1e-5", .least = -1e6, .most = 1e6, .only_first_values = true}},
    .has_parameters = true,
    .resolve = resolve_layer_scale,
    .build = build_layer_scale};
