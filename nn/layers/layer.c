#include "nn/layers/layer.h"

#include "base/heap.h"

#include <math.h>
#include <string.h>

const LayerType *const layer_types[] = {
    &conv_layer,       &linear_layer,    &relu_layer,    &maxpool_layer, &avgpool_layer,
    &globalpool_layer, &batchnorm_layer, &dropout_layer, &add_layer,     NULL};

bool layer_slide_window(Layer *layer, Error *error) {
    int32_t h = layer->input.h + 2 * layer->pad, w = layer->input.w + 2 * layer->pad;
    if (layer->kernel > h || layer->kernel > w)
        return fail(error, "kernel=%d is larger than the %dx%d image that reaches it%s", layer->kernel, h, w,
                    layer->pad ? ", padding included" : "");
    layer->shape.h = (h - layer->kernel) / layer->stride + 1;
    layer->shape.w = (w - layer->kernel) / layer->stride + 1;
    return true;
}

Window layer_window(const Layer *layer) {
    return (Window)WINDOW_OF(layer->kernel, layer->kernel, layer->stride, layer->pad);
}

static Parameter *add_parameter(Model *model, const Layer *layer, const char *name, ParameterRole role) {
    Parameter *parameter = APPEND(model->parameters, model->parameter_count);
    parameter->name = heap_format("%s.%s", layer->name, name);
    parameter->layer = (int)(layer - model->layers);
    parameter->role = role;
    return parameter;
}

void layer_add_vector(Model *model, const Layer *layer, const char *name, ParameterRole role, Distribution start) {
    Parameter *vector = add_parameter(model, layer, name, role);
    vector->rank = vector->rows = vector->pixels = 1;
    vector->sizes[0] = vector->channels = layer->shape.c;
    vector->start = start;
}

static Distribution weight_start(Init init, double fan_in, double fan_out) {
    if (init == INIT_KAIMING) return (Distribution){.spread = (float)sqrt(2 / fan_out), .normal = true};
    if (init == INIT_SMALL) return (Distribution){.spread = 0.01F, .normal = true};
    return (Distribution){.spread = (float)sqrt(1 / fan_in)};
}

void layer_add_weight_and_bias(Model *model, const Layer *layer, int32_t pixels, int rank, const int64_t *sizes) {
    Parameter *weight = add_parameter(model, layer, "weight", PARAMETER_MATRIX);
    weight->rank = rank;
    memcpy(weight->sizes, sizes, (size_t)rank * sizeof *sizes);
    weight->rows = layer->shape.c;
    weight->channels = layer->input.c;
    weight->pixels = pixels;
    double fan_out = (double)weight->rows * (layer->type->flattens ? 1 : pixels);
    weight->start = weight_start(layer->init, (double)weight->channels * pixels, fan_out);

    Distribution bias_start = layer->init == INIT_DEFAULT ? weight->start : (Distribution){0};
    if (!layer->no_bias) layer_add_vector(model, layer, "bias", PARAMETER_VECTOR, bias_start);
}

TensorId layer_multiply(Graph *graph, const Node *node, const OpType *type) {
    Op op = {.type = type, .reads = {node->x, graph_parameter(graph, WEIGHT)}};
    if (!node->layer->no_bias) op.stages[STAGE_BIAS] = (Stage){.on = true, .reads = graph_parameter(graph, BIAS)};
    return graph_make(graph, op, graph_stored_shape(graph, node->layer->shape));
}

void layer_bias_gradient(Graph *graph, const Node *node) {
    if (node->layer->no_bias) return;
    graph_map(graph, node->dy, STAGE_SUMS, (Stage){.writes = {graph_parameter_gradient(graph, BIAS)}});
}
