/* LayerNorm and GroupNorm. Each normalises an image on its own, so unlike BatchNorm they keep no running statistics and
 * give the same results on any number of workers. */
#include "cu/groupnorm.h"
#include "cu/layernorm.h"
#include "nn/layers/layer.h"

extern const LayerType layernorm_layer;

static void add_scale_and_shift(Model *model, const Layer *layer) {
    layer_add_vector(model, layer, "weight", PARAMETER_VECTOR, (Distribution){.centre = 1});
    layer_add_vector(model, layer, "bias", PARAMETER_VECTOR, (Distribution){0});
}

static bool resolve_layernorm(Model *model, Layer *layer, Error *error) {
    add_scale_and_shift(model, layer);
    return layer->input.c <= MAX_LAYERNORM_CHANNELS ||
           fail(error, "layernorm takes at most %d channels, and %d reach it", MAX_LAYERNORM_CHANNELS, layer->input.c);
}

static bool resolve_groupnorm(Model *model, Layer *layer, Error *error) {
    int32_t groups = layer_integer(layer, "groups");
    add_scale_and_shift(model, layer);
    return layer->input.c % groups == 0 ||
           fail(error, "groups=%d does not divide the %d channels that reach it", groups, layer->input.c);
}

/* Both directions of both layers have the same ports. */
enum { X, SCALE, SHIFT, DY };
enum { SCALE_GRADIENT, SHIFT_GRADIENT };

static void lower(LaunchList *list, const Binding *binding, const Op *op) {
    NormArgs args = {.x = bound(binding, op->inputs[X]),
                     .dy = bound(binding, op->inputs[DY]),
                     .scale = bound(binding, op->inputs[SCALE]),
                     .shift = bound(binding, op->inputs[SHIFT]),
                     .scale_gradient = bound(binding, op->outputs[SCALE_GRADIENT]),
                     .shift_gradient = bound(binding, op->outputs[SHIFT_GRADIENT]),
                     .channels = op->layer->input.c,
                     .epsilon = (float)layer_real(op->layer, "eps"),
                     .epilogue = bound_epilogue(binding, op)};
    if (op->layer->type == &layernorm_layer) layernorm_launch(list, &args);
    else groupnorm_launch(list, &(GroupNormArgs){args, .groups = layer_integer(op->layer, "groups")});
}

static const OpType dx_op = {"norm dx", .inputs = {[X] = "x", [SCALE] = "weight", [SHIFT] = "bias", [DY] = "dy"},
                             .outputs = {[SCALE_GRADIENT] = "dweight", [SHIFT_GRADIENT] = "dbias"}, .lower = lower};

/* One kernel makes all three gradients, so those that nobody wants go to memory that nobody reads. */
static void gradient(Graph *graph, Op *op, TensorId dy) {
    TensorId x = op->inputs[X];
    Op backward = {.type = &dx_op,
                   .inputs = {[X] = x, [SCALE] = op->inputs[SCALE], [DY] = dy},
                   .outputs = {[SCALE_GRADIENT] = graph_parameter_gradient(graph, op->inputs[SCALE]),
                               [SHIFT_GRADIENT] = graph_parameter_gradient(graph, op->inputs[SHIFT])}};
    TensorId *outputs = backward.outputs;
    if (!outputs[SCALE_GRADIENT] != !outputs[SHIFT_GRADIENT])
        outputs[outputs[SCALE_GRADIENT] ? SHIFT_GRADIENT : SCALE_GRADIENT] =
            graph_array(graph, DTYPE_F32, graph_shape(graph, x).c);
    graph_add_gradient(graph, x, graph_make(graph, backward, graph_image(graph, x)));
}

static const OpType norm_op = {"norm", .inputs = {[X] = "x", [SCALE] = "weight", [SHIFT] = "bias"}, .lower = lower,
                               .gradient = gradient};

static TensorId build(Graph *graph, const Layer *layer, const TensorId *inputs) {
    Op op = {
        .type = &norm_op,
        .inputs = {[X] = inputs[0], [SCALE] = graph_parameter(graph, WEIGHT), [SHIFT] = graph_parameter(graph, BIAS)}};
    return graph_make(graph, op, layer->shape);
}

const LayerType layernorm_layer = {.name = "layernorm",
                                   .attributes = {{"eps", ATTRIBUTE_REAL, "1e-5", .least = 1e-30, .most = 1}},
                                   .has_parameters = true,
                                   .resolve = resolve_layernorm,
                                   .build = build};

const LayerType groupnorm_layer = {.name = "groupnorm",
                                   .attributes = {{"groups", ATTRIBUTE_INTEGER, .least = 1, .most = MAX_LAYER_CHANNELS},
                                                  {"eps", ATTRIBUTE_REAL, "1e-5", .least = 1e-30, .most = 1}},
                                   .has_parameters = true,
                                   .resolve = resolve_groupnorm,
                                   .build = build};
