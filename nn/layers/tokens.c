/* The layers that make and take a transformer's tokens. An image's tokens are its pixels, row by row. */
#include "cu/tokens.h"

#include "nn/layers/layer.h"

static int32_t token_count(ImageShape image) { return image.h * image.w; }

/* tokenlinear: one linear layer for every token, which is a 1x1 convolution with a matrix for its weight. */

static bool resolve_linear(Model *model, Layer *layer, Error *error) {
    (void)error;
    layer_add_weight_and_bias(model, layer,
                              (Parameter){.role = PARAMETER_MATRIX,
                                          .rank = 2,
                                          .sizes = {layer->shape.c, layer->input.c},
                                          .rows = layer->shape.c,
                                          .channels = layer->input.c,
                                          .pixels = 1});
    return true;
}

static TensorId build_linear(Graph *graph, const Layer *layer, const TensorId *inputs) {
    return layer_mix_channels(graph, layer, inputs[0]);
}

const LayerType tokenlinear_layer = {.name = "tokenlinear",
                                     .attributes = {KEY_OUT, KEY_BIAS, KEY_INIT},
                                     .has_parameters = true,
                                     .resolve = resolve_linear,
                                     .build = build_linear};

/* patches: a convolution whose stride is its kernel, as a linear layer on each square. */

static bool resolve_patches(Model *model, Layer *layer, Error *error) {
    int32_t side = layer_integer(layer, "kernel");
    layer->shape.h /= side, layer->shape.w /= side;
    if (!token_count(layer->shape))
        return fail(error, "kernel=%d is larger than the %dx%d image that reaches it", side, layer->input.h,
                    layer->input.w);
    if ((int64_t)side * side * layer->input.c > MAX_LAYER_CHANNELS)
        return fail(error, "a patch of %dx%dx%d has more than %d values", layer->input.c, side, side,
                    MAX_LAYER_CHANNELS);
    layer_add_weight_and_bias(model, layer,
                              (Parameter){.role = PARAMETER_MATRIX,
                                          .rank = 4,
                                          .sizes = {layer->shape.c, layer->input.c, side, side},
                                          .rows = layer->shape.c,
                                          .channels = layer->input.c,
                                          .pixels = side * side,
                                          .dense = true});
    return true;
}

static void lower_cut(LaunchList *list, const Binding *binding, const Op *op) {
    PatchesArgs args = {.in = bound(binding, op->inputs[0]),
                        .image = graph_stored_shape(binding->graph, op->layer->input),
                        .channels = op->layer->input.c,
                        .side = layer_integer(op->layer, "kernel"),
                        .backward = op->phase == PHASE_BACKWARD,
                        .epilogue = bound_epilogue(binding, op)};
    patches_launch(list, &args);
}

static const OpType cut_dx_op = {"patches dx", .inputs = {"dy"}, .lower = lower_cut};

static void cut_gradient(Graph *graph, Op *op, TensorId dy) {
    graph_make_gradient(graph, op->inputs[0], (Op){.type = &cut_dx_op, .inputs = {dy}});
}

static const OpType cut_op = {"patches", .inputs = {"x"}, .lower = lower_cut, .gradient = cut_gradient};

static TensorId build_patches(Graph *graph, const Layer *layer, const TensorId *inputs) {
    int32_t side = layer_integer(layer, "kernel");
    ImageShape squares = {side * side * layer->input.c, layer->shape.h, layer->shape.w};
    TensorId cut = graph_make(graph, (Op){.type = &cut_op, .inputs = {inputs[0]}}, squares);
    return layer_mix_channels(graph, layer, cut);
}

const LayerType patches_layer = {
    .name = "patches",
    .attributes = {KEY_OUT, {"kernel", ATTRIBUTE_INTEGER, .least = 1, .most = MAX_WINDOW}, KEY_BIAS, KEY_INIT},
    .has_parameters = true,
    .resolve = resolve_patches,
    .build = build_patches};

/* A run of tokens, which may begin before the first or end after the last. Its gradient is another such run. */

enum { TOKENS, LEADER };
static const OpType run_op;

static TensorId take_run(Graph *graph, TensorId x, int32_t first, ImageShape image, TensorId leader) {
    Op op = {.type = &run_op,
             .inputs = {[TOKENS] = x, [LEADER] = leader},
             .attributes = graph_keep(graph, &first, sizeof first)};
    return graph_make(graph, op, image);
}

static void lower_run(LaunchList *list, const Binding *binding, const Op *op) {
    TokensArgs args = {.in = bound(binding, op->inputs[TOKENS]),
                       .in_tokens = token_count(graph_image(binding->graph, op->inputs[TOKENS])),
                       .first = *(const int32_t *)op->attributes,
                       .leader = bound(binding, op->inputs[LEADER]),
                       .epilogue = bound_epilogue(binding, op)};
    tokens_launch(list, &args);
}

static void run_gradient(Graph *graph, Op *op, TensorId dy) {
    TensorId x = op->inputs[TOKENS], leader = op->inputs[LEADER];
    int32_t first = *(const int32_t *)op->attributes;
    ImageShape image = graph_image(graph, x);
    TensorId leader_gradient = leader ? graph_parameter_gradient(graph, leader) : 0;
    if (leader_gradient)
        graph_sum_channels(graph, take_run(graph, dy, 0, (ImageShape){image.c, 1, 1}, 0), leader_gradient, 0, 0);
    if (graph_needs_gradient(graph, x)) graph_add_gradient(graph, x, take_run(graph, dy, -first, image, 0));
}

static const OpType run_op = {"tokens", .inputs = {[TOKENS] = "x", [LEADER] = "class token"}, .lower = lower_run,
                              .gradient = run_gradient};

/* tokens: some of them. */

static bool resolve_tokens(Model *model, Layer *layer, Error *error) {
    (void)model;
    int32_t first = layer_integer(layer, "first"), count = layer_integer(layer, "count"),
            all = token_count(layer->input);
    layer->shape.h = 1, layer->shape.w = count ? count : all - first;
    return first + larger(count, 1) <= all ||
           fail(error, "first=%d count=%d goes beyond the %d tokens that reach it", first, count, all);
}

static TensorId build_tokens(Graph *graph, const Layer *layer, const TensorId *inputs) {
    return take_run(graph, inputs[0], layer_integer(layer, "first"), layer->shape, 0);
}

enum { MOST_TOKENS = 1 << 24 };

const LayerType tokens_layer = {.name = "tokens",
                                .attributes = {{"first", ATTRIBUTE_INTEGER, "0", .least = 0, .most = MOST_TOKENS},
                                               {"count", ATTRIBUTE_INTEGER, "1", .least = 0, .most = MOST_TOKENS}},
                                .resolve = resolve_tokens,
                                .build = build_tokens};

/* classtoken and position. Their parameter has the layer's own name, and starts as timm's does. */

static void add_table(Model *model, const Layer *layer, int32_t tokens, float deviation) {
    Parameter *table =
        layer_add_vector(model, layer, NULL, PARAMETER_VECTOR, (Distribution){.spread = deviation, .normal = true});
    table->rank = 3, table->rows = tokens, table->embedding = true;
    table->sizes[0] = 1, table->sizes[1] = tokens, table->sizes[2] = layer->shape.c;
}

static bool resolve_class_token(Model *model, Layer *layer, Error *error) {
    (void)error;
    layer->shape.h = 1, layer->shape.w = token_count(layer->input) + 1;
    add_table(model, layer, 1, 1e-6F);
    return true;
}

static TensorId build_class_token(Graph *graph, const Layer *layer, const TensorId *inputs) {
    return take_run(graph, inputs[0], -1, layer->shape, graph_parameter(graph, WEIGHT));
}

const LayerType classtoken_layer = {
    .name = "classtoken", .has_parameters = true, .resolve = resolve_class_token, .build = build_class_token};

static bool resolve_position(Model *model, Layer *layer, Error *error) {
    enum { MOST_VALUES = 1 << 23 }; /* its gradient is summed with a thread for each vector */
    int32_t tokens = token_count(layer->input);
    add_table(model, layer, tokens, 0.02F);
    return tokens * round_up(layer->input.c, VECTOR) <= MOST_VALUES ||
           fail(error, "a table for %d tokens of %d channels has more than %d values", tokens, layer->input.c,
                MOST_VALUES);
}

static TensorId build_position(Graph *graph, const Layer *layer, const TensorId *inputs) {
    (void)layer;
    return graph_add(graph, inputs[0], graph_parameter(graph, WEIGHT));
}

const LayerType position_layer = {
    .name = "position", .has_parameters = true, .resolve = resolve_position, .build = build_position};
