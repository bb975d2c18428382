#include "nn/layers/layer.h"

#include "base/heap.h"

#include <math.h>

/* clang-format off */
#define LAYER_TYPES(TYPE) \
    TYPE(conv_layer) \
    TYPE(linear_layer) \
    TYPE(maxpool_layer) \
    TYPE(avgpool_layer) \
    TYPE(globalpool_layer) \
    TYPE(batchnorm_layer) \
    TYPE(relu_layer) \
    TYPE(dropout_layer) \
    TYPE(add_layer) \
    TYPE(mul_layer) \
    TYPE(concat_layer) \
    TYPE(layernorm_layer) \
    TYPE(groupnorm_layer) \
    TYPE(layerscale_layer) \
    TYPE(droppath_layer) \
    TYPE(tokenlinear_layer) \
    TYPE(patches_layer) \
    TYPE(classtoken_layer) \
    TYPE(position_layer) \
    TYPE(attention_layer) \
    TYPE(tokens_layer)
/* clang-format on */

#define DECLARATION(type) extern const LayerType type;
#define ADDRESS(type) &type,
LAYER_TYPES(DECLARATION)
static const LayerType *const layer_types[] = {LAYER_TYPES(ADDRESS)};

const LayerType *layer_type_at(int index) {
    if (index < COUNT_OF(layer_types)) return layer_types[index];
    const LayerType *function = &function_layers[index - COUNT_OF(layer_types)];
    return function->name ? function : NULL;
}

Window layer_window(const Layer *layer) {
    Extent kernel = layer_extent(layer, "kernel"), stride = layer_extent(layer, "stride"),
           pad = layer_extent(layer, "pad");
    Extent dilation =
        attribute_find(layer->type->attributes, "dilation") < 0 ? (Extent){1, 1} : layer_extent(layer, "dilation");
    return (Window){kernel.h,
                    kernel.w,
                    stride.h,
                    stride.w,
                    pad.h,
                    pad.w,
                    kernel.h > 1 ? dilation.h : 1,
                    kernel.w > 1 ? dilation.w : 1};
}

bool layer_slide_window(Layer *layer, Window window, bool ceil_mode, Error *error) {
    Shape y = window_output_shape((Shape){1, layer->input.h, layer->input.w, 1}, window, 1, ceil_mode);
    layer->shape.h = y.h, layer->shape.w = y.w;
    if (y.h && y.w) return true;
    return fail(error, "kernel=%s%s is larger than the %dx%d image that reaches it%s",
                extent_text((Extent){window.h, window.w}).text, window_is_dilated(window) ? ", with its dilation," : "",
                layer->input.h + 2 * window.pad_h, layer->input.w + 2 * window.pad_w,
                window.pad_h || window.pad_w ? ", padding included" : "");
}

Parameter *layer_add_parameter(Model *model, const Layer *layer, const char *name, ParameterRole role) {
    Parameter *parameter = APPEND(model->parameters, model->parameter_count);
    parameter->name = name ? heap_format("%s.%s", layer->name, name) : heap_copy(layer->name);
    parameter->layer = (int)(layer - model->layers);
    parameter->role = role;
    return parameter;
}

Parameter *layer_add_vector(Model *model, const Layer *layer, const char *name, ParameterRole role,
                            Distribution start) {
    Parameter *vector = layer_add_parameter(model, layer, name, role);
    vector->rank = vector->rows = vector->pixels = 1;
    vector->sizes[0] = vector->channels = layer->shape.c;
    vector->start = start;
    return vector;
}

static Distribution weight_start(Init init, double fan_in, double fan_out) {
    if (init == INIT_KAIMING) return (Distribution){.spread = (float)sqrt(2 / fan_out), .normal = true};
    if (init == INIT_SMALL) return (Distribution){.spread = 0.01F, .normal = true};
    if (init == INIT_TRANSFORMER) return (Distribution){.spread = 0.02F, .normal = true};
    return (Distribution){
        .spread = (float)sqrt(1 / fan_in), .identity = init == INIT_IDENTITY, .whiten = init == INIT_WHITEN};
}

void layer_add_weight_and_bias(Model *model, const Layer *layer, Parameter weight) {
    Init init = (Init)layer_integer(layer, "init");
    double values = (double)parameter_values(&weight); /* fans are PyTorch's, from the tensor's first two sizes */
    weight.start = weight_start(init, values / (double)weight.sizes[0], values / (double)weight.sizes[1]);
    weight.fixed = init == INIT_WHITEN;

    Parameter *added = layer_add_parameter(model, layer, "weight", weight.role);
    weight.name = added->name, weight.layer = added->layer;
    *added = weight;
    Distribution bias_start = init == INIT_DEFAULT ? weight.start : (Distribution){0};
    if (layer_integer(layer, "bias")) layer_add_vector(model, layer, "bias", PARAMETER_VECTOR, bias_start);
}

TensorId layer_bias(Graph *graph, const Layer *layer) {
    return layer_integer(layer, "bias") ? graph_parameter(graph, BIAS) : 0;
}
