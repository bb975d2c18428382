/* Operators that make constants, mostly the arithmetic on shapes that exporters write around a Reshape. */
#include "nn/onnx/import.h"

#include "base/counting.h"

#include <math.h>
#include <string.h>

static bool import_constant(Import *import, Value *result) {
    const OnnxNode *node = import->node;
    if (!node->property_count || !node->properties[0].value.bytes) return REFUSE(import, "it does not hold numbers");
    *result = constant_value(node->properties[0].value);
    return true;
}

static bool import_constant_of_shape(Import *import, Value *result) {
    const Constant *fill = argument(import, -1, "value");
    Sizes shape;
    if (!read_sizes(import, argument(import, 0, NULL), &shape) || !check_sizes(import, &shape) ||
        !constant_create(import, &shape, !fill || element_is_real(fill->element), NULL, result))
        return false;
    double number = argument_real(import, -1, "value", 0);
    for (int64_t i = sizes_values(&shape); i--;) constant_set(result, i, number);
    return true;
}

static int64_t clamped_axis(int64_t axis, int rank) { return larger(0, smaller(axis < 0 ? axis + rank : axis, rank)); }

static bool import_shape(Import *import, Value *result) {
    const Sizes *shape = &operand(import, 0)->view.shape;
    int64_t first = clamped_axis(argument_integer(import, "start", 0), shape->rank);
    int64_t end = larger(first, clamped_axis(argument_integer(import, "end", shape->rank), shape->rank));
    if (!constant_create(import, &(Sizes){1, {end - first}}, false, NULL, result)) return false;
    for (int64_t axis = first; axis < end; axis++) constant_set(result, axis - first, (double)shape->sizes[axis]);
    return true;
}

static bool import_size(Import *import, Value *result) {
    if (!constant_create(import, &(Sizes){0}, false, NULL, result)) return false;
    constant_set(result, 0, (double)sizes_values(&operand(import, 0)->view.shape));
    return true;
}

static bool import_range(Import *import, Value *result) {
    double start = argument_real(import, 0, NULL, 0), step = argument_real(import, 2, NULL, 1);
    int64_t count = (int64_t)fmin(fmax(ceil((argument_real(import, 1, NULL, 0) - start) / step), 0), 0x1p40);
    if (!constant_create(import, &(Sizes){1, {count}}, element_is_real(argument(import, 0, NULL)->element), NULL,
                         result))
        return false;
    for (int64_t i = 0; i < count; i++) constant_set(result, i, start + (double)i * step);
    return true;
}

/* Between kinds of floating point nothing changes: the precision is the run's to choose. */
static bool cast(Import *import, Element element, Value *result) {
    const Value *x = operand(import, 0);
    bool real = element_is_real(element);
    *result = *x;
    if (x->kind != VALUE_CONSTANT) return real || REFUSE(import, "it rounds to integers");
    if (real && element_is_real(x->constant.element)) return true;
    if (!constant_create(import, &x->view.shape, real, x->constant.name, result)) return false;
    for (int64_t i = sizes_values(&x->view.shape); i--;) {
        double number = constant_at(&x->constant, i);
        constant_set(result, i, element == ELEMENT_BOOL ? number != 0 : number);
    }
    return true;
}

static bool import_cast(Import *import, Value *result) {
    int64_t element = argument_integer(import, "to", 0);
    return element_bytes(element) ? cast(import, (Element)element, result) : REFUSE(import, "its type is not known");
}

static bool import_cast_like(Import *import, Value *result) {
    const Value *like = operand(import, 1);
    return cast(import, like->kind == VALUE_CONSTANT ? like->constant.element : ELEMENT_FLOAT, result);
}

/* The older exporter stores equal parameters once, and gives the others their names with this. */
static bool import_identity(Import *import, Value *result) {
    *result = *operand(import, 0);
    int output = import->node->outputs[0];
    if (result->constant.name && output >= 0) result->constant.name = import->file.values[output].name;
    return true;
}

static bool import_where(Import *import, Value *result) {
    Sizes shape = {0};
    View views[3];
    for (int i = 0; i < 3; i++)
        if (!sizes_broadcast(&shape, &operand(import, i)->view.shape, &shape))
            return REFUSE(import, "its shapes differ");
    const Constant *condition = argument(import, 0, NULL);
    if (!condition || !argument(import, 1, NULL) || !argument(import, 2, NULL)) {
        if (!condition || sizes_values(&condition->shape) != 1)
            return REFUSE(import, "it chooses value by value among tensors that depend on the image");
        *result = *operand(import, constant_at(condition, 0) != 0 ? 1 : 2);
        return sizes_equal(&result->view.shape, &shape) || REFUSE(import, "its shapes differ");
    }
    if (!check_sizes(import, &shape) ||
        !constant_create(import, &shape, element_is_real(argument(import, 1, NULL)->element), NULL, result))
        return false;
    for (int i = 0; i < 3; i++) {
        views[i] = operand(import, i)->view;
        if (!view_expand(&views[i], &shape)) return REFUSE(import, "its shapes differ");
    }
    for (int64_t i = sizes_values(&shape); i--;) {
        int chosen = constant_at(condition, loops_place(&views[0].loops, i)) != 0 ? 1 : 2;
        constant_set(result, i, constant_at(argument(import, chosen, NULL), loops_place(&views[chosen].loops, i)));
    }
    return true;
}

static bool join_constants(Import *import, int axis, const Sizes *shape, Value *result) {
    const Constant *first = argument(import, 0, NULL);
    if (!constant_create(import, shape, element_is_real(first->element), first->name, result)) return false;
    int64_t row = sizes_product(shape, axis, shape->rank), start = 0;
    for (int input = 0; input < import->node->input_count; input++) {
        const Constant *part = argument(import, input, NULL);
        int64_t length = sizes_product(&part->shape, axis, shape->rank);
        for (int64_t i = sizes_values(&part->shape); i--;)
            constant_set(result, i / length * row + start + i % length, constant_at(part, i));
        start += length;
    }
    return true;
}

static bool import_concat(Import *import, Value *result) {
    Sizes shape = operand(import, 0)->view.shape;
    int axis;
    if (!find_axis(import, argument_integer(import, "axis", 0), shape.rank, &axis)) return false;
    bool constant = true;
    int64_t length = 0;
    for (int i = 0; i < import->node->input_count; i++) {
        const Value *part = operand(import, i);
        if (part) shape.sizes[axis] = part->view.shape.sizes[axis];
        if (!part || !sizes_equal(&shape, &part->view.shape)) return REFUSE(import, "its shapes differ");
        length += shape.sizes[axis];
        constant &= part->kind == VALUE_CONSTANT;
    }
    shape.sizes[axis] = length;
    if (import->node->input_count == 1) return import_identity(import, result);
    return check_sizes(import, &shape) &&
           (constant ? join_constants(import, axis, &shape, result) : import_join_layers(import, axis, result));
}

static bool import_gather(Import *import, Value *result) {
    const Value *x = operand(import, 0);
    const Constant *indices = argument(import, 1, NULL);
    const Sizes *from = &x->view.shape;
    int axis;
    if (!find_axis(import, argument_integer(import, "axis", 0), from->rank, &axis)) return false;
    int64_t count = sizes_values(&indices->shape), size = from->sizes[axis];
    if (from->rank - 1 + indices->shape.rank > MAX_RANK) return REFUSE(import, "it has too many dimensions");
    if (!spend(import, count, 1)) return false;
    for (int64_t i = 0; i < count; i++)
        if (constant_integer(indices, i) < -size || constant_integer(indices, i) >= size)
            return REFUSE(import, "an index is out of range");
    Sizes shape = {0};
    for (int i = 0; i < from->rank; i++)
        for (int j = 0; j < (i == axis ? indices->shape.rank : 1); j++)
            shape.sizes[shape.rank++] = i == axis ? indices->shape.sizes[j] : from->sizes[i];
    if (!check_sizes(import, &shape)) return false;
    if (x->kind != VALUE_CONSTANT) {
        *result = *x;
        bool run = count > 0;
        int64_t first = run ? (constant_integer(indices, 0) + size) % size : 0;
        int64_t step = count > 1 ? (constant_integer(indices, 1) + size) % size - first : 1;
        for (int64_t i = 1; run && i < count; i++)
            run = (constant_integer(indices, i) + size) % size == first + i * step;
        if (!run || x->kind != VALUE_ACTIVATION || !view_slice(&result->view, axis, first, count, step))
            return REFUSE(import, "it picks scattered places of a tensor that depends on the image");
        result->view.shape = shape;
        return true;
    }
    if (!constant_create(import, &shape, element_is_real(x->constant.element), x->constant.name, result)) return false;
    int64_t inner = sizes_product(from, axis + 1, from->rank);
    for (int64_t i = sizes_values(&shape); i--;) {
        int64_t index = (constant_integer(indices, i / inner % count) + size) % size;
        constant_set(result, i, constant_at(&x->constant, (i / inner / count * size + index) * inner + i % inner));
    }
    return true;
}

const Operator constant_operators[] = {
    {"Constant", import_constant, 0, 0},  {"ConstantOfShape", import_constant_of_shape, 1, 0},
    {"Shape", import_shape, 1, 1},        {"Size", import_size, 1, 1},
    {"Range", import_range, 3, 0},        {"Cast", import_cast, 1, 1},
    {"CastLike", import_cast_like, 2, 2}, {"Identity", import_identity, 1, 1},
    {"Where", import_where, 3, 3},        {"Concat", import_concat, 1, INT32_MAX},
    {"Gather", import_gather, 2, 1},      {0},
};
