/* Operators that only move values. On an activation they change its view. On a constant they do the same, and the
 * values are then copied into that order. */
#include "nn/onnx/import.h"

#include "base/counting.h"

#include <string.h>

/* `moved` is false if the view could not follow. */
static bool finish_moving(Import *import, const Value *x, bool moved, const View *view, Value *result) {
    if (x->kind != VALUE_CONSTANT && x->kind != VALUE_ACTIVATION)
        return REFUSE(import, "it is applied to the scores of attention");
    if (!moved) return REFUSE(import, "it mixes axes in a way that no layer reads");
    *result = *x;
    result->view = *view;
    int64_t count = sizes_values(&view->shape);
    if (x->kind == VALUE_ACTIVATION) return count > 0 || REFUSE(import, "it leaves no values");
    if (loops_are(&view->loops, count, 1) || !count) {
        Constant same = x->constant;
        same.shape = view->shape;
        if (count) same.bytes += view->offset * element_bytes(same.element);
        *result = constant_value(same);
        return true;
    }
    if (!constant_create(import, &view->shape, element_is_real(x->constant.element), x->constant.name, result))
        return false;
    for (int64_t i = 0; i < count; i++)
        constant_set(result, i, constant_at(&x->constant, view->offset + loops_place(&view->loops, i)));
    return true;
}

static bool finish(Import *import, bool moved, const View *view, Value *result) {
    return finish_moving(import, operand(import, 0), moved, view, result);
}

static bool reshape(Import *import, const Sizes *shape, Value *result) {
    View view = operand(import, 0)->view;
    if (!check_sizes(import, shape)) return false;
    if (sizes_values(shape) != sizes_values(&view.shape))
        return REFUSE(import, "its shape has %lld values, but its input has %lld at a batch of %lld",
                      (long long)sizes_values(shape), (long long)sizes_values(&view.shape), (long long)import->batch);
    view.shape = *shape;
    return finish(import, true, &view, result);
}

static bool import_reshape(Import *import, Value *result) {
    const Sizes *from = &operand(import, 0)->view.shape;
    Sizes shape;
    if (!read_sizes(import, argument(import, 1, NULL), &shape)) return false;
    int open = -1;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.sizes[axis] == -1 && open < 0) shape.sizes[open = axis] = 1;
        else if (!shape.sizes[axis] && axis < from->rank && !argument_integer(import, "allowzero", 0))
            shape.sizes[axis] = from->sizes[axis];
    if (open >= 0) shape.sizes[open] = sizes_values(from) / larger(1, sizes_values(&shape));
    return reshape(import, &shape, result);
}

static bool import_flatten(Import *import, Value *result) {
    const Sizes *from = &operand(import, 0)->view.shape;
    int64_t given = argument_integer(import, "axis", 1);
    int axis = from->rank;
    if (given != from->rank && !find_axis(import, given, from->rank, &axis)) return false;
    return reshape(import, &(Sizes){2, {sizes_product(from, 0, axis), sizes_product(from, axis, from->rank)}}, result);
}

static bool import_squeeze(Import *import, Value *result) {
    const Sizes *from = &operand(import, 0)->view.shape;
    const Constant *axes = argument(import, 1, "axes");
    bool listed[MAX_RANK];
    if (!read_axes(import, axes, from->rank, listed)) return false;
    Sizes shape = {0};
    for (int axis = 0; axis < from->rank; axis++)
        if (axes ? !listed[axis] : from->sizes[axis] != 1) shape.sizes[shape.rank++] = from->sizes[axis];
    return reshape(import, &shape, result);
}

static bool import_unsqueeze(Import *import, Value *result) {
    const Sizes *from = &operand(import, 0)->view.shape;
    const Constant *axes = argument(import, 1, "axes");
    int64_t rank = from->rank + (axes ? sizes_values(&axes->shape) : 0);
    if (rank > MAX_RANK) return REFUSE(import, "it has more than %d dimensions", MAX_RANK);
    bool listed[MAX_RANK];
    if (!read_axes(import, axes, (int)rank, listed)) return false;
    Sizes shape = {.rank = (int)rank};
    for (int axis = 0, old = 0; axis < rank; axis++) shape.sizes[axis] = listed[axis] ? 1 : from->sizes[old++];
    return reshape(import, &shape, result);
}

static bool import_transpose(Import *import, Value *result) {
    View view = operand(import, 0)->view;
    const Constant *given = argument(import, -1, "perm");
    int rank = view.shape.rank, order[MAX_RANK] = {0};
    bool listed[MAX_RANK];
    if (!read_axes(import, given, rank, listed)) return false;
    if (given && sizes_values(&given->shape) != rank) return REFUSE(import, "perm does not name every axis");
    for (int axis = 0; axis < rank; axis++)
        order[axis] = given ? (int)(constant_integer(given, axis) + rank) % rank : rank - 1 - axis;
    return finish(import, view_transpose(&view, order), &view, result);
}

static bool import_expand(Import *import, Value *result) {
    View view = operand(import, 0)->view;
    Sizes shape;
    if (!read_sizes(import, argument(import, 1, NULL), &shape)) return false;
    if (!sizes_broadcast(&shape, &view.shape, &shape)) return REFUSE(import, "its shapes differ");
    return check_sizes(import, &shape) && finish(import, view_expand(&view, &shape), &view, result);
}

/* Python's slice.indices(). */
static bool slice_axis(View *view, int axis, int64_t start, int64_t end, int64_t step) {
    int64_t size = view->shape.sizes[axis], least = step < 0 ? -1 : 0;
    start = larger(least, smaller(start < 0 ? start + size : start, size + least));
    end = larger(least, smaller(end < 0 ? end + size : end, size + least));
    int64_t length = larger(0, step > 0 ? divide_up(end - start, step) : divide_up(start - end, -step));
    return view_slice(view, axis, length ? start : 0, length, step);
}

static bool import_slice(Import *import, Value *result) {
    View view = operand(import, 0)->view;
    Sizes starts, ends, axes, steps;
    if (!read_sizes(import, argument(import, 1, NULL), &starts) ||
        !read_sizes(import, argument(import, 2, NULL), &ends) ||
        !read_sizes(import, argument(import, 3, NULL), &axes) || !read_sizes(import, argument(import, 4, NULL), &steps))
        return false;
    bool moved = true;
    for (int i = 0, axis; moved && i < starts.rank; i++) {
        int64_t step = i < steps.rank ? steps.sizes[i] : 1;
        if (!step || i >= ends.rank) return REFUSE(import, "a step is 0, or an end is missing");
        if (!find_axis(import, i < axes.rank ? axes.sizes[i] : i, view.shape.rank, &axis)) return false;
        moved = slice_axis(&view, axis, starts.sizes[i], ends.sizes[i], step);
    }
    return finish(import, moved, &view, result);
}

static bool take_slice(Import *import, const Value *whole, int axis, int64_t start, int64_t length, Value *result) {
    View view = whole->view;
    if (length < 0 || length > view.shape.sizes[axis] - start) return REFUSE(import, "its parts do not add up");
    bool taken = finish_moving(import, whole, view_slice(&view, axis, start, length, 1), &view, result);
    result->alone = false;
    return taken;
}

static bool import_split(Import *import, Value *results) {
    const Value *whole = operand(import, 0);
    const Constant *lengths = argument(import, 1, "split");
    int axis, parts = import->node->output_count;
    if (!find_axis(import, argument_integer(import, "axis", 0), whole->view.shape.rank, &axis)) return false;
    if (lengths && sizes_values(&lengths->shape) != parts) return REFUSE(import, "it has another number of outputs");
    int64_t size = whole->view.shape.sizes[axis], start = 0;
    for (int i = 0; i < parts; i++) {
        int64_t length = lengths ? constant_integer(lengths, i) : smaller(divide_up(size, parts), size - start);
        if (!take_slice(import, whole, axis, start, length, &results[i])) return false;
        start += length;
    }
    return true;
}

/* Without its optimizer, the exporter writes torch.split() as this and a SequenceAt for each part. */
static bool import_split_to_sequence(Import *import, Value *result) {
    *result = (Value){VALUE_PARTS, .constant = *argument(import, 1, NULL), .whole = operand(import, 0),
                      .axis = argument_integer(import, "axis", 0)};
    return true;
}

/* A single length holds for all parts, and the last has what is left. */
static bool import_sequence_at(Import *import, Value *result) {
    const Value *parts = operand(import, 0);
    const Constant *lengths = &parts->constant, *position = argument(import, 1, NULL);
    int axis;
    if (parts->kind != VALUE_PARTS || sizes_values(&position->shape) != 1)
        return REFUSE(import, "it does not take one part of a split tensor");
    if (!find_axis(import, parts->axis, parts->whole->view.shape.rank, &axis)) return false;
    int64_t size = parts->whole->view.shape.sizes[axis], wanted = constant_integer(position, 0), start = 0;
    if (!spend(import, larger(wanted, 0), 1)) return false;
    for (int64_t i = 0; i <= wanted && (!lengths->shape.rank || i < sizes_values(&lengths->shape)); i++) {
        int64_t length =
            lengths->shape.rank ? constant_integer(lengths, i) : smaller(constant_integer(lengths, 0), size - start);
        if (length <= 0 || length > size - start) break;
        if (i == wanted) return take_slice(import, parts->whole, axis, start, length, result);
        start += length;
    }
    return REFUSE(import, "there is no part %lld", (long long)wanted);
}

/* `pads` has what comes before on each axis, and then what comes after. */
static bool import_pad(Import *import, Value *result) {
    const Constant *pads = argument(import, 1, NULL);
    int64_t count = sizes_values(&pads->shape), sides[8] = {0};
    if (!spend(import, count, 1)) return false;
    bool any = false;
    for (int64_t i = 0; i < count; i++) any |= constant_at(pads, i) != 0;
    *result = *operand(import, 0);
    if (!any) return true;
    for (int i = 0; count == COUNT_OF(sides) && i < count; i++) sides[i] = constant_integer(pads, i);
    const char *mode = argument_text(import, "mode");
    if (count != COUNT_OF(sides) || sides[0] || sides[1] || sides[4] || sides[5] || operand(import, 3) ||
        (*mode && strcmp(mode, "constant") != 0) || argument_real(import, 2, NULL, 0) != 0)
        return REFUSE(import, "only zeros around an image are supported");
    if (!settle_images(import, operand(import, 0))) return false;
    *result = *operand(import, 0);
    return pad_images(import, sides + 2, sides + 6, result);
}

const Operator shape_operators[] = {
    {"Reshape", import_reshape, 2, 1},
    {"Flatten", import_flatten, 1, 1},
    {"Squeeze", import_squeeze, 1, 1},
    {"Unsqueeze", import_unsqueeze, 1, 1},
    {"Transpose", import_transpose, 1, 1},
    {"Expand", import_expand, 2, 1},
    {"Slice", import_slice, 3, 1},
    {"Split", import_split, 1, 1},
    {"SplitToSequence", import_split_to_sequence, 2, 1},
    {"SequenceAt", import_sequence_at, 2, 1},
    {"Pad", import_pad, 2, 1},
    {0},
};
