/* Where an activation meets another, or a tensor of constants: biases, scales, residuals, gates and concatenations. */
#include "nn/onnx/import.h"

#include "base/heap.h"

#include <math.h>
#include <string.h>

/* Spreads a constant over a table with the given pitches, such as one value for each channel. False if the constant
 * also varies in another way. Only the axes along which it has several values are walked. */
static bool tabulate(const Import *import, const Value *x, const Constant *constant, Pitches pitches, int64_t count,
                     float *table) {
    Sizes shape;
    View view = x->view;
    Loops walked = {0};
    sizes_broadcast(&view.shape, &constant->shape, &shape);
    view.shape = shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        int own = axis - (shape.rank - constant->shape.rank);
        Loops loops;
        if (!view_loops(&view, axis, axis + 1, &loops) ||
            !loops_project(&loops, draft_pitches(&import->layers[x->layer]), pitches, &loops))
            return false;
        if (own >= 0 && constant->shape.sizes[own] > 1) loops_join(&walked, &loops);
        else if (!loops_are(&loops, shape.sizes[axis], 0) && sizes_values(&constant->shape) > 1) return false;
    }
    if (walked.count > MAX_LOOPS) return false;
    int64_t values = sizes_values(&constant->shape);
    for (int64_t i = 0; i < count; i++) table[i] = (float)constant_at(constant, 0);
    for (int pass = 0; pass < 2; pass++)
        for (int64_t i = 0; i < values; i++) {
            int64_t place = loops_place(&walked, i);
            if (place >= count || (pass && table[place] != (float)constant_at(constant, i))) return false;
            table[place] = (float)constant_at(constant, i);
        }
    return true;
}

/* Arithmetic on the input itself is its normalisation, (x - mean) / std. */
static bool normalize(Import *import, const float *values, bool adds) {
    Normalization *normalization = &import->result->normalization;
    import->result->has_normalization = true;
    for (int c = 0; c < NORMALIZED_CHANNELS; c++) {
        float value = values[c < import->layers[0].shape.c ? c : 0];
        if (adds) normalization->mean[c] -= value * normalization->std[c];
        else normalization->std[c] /= value;
        if (!isfinite(normalization->mean[c]) || !isnormal(normalization->std[c]) || normalization->std[c] < 0)
            return REFUSE(import, "it scales the input by a number that is not positive");
    }
    return true;
}

/* A parameter that is a layer by itself, such as "ls1.gamma", keeps its name. */
static bool add_table(Import *import, const char *type, const Value *x, const Constant *constant, Sizes shape,
                      const float *values) {
    Draft *layer = draft_add(import, type, x->layer);
    if (!layer) return false;
    layer->name = constant->name;
    Constant source = {.element = ELEMENT_FLOAT, .shape = shape, .bytes = (const uint8_t *)values};
    return draft_add_tensor(import, layer, "", shape, &source);
}

/* A bias that no layer before it can take is a 1x1 depthwise convolution. */
static Draft *add_bias_layer(Import *import, int from) {
    Draft *layer = draft_add(import, "conv", from);
    float *ones =
        layer ? draft_add_tensor(import, layer, ".weight", (Sizes){4, {layer->shape.c, 1, 1, 1}}, NULL) : NULL;
    if (!ones) return NULL;
    for (int c = 0; c < layer->shape.c; c++) ones[c] = 1;
    layer->multiplies = true;
    snprintf(layer->keys, sizeof layer->keys, " kernel=1 groups=%d", layer->shape.c);
    return layer;
}

static bool is_norm(const Draft *layer) { return strstr(layer->type, "norm") != NULL; }

static bool with_channels(Import *import, const Value *x, const Constant *constant, const float *values, bool adds,
                          Value *result) {
    Draft *layer = &import->layers[x->layer];
    Sizes shape = {1, {layer->shape.c}};
    *result = *x;
    if (x->layer == 0 && x->alone && layer->shape.c <= NORMALIZED_CHANNELS) return normalize(import, values, adds);

    /* The scale and shift of GroupNorm follow it as nodes of their own. */
    if (!adds && x->alone && !strcmp(layer->type, "groupnorm")) {
        for (int i = 0; i < 2 * layer->shape.c; i++) layer->tensors[i % 2].values[i / 2] *= values[i / 2];
        draft_name_after(import, layer, constant);
        return true;
    }
    if (!adds) {
        if (!add_table(import, "layerscale", x, constant, shape, values)) return false;
        *result = activation_like(import, x);
        return true;
    }
    if (!x->alone || layer->fixed || !(layer->multiplies || is_norm(layer))) {
        layer = add_bias_layer(import, x->layer);
        *result = activation_like(import, x);
    }
    if (!layer || (layer->tensor_count == 1 && !draft_add_tensor(import, layer, ".bias", shape, NULL))) return false;
    for (int c = 0; c < layer->shape.c; c++) layer->tensors[1].values[c] += values[c];
    draft_name_after(import, layer, constant);
    return true;
}

/* The number becomes a fixed parameter with one value for each channel. Other values may be views of the same layer, so
 * that is left as it is. */
bool import_with_number(Import *import, Value *x, double number, bool adds) {
    int32_t channels = import->layers[x->layer].shape.c;
    Draft *layer = adds ? add_bias_layer(import, x->layer) : draft_add(import, "layerscale", x->layer);
    float *values = layer ? draft_add_tensor(import, layer, adds ? ".bias" : "", (Sizes){1, {channels}}, NULL) : NULL;
    for (int c = 0; values && c < channels; c++) values[c] = (float)number;
    if (values) layer->fixed = true;
    if (values && !adds) snprintf(layer->keys, sizeof layer->keys, " value=%.9g", number);
    x->layer = import->layer_count - 1;
    return values;
}

bool import_with_tensor(Import *import, Value *x, const Constant *tensor, bool adds, bool inverted, Value *result) {
    if (!settle(import, x)) return false;
    const Draft *layer = &import->layers[x->layer];
    int64_t channels = layer->shape.c, pixels = draft_pixels(layer), given = sizes_values(&tensor->shape);
    int64_t room = given >= pixels * channels ? pixels * channels : channels;
    if (!spend(import, room + given, sizeof(float))) return false;
    float *values = onnx_keep(&import->file, NEW(float, (size_t)room));
    bool by_channel = given < room || room == channels || !adds || pixels == 1;
    if (!tabulate(import, x, tensor, (Pitches){0, by_channel ? 0 : channels, 1}, room, values))
        return REFUSE(import, "its constant is neither one value for each channel nor a position table");
    for (int64_t i = 0; inverted && i < room; i++) values[i] = adds ? -values[i] : 1 / values[i];
    if (by_channel) return with_channels(import, x, tensor, values, adds, result);
    if (!add_table(import, "position", x, tensor, (Sizes){3, {1, pixels, channels}}, values)) return false;
    *result = activation_like(import, x);
    return true;
}

/* An operand that was expanded beforehand is all of its layer once the repeats are left out. */
static bool settle_repeated(Import *import, Value *value) {
    Loops distinct = {0};
    for (int i = 0; i < value->view.loops.count; i++)
        if (value->view.loops.items[i].step)
            loops_add(&distinct, value->view.loops.items[i].length, value->view.loops.items[i].step);
    int64_t pitch = draft_pitches(&import->layers[value->layer]).image;
    return loops_cover(import, &distinct, pitch, pitch) ? curve_apply(import, value) : settle(import, value);
}

bool import_pair(Import *import, Value *a, Value *b, bool adds, Value *result) {
    if (!settle_repeated(import, a) || !settle_repeated(import, b)) return false;
    int32_t a_values = image_values(import->layers[a->layer].shape),
            b_values = image_values(import->layers[b->layer].shape);
    bool swapped = a_values != b_values ? a_values < b_values : a->layer < b->layer;
    Value x = swapped ? *b : *a, other = swapped ? *a : *b;
    const Draft *first = &import->layers[x.layer], *second = &import->layers[other.layer];
    Sizes shape;
    sizes_broadcast(&x.view.shape, &other.view.shape, &shape);
    Pitches pitches = draft_pitches(second);
    if (draft_pixels(second) == 1) pitches.pixel = 0;
    if (second->shape.c == 1) pitches.channel = 0;
    Loops wanted;
    if ((pitches.channel && first->shape.c != second->shape.c) ||
        (pitches.pixel && draft_pixels(first) != draft_pixels(second)) || !view_expand(&x.view, &shape) ||
        !view_expand(&other.view, &shape) || !loops_project(&x.view.loops, draft_pitches(first), pitches, &wanted) ||
        !loops_equal(&wanted, &other.view.loops))
        return REFUSE(import, "its inputs do not line up channel for channel and pixel for pixel");
    Draft *layer = draft_add(import, adds ? "add" : "mul", x.layer);
    if (!layer) return false;
    layer->inputs[layer->input_count++] = other.layer;
    *result = activation_like(import, &x);
    return true;
}

static bool join_channels(Import *import, int axis, Value *result) {
    int count = import->node->input_count;
    if (count > MAX_LAYER_INPUTS) return REFUSE(import, "it has more than %d inputs", MAX_LAYER_INPUTS);
    int64_t channels = 0;
    for (int i = 0; i < count; i++) {
        if (!settle_channels(import, operand(import, i), axis)) return false;
        channels += import->layers[operand(import, i)->layer].shape.c;
    }
    Draft *layer = draft_add(import, "concat", operand(import, 0)->layer);
    if (!layer || !draft_set_shape(import, layer, channels, layer->shape.h, layer->shape.w)) return false;
    *result = activation_like(import, operand(import, 0));
    result->view.shape.sizes[axis] = channels;
    for (layer->input_count = 0; layer->input_count < count; layer->input_count++) {
        const Value *part = operand(import, layer->input_count);
        Pitches from = draft_pitches(&import->layers[part->layer]);
        Loops outer, inner;
        bool fits = view_loops(&part->view, 0, axis, &outer) &&
                    loops_project(&outer, from, draft_pitches(layer), &outer) &&
                    view_loops(&part->view, axis + 1, part->view.shape.rank, &inner) &&
                    loops_project(&inner, from, draft_pitches(layer), &inner);
        if (fits) {
            loops_add(&outer, channels, 1);
            loops_join(&outer, &inner);
        }
        if (fits && !layer->input_count) result->view.loops = outer;
        if (!fits || !loops_equal(&outer, &result->view.loops)) return REFUSE(import, "its inputs do not line up");
        layer->inputs[layer->input_count] = part->layer;
    }
    return true;
}

/* Puts one token of a constant [batch][tokens][channels] in front of x. */
static bool prepend_token(Import *import, const Constant *tokens, int64_t token, Value *x) {
    int64_t channels = tokens->shape.sizes[2], image = tokens->shape.sizes[1] * channels;
    Draft *layer = draft_add(import, "classtoken", x->layer);
    float *values = layer ? draft_add_tensor(import, layer, "", (Sizes){3, {1, 1, channels}}, NULL) : NULL;
    if (!values || !spend(import, import->batch * channels, 1) ||
        !draft_set_shape(import, layer, channels, 1, draft_pixels(layer) + 1))
        return false;
    layer->name = tokens->name;
    for (int64_t i = 0; i < import->batch * channels; i++) {
        float value = (float)constant_at(tokens, i / channels * image + token * channels + i % channels);
        if (i >= channels && value != values[i % channels]) return REFUSE(import, "its token differs between images");
        values[i % channels] = value;
    }
    *x = activation_like(import, x);
    x->view = view_dense(&(Sizes){3, {import->batch, layer->shape.w, channels}});
    return true;
}

static bool join_tokens(Import *import, int axis, Value *result) {
    int last = import->node->input_count - 1;
    Value *x = operand(import, last);
    bool fits = axis == 1 && x->view.shape.rank == 3 && x->view.shape.sizes[0] == import->batch;
    for (int i = 0; i <= last; i++) fits &= (operand(import, i)->kind == VALUE_CONSTANT) == (i < last);
    if (fits && !settle_channels(import, x, 2)) return false;
    if (!fits || !loops_are(&x->view.loops, sizes_values(&x->view.shape), 1))
        return REFUSE(import, "constants can only be put in front of tokens");
    *result = *x;
    for (int i = last; i--;)
        for (int64_t token = operand(import, i)->view.shape.sizes[1]; token--;)
            if (!prepend_token(import, argument(import, i, NULL), token, result)) return false;
    return true;
}

bool import_join_layers(Import *import, int axis, Value *result) {
    for (int i = 0; i < import->node->input_count; i++)
        if (operand(import, i)->kind == VALUE_CONSTANT) return join_tokens(import, axis, result);
    return join_channels(import, axis, result);
}
