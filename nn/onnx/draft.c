/* What all operators need: their arguments, new constants, and new layers. */
#include "nn/onnx/import.h"

#include "base/heap.h"
#include "nn/blocks.h"

#include <math.h>
#include <string.h>

Value *operand(const Import *import, int input) {
    const OnnxNode *node = import->node;
    return input >= 0 && input < node->input_count && node->inputs[input] >= 0 ? &import->values[node->inputs[input]]
                                                                               : NULL;
}

static const Property *find_property(const Import *import, const char *name) {
    for (int i = 0; name && i < import->node->property_count; i++)
        if (!strcmp(import->node->properties[i].name, name)) return &import->node->properties[i];
    return NULL;
}

const Constant *argument(const Import *import, int input, const char *name) {
    const Value *value = operand(import, input);
    if (value) return value->kind == VALUE_CONSTANT ? &value->constant : NULL;
    const Property *property = find_property(import, name);
    return property && property->value.bytes ? &property->value : NULL;
}

double argument_real(const Import *import, int input, const char *name, double usual) {
    const Constant *given = argument(import, input, name);
    return given && sizes_values(&given->shape) ? constant_at(given, 0) : usual;
}

int64_t argument_integer(const Import *import, const char *name, int64_t usual) {
    const Constant *given = argument(import, -1, name);
    return given && sizes_values(&given->shape) ? constant_integer(given, 0) : usual;
}

const char *argument_text(const Import *import, const char *name) {
    const Property *property = find_property(import, name);
    return property ? property->text : "";
}

bool find_axis(const Import *import, int64_t given, int rank, int *axis) {
    if (given < -rank || given >= rank) return REFUSE(import, "axis %lld is not among %d", (long long)given, rank);
    *axis = (int)(given < 0 ? given + rank : given);
    return true;
}

bool read_sizes(const Import *import, const Constant *list, Sizes *sizes) {
    int64_t count = list ? sizes_values(&list->shape) : 0;
    if (count > MAX_RANK) return REFUSE(import, "it has more than %d dimensions", MAX_RANK);
    *sizes = (Sizes){.rank = (int)count};
    for (int i = 0; i < count; i++) sizes->sizes[i] = constant_integer(list, i);
    return true;
}

bool read_axes(const Import *import, const Constant *list, int rank, bool *listed) {
    Sizes axes;
    if (!read_sizes(import, list, &axes)) return false;
    memset(listed, 0, MAX_RANK * sizeof *listed);
    for (int i = 0, axis; i < axes.rank; i++) {
        if (!find_axis(import, axes.sizes[i], rank, &axis)) return false;
        if (listed[axis]) return REFUSE(import, "it names axis %d twice", axis);
        listed[axis] = true;
    }
    return true;
}

bool check_sizes(const Import *import, const Sizes *shape) {
    double values = 1;
    for (int i = 0; i < shape->rank; i++) values *= shape->sizes[i] < 0 ? INFINITY : fmax(1, (double)shape->sizes[i]);
    return values <= 0x1p48 || REFUSE(import, "a size is negative or impossibly large");
}

bool spend(Import *import, int64_t values, int value_bytes) {
    if (values > import->budget_bytes / value_bytes) return REFUSE(import, "it computes far more than the file holds");
    import->budget_bytes -= values * value_bytes;
    return true;
}

Value constant_value(Constant constant) {
    return (Value){.kind = VALUE_CONSTANT, .view = view_dense(&constant.shape), .constant = constant};
}

bool constant_create(Import *import, const Sizes *shape, bool real, const char *name, Value *result) {
    Constant constant = {.name = name, .element = real ? ELEMENT_FLOAT : ELEMENT_INT64, .shape = *shape};
    int64_t values = sizes_values(shape);
    if (!spend(import, values, element_bytes(constant.element))) return false;
    constant.bytes = onnx_keep(&import->file, heap_alloc((size_t)values + 1, (size_t)element_bytes(constant.element)));
    *result = constant_value(constant);
    return true;
}

void constant_set(Value *value, int64_t index, double number) {
    void *values = (void *)value->constant.bytes;
    if (value->constant.element == ELEMENT_FLOAT) ((float *)values)[index] = (float)number;
    else ((int64_t *)values)[index] = (int64_t)fmin(fmax(number, -0x1p62), 0x1p62);
}

Pitches draft_pitches(const Draft *layer) { return (Pitches){draft_pixels(layer) * layer->shape.c, layer->shape.c, 1}; }

Draft *draft_add(Import *import, const char *type, int from) {
    if (import->layer_count > 2 * MAX_LAYERS) {
        error_set(import->error, STATUS_BAD_INPUT, "a model has at most %d layers", MAX_LAYERS);
        return NULL;
    }
    Draft *layer = APPEND(import->layers, import->layer_count);
    *layer = (Draft){.type = type, .inputs = {from}, .input_count = 1, .shape = import->layers[from].shape};
    return layer;
}

bool draft_set_shape(const Import *import, Draft *layer, int64_t channels, int64_t height, int64_t width) {
    if (channels < 1 || height < 1 || width < 1 || (double)channels * (double)height * (double)width > 0x1p28)
        return REFUSE(import, "it would make %lldx%lldx%lld values of an image", (long long)channels, (long long)height,
                      (long long)width);
    layer->shape = (ImageShape){(int32_t)channels, (int32_t)height, (int32_t)width};
    return true;
}

float *draft_add_tensor(Import *import, Draft *layer, const char *suffix, Sizes shape, const Constant *source) {
    int64_t count = sizes_values(&shape);
    if (source && sizes_values(&source->shape) != count) {
        error_set(import->error, STATUS_BAD_INPUT, "its %s has %lld values, not %lld", suffix + (*suffix == '.'),
                  (long long)sizes_values(&source->shape), (long long)count);
        return NULL;
    }
    if (!spend(import, count, sizeof(float))) return NULL;
    float *values = safetensors_own(&import->result->contents, NEW(float, (size_t)count));
    if (source && source->element == ELEMENT_FLOAT) memcpy(values, source->bytes, (size_t)count * sizeof *values);
    else
        for (int64_t i = 0; source && i < count; i++) values[i] = (float)constant_at(source, i);
    layer->tensors[layer->tensor_count++] = (DraftTensor){suffix, shape, values};
    return values;
}

void draft_name_after(Import *import, Draft *layer, const Constant *tensor) {
    static const char *const endings[] = {"weight", "bias"};
    for (int i = 0; i < 2 && !layer->name && tensor && tensor->name; i++) {
        int length = (int)strlen(tensor->name) - (int)strlen(endings[i]) - 1;
        if (length > 0 && strchr("._", tensor->name[length]) && !strcmp(tensor->name + length + 1, endings[i]))
            layer->name = onnx_keep(&import->file, heap_format("%.*s", length, tensor->name));
    }
}

Value activation_of_images(const Import *import) {
    const Draft *layer = &import->layers[import->layer_count - 1];
    Value value = {.kind = VALUE_ACTIVATION, .layer = import->layer_count - 1, .alone = true};
    value.view.shape = (Sizes){4, {import->batch, layer->shape.c, layer->shape.h, layer->shape.w}};
    loops_add(&value.view.loops, import->batch, draft_pitches(layer).image);
    loops_add(&value.view.loops, layer->shape.c, 1);
    loops_add(&value.view.loops, draft_pixels(layer), layer->shape.c);
    return value;
}

Value activation_like(const Import *import, const Value *like) {
    return (Value){.kind = VALUE_ACTIVATION, .view = like->view, .layer = import->layer_count - 1, .alone = true};
}

bool loops_cover(const Import *import, const Loops *loops, int64_t image_pitch, int64_t length) {
    Loops sorted = loops_sorted(loops), wanted = {0};
    loops_add(&wanted, import->batch, image_pitch);
    loops_add(&wanted, length, 1);
    return loops_equal(&sorted, &wanted);
}

static bool take_part(Import *import, Value *value) {
    Pitches from = draft_pitches(&import->layers[value->layer]);
    int64_t length = sizes_values(&value->view.shape) / import->batch, count = length / from.pixel;
    View view = {.shape = value->view.shape};
    if (!count || length % from.pixel || value->view.offset % from.pixel || value->view.offset + length > from.image ||
        !loops_cover(import, &value->view.loops, from.image, length) ||
        !loops_project(&value->view.loops, from, (Pitches){length, from.pixel, 1}, &view.loops)) {
        for (int axis = 0; axis < view.shape.rank; axis++)
            if (axis_picks_channels(import, value, axis)) return take_channels(import, value, axis);
        return REFUSE(import, "it reads a part of a tensor that is neither a run of whole tokens nor some channels");
    }
    if (length == from.image) return true;
    Draft *layer = draft_add(import, "tokens", value->layer);
    if (!layer) return false;
    snprintf(layer->keys, sizeof layer->keys, " first=%lld count=%lld", (long long)(value->view.offset / from.pixel),
             (long long)count);
    layer->shape = (ImageShape){layer->shape.c, 1, (int32_t)count};
    value->layer = import->layer_count - 1;
    value->view = view;
    return true;
}

bool settle(Import *import, Value *value) {
    if (value->kind == VALUE_CONSTANT) return REFUSE(import, "it is applied to a constant");
    if (value->kind != VALUE_ACTIVATION) return REFUSE(import, "it is applied to the scores of attention");
    return curve_apply(import, value) && take_part(import, value);
}

bool settle_channels(Import *import, Value *value, int axis) {
    Loops loops;
    if (!settle(import, value)) return false;
    if (axis >= value->view.shape.rank) return REFUSE(import, "its input has no axis of channels");
    return (view_loops(&value->view, axis, axis + 1, &loops) &&
            loops_are(&loops, import->layers[value->layer].shape.c, 1)) ||
           take_channels(import, value, axis);
}

bool settle_images(Import *import, Value *value) {
    if (!settle_channels(import, value, 1)) return false;
    const Draft *layer = &import->layers[value->layer];
    Sizes images = {4, {import->batch, layer->shape.c, layer->shape.h, layer->shape.w}};
    Loops pixels;
    return (sizes_equal(&value->view.shape, &images) && view_loops(&value->view, 2, 4, &pixels) &&
            loops_are(&pixels, draft_pixels(layer), layer->shape.c)) ||
           REFUSE(import, "its input is not an image with the height and width that the layer before it gave");
}
