/* Operators that are layers: convolutions, products, pools and normalisations. */
#include "nn/onnx/import.h"

#include "base/counting.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

/* Windows */

typedef struct {
    int64_t kernel[2], stride[2], dilation[2], out[2];
    int64_t pad[2], pad_after[2]; /* above and on the left; below and on the right */
    bool ceil;
} Sliding;

static bool read_pair(const Import *import, const char *name, int count, int64_t least, int64_t *values) {
    Sizes given;
    if (!read_sizes(import, argument(import, -1, name), &given)) return false;
    for (int i = 0; i < count; i++) {
        if (given.rank) values[i] = given.sizes[i];
        if ((given.rank && given.rank != count) || values[i] < least || values[i] > 1 << 14)
            return REFUSE(import, "its %s do not suit an image", name);
    }
    return true;
}

/* The size of the output along axis `i`. */
static int64_t count_windows(const Sliding *window, ImageShape input, int i) {
    int64_t size = (i ? input.w : input.h) + window->pad[i], stride = window->stride[i];
    int64_t span = (window->kernel[i] - 1) * window->dilation[i] + 1;
    int64_t slack = size + window->pad_after[i] - span + (window->ceil ? stride - 1 : 0);
    int64_t count = slack < 0 ? 0 : slack / stride + 1;
    return count - (window->ceil && (count - 1) * stride >= size);
}

/* `window` starts with the kernel that the weights have, if any. */
static bool read_window(const Import *import, ImageShape input, Sliding *window) {
    int64_t pads[4] = {0};
    for (int i = 0; i < 2; i++) window->stride[i] = window->dilation[i] = 1;
    window->ceil = argument_integer(import, "ceil_mode", 0);
    if (!read_pair(import, "kernel_shape", 2, 1, window->kernel) ||
        !read_pair(import, "strides", 2, 1, window->stride) ||
        !read_pair(import, "dilations", 2, 1, window->dilation) || !read_pair(import, "pads", 4, 0, pads))
        return false;
    for (int i = 0; i < 2; i++) {
        int64_t size = i ? input.w : input.h, stride = window->stride[i];
        int64_t span = (window->kernel[i] - 1) * window->dilation[i] + 1;
        if (text_is_among(argument_text(import, "auto_pad"), "SAME_UPPER|SAME_LOWER")) {
            int64_t both = larger(0, (divide_up(size, stride) - 1) * stride + span - size);
            pads[i] = (both + !strcmp(argument_text(import, "auto_pad"), "SAME_LOWER")) / 2;
            pads[i + 2] = both - pads[i];
        }
        window->pad[i] = pads[i];
        window->pad_after[i] = pads[i + 2];
        window->out[i] = count_windows(window, input, i);
    }
    return true;
}

/* Our layers pad both sides of an axis alike. This tries that with the padding above and on the left, which gives the
 * same windows if it gives as many. */
static bool pad_evenly(Sliding *window, ImageShape input, bool ceil) {
    Sliding even = *window;
    even.ceil = ceil;
    memcpy(even.pad_after, even.pad, sizeof even.pad);
    bool same = count_windows(&even, input, 0) == window->out[0] && count_windows(&even, input, 1) == window->out[1];
    if (same) *window = even;
    return same;
}

/* TensorFlow pads one side more than the other. A layer before the convolution takes the difference. */
static bool pad_the_difference(Import *import, Sliding *window, Value *images) {
    int64_t before[2], after[2];
    for (int i = 0; i < 2; i++) {
        int64_t both = smaller(window->pad[i], window->pad_after[i]);
        before[i] = window->pad[i] - both;
        after[i] = window->pad_after[i] - both;
        window->pad[i] = window->pad_after[i] = both;
    }
    return pad_images(import, before, after, images);
}

static bool pair_is(const int64_t *pair, int64_t value) { return pair[0] == value && pair[1] == value; }

static void add_pair(Draft *layer, const char *key, const int64_t *pair, int64_t usual) {
    if (pair_is(pair, usual)) return;
    PHRASE_ADD(layer->keys, "", " %s=%lld", key, (long long)pair[0]);
    if (pair[0] != pair[1]) PHRASE_ADD(layer->keys, "", "x%lld", (long long)pair[1]);
}

/* The exporter gives a layer without a bias one of zeros, which is no parameter and must not be trained. */
static bool is_filler(const Constant *bias) {
    const char *ending = bias->name ? strrchr(bias->name, '.') : NULL;
    bool zeros = !ending || strcmp(ending, ".bias") != 0;
    for (int64_t i = sizes_values(&bias->shape); zeros && i--;) zeros = constant_at(bias, i) == 0;
    return zeros;
}

static bool add_bias(Import *import, Draft *layer, const Constant *weight, const Constant *bias) {
    layer->multiplies = true;
    if (bias && sizes_values(&bias->shape) == layer->shape.c && is_filler(bias)) bias = NULL;
    draft_name_after(import, layer, weight);
    draft_name_after(import, layer, bias);
    return !bias || draft_add_tensor(import, layer, ".bias", (Sizes){1, {layer->shape.c}}, bias);
}

static bool import_conv(Import *import, Value *result) {
    Value *x = operand(import, 0);
    const Constant *weight = argument(import, 1, NULL);
    const int64_t *sizes = weight->shape.sizes;
    if (weight->shape.rank != 4) return REFUSE(import, "only convolutions in two dimensions are supported");
    Sliding window = {.kernel = {sizes[2], sizes[3]}};
    if (!settle_images(import, x) || !read_window(import, import->layers[x->layer].shape, &window)) return false;
    int64_t groups = argument_integer(import, "group", 1), channels = x->view.shape.sizes[1];
    if (groups < 1 || groups > channels || sizes[1] * groups != channels || window.kernel[0] != sizes[2] ||
        window.kernel[1] != sizes[3])
        return REFUSE(import, "its weights do not suit its input");
    Value padded = *x;
    if (!pad_evenly(&window, import->layers[x->layer].shape, false) && !pad_the_difference(import, &window, &padded))
        return false;

    /* A patch embedding is a matrix product, which is quicker than a convolution over 3 channels. */
    bool patches = padded.layer == 0 && groups == 1 && sizes[2] >= 4 && pair_is(window.kernel, sizes[2]) &&
                   pair_is(window.stride, sizes[2]) && pair_is(window.pad, 0) && pair_is(window.dilation, 1);
    Draft *layer = draft_add(import, patches ? "patches" : "conv", padded.layer);
    if (!layer || !draft_set_shape(import, layer, sizes[0], window.out[0], window.out[1])) return false;
    add_pair(layer, "kernel", window.kernel, 0);
    add_pair(layer, "stride", window.stride, patches ? sizes[2] : 1);
    add_pair(layer, "pad", window.pad, 0);
    add_pair(layer, "dilation", window.dilation, 1);
    add_pair(layer, "groups", (int64_t[]){groups, groups}, 1);
    *result = activation_of_images(import);
    return draft_add_tensor(import, layer, ".weight", weight->shape, weight) &&
           add_bias(import, layer, weight, argument(import, 2, NULL));
}

static bool import_global_pool(Import *import, Value *result) {
    Value *x = operand(import, 0);
    Draft *layer = settle_images(import, x) ? draft_add(import, "globalpool", x->layer) : NULL;
    if (!layer) return false;
    layer->shape.h = layer->shape.w = 1;
    *result = activation_of_images(import);
    return true;
}

static bool import_pool(Import *import, Value *result) {
    Value *x = operand(import, 0);
    bool averages = !strcmp(import->node->type, "AveragePool");
    if (!settle_images(import, x)) return false;
    ImageShape input = import->layers[x->layer].shape;
    Sliding window = {.kernel = {input.h, input.w}}; /* of GlobalMaxPool */
    if (!read_window(import, input, &window)) return false;
    if (!pair_is(window.dilation, 1)) return REFUSE(import, "a pool cannot be dilated");
    bool counts_padding = averages && argument_integer(import, "count_include_pad", 0);
    if (memcmp(window.pad, window.pad_after, sizeof window.pad) != 0 &&
        (counts_padding || !(pad_evenly(&window, input, false) || pad_evenly(&window, input, true))))
        return REFUSE(import, "it pads one side more than the other");
    bool padded = !pair_is(window.pad, 0);
    if (pair_is(window.kernel, 1) && pair_is(window.stride, 1) && !padded) {
        *result = *x;
        return true;
    }
    if (averages && !padded && window.kernel[0] == input.h && window.kernel[1] == input.w)
        return import_global_pool(import, result);
    Draft *layer = draft_add(import, averages ? "avgpool" : "maxpool", x->layer);
    if (!layer || !draft_set_shape(import, layer, input.c, window.out[0], window.out[1])) return false;
    add_pair(layer, "kernel", window.kernel, 0);
    add_pair(layer, "stride", window.stride, 0);
    add_pair(layer, "pad", window.pad, 0);
    if (window.ceil) PHRASE_ADD(layer->keys, "", " ceil=yes");
    if (averages && padded && !counts_padding) PHRASE_ADD(layer->keys, "", " count_pad=no");
    *result = activation_of_images(import);
    return true;
}

static bool import_mean(Import *import, Value *result) {
    Value *x = operand(import, 0);
    bool listed[MAX_RANK], fits = true, keeps = argument_integer(import, "keepdims", 1);
    if (!settle(import, x) || !read_axes(import, argument(import, 1, "axes"), x->view.shape.rank, listed)) return false;
    const Draft *from = &import->layers[x->layer];
    View view = {0};
    Loops averaged = {0};
    int listed_count = 0;
    for (int axis = 0; axis < x->view.shape.rank; axis++) {
        Loops loops = {0};
        fits &= view_loops(&x->view, axis, axis + 1, &loops);
        loops_join(listed[axis] ? &averaged : &view.loops, &loops);
        if (!listed[axis] || keeps) view.shape.sizes[view.shape.rank++] = listed[axis] ? 1 : x->view.shape.sizes[axis];
        listed_count += listed[axis];
    }
    averaged = loops_sorted(&averaged);
    if (!fits || !listed_count || !loops_are(&averaged, draft_pixels(from), from->shape.c) ||
        !loops_project(&view.loops, draft_pitches(from), (Pitches){from->shape.c, 0, 1}, &view.loops))
        return REFUSE(import, "only the mean over all pixels or tokens is supported");
    Draft *layer = draft_add(import, "globalpool", x->layer);
    if (!layer) return false;
    layer->shape.h = layer->shape.w = 1;
    *result = activation_like(import, &(Value){.view = view});
    return true;
}

/* Products */

/* Our weights are [out][channel][pixel]. The graph's rows are read in whatever order the view flattened the image. */
static void copy_matrix(const Constant *matrix, bool transposed, const Loops *row, int64_t channels, float scale,
                        float *weights) {
    enum { BLOCK = 16 }; /* columns at a time, so that both sides use whole cache lines */
    int64_t outputs = matrix->shape.sizes[!transposed], inputs = matrix->shape.sizes[transposed];
    for (int64_t first = 0; first < inputs; first += BLOCK) {
        int64_t columns[BLOCK], count = smaller(BLOCK, inputs - first);
        for (int64_t i = 0; i < count; i++) {
            int64_t place = loops_place(row, first + i);
            columns[i] = place % channels * (inputs / channels) + place / channels;
        }
        for (int64_t out = 0; out < outputs; out++)
            for (int64_t i = 0, in = first; i < count; i++, in++)
                weights[out * inputs + columns[i]] =
                    scale * (float)constant_at(matrix, transposed ? out * inputs + in : in * outputs + out);
    }
}

static bool multiply(Import *import, bool transposed, float scale, const Constant *bias, Value *result) {
    Value *x = operand(import, 0);
    const Constant *matrix = argument(import, 1, NULL);
    if (!settle(import, x)) return false;
    Draft from = import->layers[x->layer];
    View view = {.shape = x->view.shape};
    int last = view.shape.rank - 1;
    if (matrix->shape.rank != 2 || last < 0 || view.shape.sizes[last] != matrix->shape.sizes[transposed])
        return REFUSE(import, "its weights do not suit its input");
    int64_t inputs = view.shape.sizes[last], outputs = matrix->shape.sizes[!transposed];
    Loops row;
    bool fits = view_loops(&x->view, last, last + 1, &row) && view_loops(&x->view, 0, last, &view.loops);
    Loops sorted = fits ? loops_sorted(&row) : (Loops){0};
    bool flattens = fits && loops_are(&sorted, draft_pitches(&from).image, 1);
    if (!fits || !(flattens || loops_are(&sorted, from.shape.c, 1)))
        return REFUSE(import, "it reads neither the channels of each token nor a whole image");
    Draft *layer = draft_add(import, flattens ? "linear" : "tokenlinear", x->layer);
    if (!layer || !draft_set_shape(import, layer, outputs, flattens ? 1 : from.shape.h, flattens ? 1 : from.shape.w))
        return false;
    if (!loops_project(&view.loops, draft_pitches(&from), draft_pitches(layer), &view.loops))
        return REFUSE(import, "it mixes axes in a way that no layer reads");
    loops_add(&view.loops, outputs, 1);
    view.shape.sizes[last] = outputs;
    *result = activation_like(import, &(Value){.view = view});
    float *weights = draft_add_tensor(import, layer, ".weight", (Sizes){2, {outputs, inputs}}, NULL);
    if (weights) copy_matrix(matrix, transposed, &row, from.shape.c, scale, weights);
    return weights && add_bias(import, layer, matrix, bias);
}

static bool import_matmul(Import *import, Value *result) {
    return argument(import, 1, NULL) ? multiply(import, false, 1, NULL, result)
                                     : import_attention_product(import, result);
}

static bool import_gemm(Import *import, Value *result) {
    const Constant *bias = argument(import, 2, NULL);
    if (argument_integer(import, "transA", 0) || (bias && argument_real(import, -1, "beta", 1) != 1) ||
        (bias && bias->shape.rank == 2 && bias->shape.sizes[0] != 1))
        return REFUSE(import, "it transposes its input, or scales its bias, or has one for each row");
    return multiply(import, argument_integer(import, "transB", 0), (float)argument_real(import, -1, "alpha", 1), bias,
                    result);
}

/* Normalisations */

/* With the node's inputs from 1 on as its tensors. A scale or shift that is left out is 1 or 0. */
static Draft *add_norm(Import *import, const char *type, int tensor_count, bool has_tensors, Value *result) {
    static const char *const suffixes[] = {".weight", ".bias", ".running_mean", ".running_var"};
    const Value *x = operand(import, 0);
    Draft *layer = draft_add(import, type, x->layer);
    for (int i = 0; layer && i < tensor_count; i++) {
        const Constant *source = has_tensors ? argument(import, i + 1, NULL) : NULL;
        float *values = draft_add_tensor(import, layer, suffixes[i], (Sizes){1, {layer->shape.c}}, source);
        if (!values) return NULL;
        for (int c = 0; !source && i == 0 && c < layer->shape.c; c++) values[c] = 1;
        draft_name_after(import, layer, source);
    }
    if (layer) snprintf(layer->keys, sizeof layer->keys, " eps=%.6g", argument_real(import, -1, "epsilon", 1e-5));
    *result = activation_like(import, x);
    return layer;
}

static bool import_batchnorm(Import *import, Value *result) {
    Draft *layer =
        settle_channels(import, operand(import, 0), 1) ? add_norm(import, "batchnorm", 4, true, result) : NULL;
    /* ONNX gives the share of the old statistics, and PyTorch that of the new. */
    if (layer) PHRASE_ADD(layer->keys, "", " momentum=%.4g", 1 - argument_real(import, -1, "momentum", 0.9));
    return layer;
}

static bool import_layernorm(Import *import, Value *result) {
    Value *x = operand(import, 0);
    const Sizes *shape = &x->view.shape;
    int axis;
    if (!find_axis(import, argument_integer(import, "axis", -1), shape->rank, &axis) ||
        !settle_channels(import, x, axis))
        return false;
    if (sizes_product(shape, axis + 1, shape->rank) != 1) return REFUSE(import, "it covers more than the channels");
    return add_norm(import, "layernorm", 2, true, result);
}

static bool import_groupnorm(Import *import, Value *result) {
    Draft *layer = settle_images(import, operand(import, 0)) ? add_norm(import, "groupnorm", 2, true, result) : NULL;
    if (layer) PHRASE_ADD(layer->keys, "", " groups=%lld", (long long)argument_integer(import, "num_groups", 1));
    return layer;
}

/* This is also how GroupNorm is exported: on a view of batch x groups x the rest. */
static bool import_instancenorm(Import *import, Value *result) {
    Value *x = operand(import, 0);
    if (!settle(import, x)) return false;
    const Draft *from = &import->layers[x->layer];
    const Constant *scale = argument(import, 1, NULL), *shift = argument(import, 2, NULL);
    int64_t groups = x->view.shape.rank > 2 ? x->view.shape.sizes[1] : 0;
    Loops wanted = {0}, outer;
    loops_add(&wanted, import->batch, draft_pitches(from).image);
    if (groups) loops_add(&wanted, groups, from->shape.c / groups);
    if (!groups || from->shape.c % groups || !view_loops(&x->view, 0, 2, &outer) || !loops_equal(&outer, &wanted) ||
        sizes_values(&scale->shape) != groups || sizes_values(&shift->shape) != groups)
        return REFUSE(import, "it does not cover groups of channels");
    Draft *layer = spend(import, from->shape.c, 1) ? add_norm(import, "groupnorm", 2, false, result) : NULL;
    if (!layer) return false;
    PHRASE_ADD(layer->keys, "", " groups=%lld", (long long)groups);
    draft_name_after(import, layer, scale);
    for (int c = 0; c < layer->shape.c; c++) {
        layer->tensors[0].values[c] = (float)constant_at(scale, c / (layer->shape.c / groups));
        layer->tensors[1].values[c] = (float)constant_at(shift, c / (layer->shape.c / groups));
    }
    return true;
}

/* The rest */

static bool import_dropout(Import *import, Value *result) {
    Value *x = operand(import, 0);
    double probability = argument_real(import, 1, "ratio", 0.5);
    *result = *x;
    if (argument_real(import, 2, NULL, 0) == 0 || probability == 0) return true;
    Draft *layer = settle(import, x) ? draft_add(import, "dropout", x->layer) : NULL;
    if (!layer) return false;
    snprintf(layer->keys, sizeof layer->keys, " p=%.6g", probability);
    *result = activation_like(import, x);
    return true;
}

/* At the end of a model it is left out, since the loss and `predict` apply their own. */
static bool import_softmax(Import *import, Value *result) {
    const Value *x = operand(import, 0);
    int axis, rank = x->view.shape.rank;
    if (!find_axis(import, argument_integer(import, "axis", import->file.opset < 13 ? 1 : -1), rank, &axis))
        return false;
    *result = *x;
    if (x->kind == VALUE_SCORES && axis == rank - 1 && !strcmp(import->node->type, "Softmax")) {
        result->kind = VALUE_SHARES;
        return true;
    }
    return (axis == 1 && import->node->outputs[0] == import->file.output) ||
           REFUSE(import, "it is neither part of attention nor the last node");
}

/* PyTorch guards attention against a mask that hides every token. Without a mask no share is NaN. */
static bool import_is_nan(Import *import, Value *result) {
    return operand(import, 0)->kind == VALUE_SHARES ? constant_create(import, &(Sizes){0}, false, NULL, result)
                                                    : REFUSE(import, "it is not part of attention");
}

const Operator layer_operators[] = {
    {"Conv", import_conv, 2, 1},
    {"MaxPool", import_pool, 1, 1},
    {"AveragePool", import_pool, 1, 1},
    {"GlobalMaxPool", import_pool, 1, 1},
    {"GlobalAveragePool", import_global_pool, 1, 1},
    {"ReduceMean", import_mean, 1, 1},
    {"MatMul", import_matmul, 2, 2},
    {"Gemm", import_gemm, 2, 1},
    {"BatchNormalization", import_batchnorm, 5, 1},
    {"LayerNormalization", import_layernorm, 2, 1},
    {"GroupNormalization", import_groupnorm, 3, 1},
    {"InstanceNormalization", import_instancenorm, 3, 1},
    {"Attention", import_attention, 3, 6},
    {"IsNaN", import_is_nan, 1, 1},
    {"Dropout", import_dropout, 1, 1},
    {"Softmax", import_softmax, 1, 1},
    {"LogSoftmax", import_softmax, 1, 1},
    {0},
};
