#include "nn/onnx/view.h"

#include <stdlib.h>
#include <string.h>

int64_t sizes_product(const Sizes *shape, int first_axis, int end_axis) {
    int64_t product = 1;
    for (int axis = first_axis; axis < end_axis; axis++)
        if (__builtin_mul_overflow(product, shape->sizes[axis], &product)) return INT64_MAX;
    return product;
}

bool sizes_equal(const Sizes *a, const Sizes *b) {
    return a->rank == b->rank && !memcmp(a->sizes, b->sizes, (size_t)a->rank * sizeof *a->sizes);
}

bool sizes_broadcast(const Sizes *a, const Sizes *b, Sizes *both) {
    const Sizes *shorter = a->rank < b->rank ? a : b;
    Sizes result = a->rank < b->rank ? *b : *a;
    for (int axis = 0; axis < shorter->rank; axis++) {
        int64_t *size = &result.sizes[result.rank - shorter->rank + axis], other = shorter->sizes[axis];
        if (*size == 1) *size = other;
        else if (other != 1 && other != *size) return false;
    }
    *both = result;
    return true;
}

static bool fit(const Loops *loops) { return loops->count <= MAX_LOOPS; }

void loops_add(Loops *loops, int64_t length, int64_t step) {
    if (length == 1 || !fit(loops)) return;
    Loop *last = loops->count ? &loops->items[loops->count - 1] : NULL;
    if (last && last->step == length * step) *last = (Loop){last->length * length, step};
    else if (loops->count++ < MAX_LOOPS) loops->items[loops->count - 1] = (Loop){length, step};
}

void loops_join(Loops *outer, const Loops *inner) {
    if (!fit(inner)) outer->count = inner->count;
    else
        for (int i = 0; i < inner->count; i++) loops_add(outer, inner->items[i].length, inner->items[i].step);
}

bool loops_equal(const Loops *a, const Loops *b) {
    return fit(a) && a->count == b->count && !memcmp(a->items, b->items, (size_t)a->count * sizeof *a->items);
}

bool loops_are(const Loops *loops, int64_t length, int64_t step) {
    Loops one = {0};
    loops_add(&one, length, step);
    return loops_equal(loops, &one);
}

static int by_step(const void *a, const void *b) {
    int64_t first = ((const Loop *)a)->step, second = ((const Loop *)b)->step;
    return (first < second) - (first > second);
}

Loops loops_sorted(const Loops *loops) {
    Loops copy = *loops, sorted = {0};
    if (fit(&copy)) qsort(copy.items, (size_t)copy.count, sizeof(Loop), by_step);
    loops_join(&sorted, &copy);
    return sorted;
}

int64_t loops_place(const Loops *loops, int64_t index) {
    int64_t place = 0;
    for (int i = loops->count - 1; i > 0; i--) {
        place += index % loops->items[i].length * loops->items[i].step;
        index /= loops->items[i].length;
    }
    return loops->count ? place + index * loops->items[0].step : 0;
}

View view_dense(const Sizes *shape) {
    View view = {.shape = *shape};
    loops_add(&view.loops, sizes_values(shape), 1);
    return view;
}

/* Moves the outermost loops, `length` turns of them in all, from `rest` to `taken`. */
static bool take_outer(Loops *rest, int64_t length, Loops *taken) {
    *taken = (Loops){0};
    while (length > 1) {
        if (!rest->count) return false;
        Loop *outer = &rest->items[0];
        if (outer->length > length) {
            if (outer->length % length) return false;
            outer->length /= length;
            loops_add(taken, length, outer->step * outer->length);
            return true;
        }
        if (outer->length < 1 || length % outer->length) return false;
        length /= outer->length;
        loops_add(taken, outer->length, outer->step);
        memmove(outer, outer + 1, (size_t)--rest->count * sizeof *outer);
    }
    return true;
}

bool view_loops(const View *view, int first_axis, int end_axis, Loops *loops) {
    Loops rest = view->loops;
    return fit(&rest) && take_outer(&rest, sizes_product(&view->shape, 0, first_axis), loops) &&
           take_outer(&rest, sizes_product(&view->shape, first_axis, end_axis), loops);
}

bool view_transpose(View *view, const int *order) {
    View result = {.shape.rank = view->shape.rank, .offset = view->offset};
    for (int axis = 0, end; axis < view->shape.rank; axis = end) {
        /* Axes that stay together need not be cut apart. */
        for (end = axis; end < view->shape.rank && order[end] == order[axis] + end - axis; end++)
            result.shape.sizes[end] = view->shape.sizes[order[end]];
        Loops loops;
        if (!view_loops(view, order[axis], order[axis] + end - axis, &loops)) return false;
        loops_join(&result.loops, &loops);
    }
    *view = result;
    return fit(&result.loops);
}

bool view_slice(View *view, int axis, int64_t start, int64_t length, int64_t step) {
    if (length == view->shape.sizes[axis] && step == 1) return true;
    Loops outer, own, inner;
    if (!view_loops(view, 0, axis, &outer) || !view_loops(view, axis, axis + 1, &own) ||
        !view_loops(view, axis + 1, view->shape.rank, &inner))
        return false;
    if (own.count > 1 && length > 1) { /* it must take whole turns of the outermost loop, as after a channel shuffle */
        int64_t turn = view->shape.sizes[axis] / own.items[0].length;
        if (step != 1 || start % turn || length % turn) return false;
        Loops kept = own;
        kept.items[0].length = length / turn;
        loops_join(&outer, &kept);
    } else loops_add(&outer, length, length > 1 ? step * own.items[0].step : 0);
    view->offset += loops_place(&own, start);
    view->shape.sizes[axis] = length;
    loops_join(&outer, &inner);
    view->loops = outer;
    return fit(&outer);
}

bool view_expand(View *view, const Sizes *shape) {
    if (sizes_values(&view->shape) == sizes_values(shape)) {
        view->shape = *shape;
        return true;
    }
    View result = {.shape = *shape, .offset = view->offset};
    for (int axis = 0; axis < shape->rank; axis++) {
        int own = axis - (shape->rank - view->shape.rank);
        Loops loops = {0};
        if (own < 0 || view->shape.sizes[own] == 1) loops_add(&loops, shape->sizes[axis], 0);
        else if (!view_loops(view, own, own + 1, &loops)) return false;
        loops_join(&result.loops, &loops);
    }
    *view = result;
    return fit(&result.loops);
}

bool loops_project(const Loops *loops, Pitches from, Pitches to, Loops *projected) {
    const int64_t old[] = {from.image, from.pixel, from.channel}, new[] = {to.image, to.pixel, to.channel};
    Loops result = {0};
    for (int i = 0; fit(loops) && i < loops->count; i++) {
        Loop loop = loops->items[i];
        if (loop.step < 0) return false;
        /* A joined loop may run over images, pixels and channels at once. It is cut where it passes a pitch. */
        for (int level = 0; level < 3 && loop.step; level++) {
            if (loop.step >= old[level]) {
                if (loop.step % old[level]) return false;
                loop.step = loop.step / old[level] * new[level];
                break;
            }
            if (loop.length * loop.step <= old[level]) continue;
            int64_t inside = old[level] / loop.step;
            if (old[level] % loop.step || loop.length % inside) return false;
            loops_add(&result, loop.length / inside, new[level]);
            loop.length = inside;
        }
        loops_add(&result, loop.length, loop.step);
    }
    *projected = result;
    return fit(loops) && fit(&result);
}
