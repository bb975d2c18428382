/* Attention arrives as MatMul, Softmax and MatMul among many views and scales. The first two only remember their
 * operands. The last finds out from the views where the heads lie, and drafts one fused layer. */
#include "nn/onnx/import.h"

#include "base/heap.h"

#include <math.h>
#include <string.h>

/* Where the queries, the keys or the values lie in the channels of a layer. */
typedef struct {
    int layer;
    int64_t first, head_step;
    int64_t heads, size;
    double scale;
} Third;

static bool find_third(Import *import, const Value *value, Third *third) {
    Value x = *value;
    if (x.kind != VALUE_ACTIVATION || x.view.shape.rank < 3) return REFUSE(import, "it is not part of attention");
    if (!curve_is_scale(x.curve, &third->scale)) return REFUSE(import, "attention reads an activation function");
    const Draft *layer = &import->layers[x.layer];
    int rank = x.view.shape.rank;
    int64_t tokens = x.view.shape.sizes[rank - 2], size = x.view.shape.sizes[rank - 1];
    int64_t rows = sizes_product(&x.view.shape, 0, rank - 2), heads = rows / import->batch;
    x.view.shape = (Sizes){4, {import->batch, heads, tokens, size}};
    Loops loops[4];
    bool fits = rows % import->batch == 0 && tokens == draft_pixels(layer);
    for (int axis = 0; fits && axis < 4; axis++) fits = view_loops(&x.view, axis, axis + 1, &loops[axis]);
    int64_t step = fits && loops[1].count ? loops[1].items[0].step : size;
    if (!fits || !loops_are(&loops[0], import->batch, draft_pitches(layer).image) ||
        !loops_are(&loops[1], heads, step) || !loops_are(&loops[2], tokens, layer->shape.c) ||
        !loops_are(&loops[3], size, 1) || step < size || x.view.offset + (heads - 1) * step + size > layer->shape.c)
        return REFUSE(import, "only attention among all the tokens of an image is supported");
    *third = (Third){x.layer, x.view.offset, step, heads, size, third->scale};
    return true;
}

static bool is_ours(const Import *import, const Third *thirds) {
    int64_t width = thirds[0].heads * thirds[0].size;
    bool same = import->layers[thirds[0].layer].shape.c == 3 * width;
    for (int i = 0; i < 3; i++)
        same &= thirds[i].layer == thirds[0].layer && thirds[i].first == i * width &&
                thirds[i].head_step == thirds[0].size && fabs(thirds[i].scale - 1) < 1e-5;
    return same;
}

static void copy_rows(const Draft *source, const Third *third, int64_t columns, float *weights, float *biases) {
    for (int64_t row = 0; row < third->heads * third->size; row++) {
        int64_t from = third->first + row / third->size * third->head_step + row % third->size;
        for (int64_t i = 0; i < columns; i++)
            weights[row * columns + i] = (float)third->scale * source->tensors[0].values[from * columns + i];
        if (source->tensor_count > 1) biases[row] = (float)third->scale * source->tensors[1].values[from];
    }
}

/* Makes one linear layer in our order of three, or of one in another order or with another scale. */
static bool join_thirds(Import *import, const Third *thirds) {
    int from = import->layers[thirds[0].layer].inputs[0];
    for (int i = 0; i < 3; i++) {
        const Draft *source = &import->layers[thirds[i].layer];
        if (strcmp(source->type, "tokenlinear") != 0 || source->inputs[0] != from)
            return REFUSE(import, "its queries, keys and values do not come from linear layers on the same tokens");
    }
    int64_t width = thirds[0].heads * thirds[0].size, columns = import->layers[from].shape.c;
    Draft *layer = draft_add(import, "tokenlinear", from);
    if (!layer || !draft_set_shape(import, layer, 3 * width, layer->shape.h, layer->shape.w)) return false;
    float *weights = draft_add_tensor(import, layer, ".weight", (Sizes){2, {3 * width, columns}}, NULL);
    float *biases = weights ? draft_add_tensor(import, layer, ".bias", (Sizes){1, {3 * width}}, NULL) : NULL;
    if (!biases) return false;
    layer->multiplies = true;
    for (int i = 0; i < 3; i++)
        copy_rows(&import->layers[thirds[i].layer], &thirds[i], columns, weights + i * width * columns,
                  biases + i * width);
    const char *name = import->layers[thirds[0].layer].name, *dot = name ? strrchr(name, '.') : NULL;
    if (dot) layer->name = onnx_keep(&import->file, heap_format("%.*s.qkv", (int)(dot - name), name));
    return true;
}

static bool attend(Import *import, const Value *query, const Value *key, const Value *value, double scale,
                   Value *result) {
    Third thirds[3];
    if (!find_third(import, query, &thirds[0]) || !find_third(import, key, &thirds[1]) ||
        !find_third(import, value, &thirds[2]))
        return false;
    if (!sizes_equal(&query->view.shape, &key->view.shape) || !sizes_equal(&query->view.shape, &value->view.shape))
        return REFUSE(import, "its queries, keys and values differ in shape");

    /* Our layer divides the scores by the root of the head's size. Any other factor goes into the queries. */
    int64_t heads = thirds[0].heads, size = thirds[0].size;
    thirds[0].scale *= scale * thirds[1].scale * sqrt((double)size);
    thirds[1].scale = 1;
    if (fabs(thirds[0].scale - 1) < 1e-5) thirds[0].scale = 1;
    bool ours = is_ours(import, thirds);
    if (!ours && !join_thirds(import, thirds)) return false;
    Draft *layer = draft_add(import, "attention", ours ? thirds[0].layer : import->layer_count - 1);
    if (!layer) return false;
    layer->shape.c = (int32_t)(heads * size);
    snprintf(layer->keys, sizeof layer->keys, " heads=%lld", (long long)heads);
    *result = activation_like(import, value);
    result->view = (View){.shape = value->view.shape};
    loops_add(&result->view.loops, import->batch, draft_pitches(layer).image);
    loops_add(&result->view.loops, heads, size);
    loops_add(&result->view.loops, draft_pixels(layer), layer->shape.c);
    loops_add(&result->view.loops, size, 1);
    return true;
}

static Value *keep(Import *import, const Value *value) {
    return onnx_keep(&import->file, memcpy(NEW(Value, 1), value, sizeof *value));
}

bool import_attention_product(Import *import, Value *result) {
    const Value *a = operand(import, 0), *b = operand(import, 1);
    if (a->kind == VALUE_SHARES) return attend(import, a->query, a->key, b, a->scale, result);
    int rank = a->view.shape.rank, order[MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++) order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    Value *key = keep(import, b);
    if (a->kind != VALUE_ACTIVATION || b->kind != VALUE_ACTIVATION || rank < 3 || b->view.shape.rank != rank ||
        !view_transpose(&key->view, order))
        return REFUSE(import, "it is neither a linear layer nor part of attention");
    *result =
        (Value){.kind = VALUE_SCORES, .view.shape = a->view.shape, .query = keep(import, a), .key = key, .scale = 1};
    result->view.shape.sizes[rank - 1] = b->view.shape.sizes[rank - 1];
    return check_sizes(import, &result->view.shape);
}

/* From opset 23 on it can be one node. */
bool import_attention(Import *import, Value *result) {
    const Value *query = operand(import, 0);
    if (query->view.shape.rank != 4 || operand(import, 3) || operand(import, 4) ||
        argument_integer(import, "is_causal", 0) || argument_real(import, -1, "softcap", 0) != 0)
        return REFUSE(import, "only attention over split heads, without a mask or a cache, is supported");
    double scale = argument_real(import, -1, "scale", 1 / sqrt((double)query->view.shape.sizes[3]));
    return attend(import, query, operand(import, 1), operand(import, 2), scale, result);
}
