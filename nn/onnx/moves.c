/* Moves of values that no layer makes: choosing channels, and padding an image. Each becomes a convolution that is
 * never trained and whose filters hold a single 1, so results and gradients stay exact. The filter of a layer that
 * pads by one pixel on the right, with kernel=1x2 pad=0x1:
 *
 *     0 a b c 0   with the filter (0 1)   ->   a b c 0
 */
#include "nn/onnx/import.h"

#include "base/counting.h"
#include "base/text.h"

#include <stdlib.h>

/* Returns the filters, which are all zeros. */
static float *add_fixed_conv(Import *import, int from, Sizes filters, int64_t height, int64_t width) {
    Draft *layer = draft_add(import, "conv", from);
    if (!layer || !draft_set_shape(import, layer, filters.sizes[0], height, width)) return NULL;
    layer->multiplies = layer->fixed = true;
    snprintf(layer->keys, sizeof layer->keys, " kernel=%dx%d", (int)filters.sizes[2], (int)filters.sizes[3]);
    return draft_add_tensor(import, layer, ".weight", filters, NULL);
}

/* A view as the loops of one axis, and those outside and inside it. */
typedef struct {
    Loops outer, own, inner;
} Around;

static bool picks_channels(const Import *import, const Value *value, int axis, Around *loops) {
    const View *view = &value->view;
    const Draft *layer = &import->layers[value->layer];
    if (!view_loops(view, 0, axis, &loops->outer) || !view_loops(view, axis, axis + 1, &loops->own) ||
        !view_loops(view, axis + 1, view->shape.rank, &loops->inner))
        return false;
    Loops others = loops->outer;
    loops_join(&others, &loops->inner);
    others = loops_sorted(&others);
    int64_t first = view->offset, last = view->offset;
    for (const Loop *loop = loops->own.items; loop < loops->own.items + loops->own.count; loop++)
        *(loop->step < 0 ? &first : &last) += (loop->length - 1) * loop->step;
    return first >= 0 && last < layer->shape.c &&
           loops_are(&others, import->batch * draft_pixels(layer), layer->shape.c);
}

bool axis_picks_channels(const Import *import, const Value *value, int axis) {
    Around loops;
    return picks_channels(import, value, axis, &loops);
}

bool take_channels(Import *import, Value *value, int axis) {
    Around loops;
    if (!picks_channels(import, value, axis, &loops))
        return REFUSE(import, "it works along another axis than the channels");
    ImageShape from = import->layers[value->layer].shape;
    int64_t count = value->view.shape.sizes[axis];
    float *filters = add_fixed_conv(import, value->layer, (Sizes){4, {count, from.c, 1, 1}}, from.h, from.w);
    if (!filters) return false;
    for (int64_t i = 0; i < count; i++) filters[i * from.c + value->view.offset + loops_place(&loops.own, i)] = 1;

    View view = {.shape = value->view.shape};
    for (const Loop *loop = loops.outer.items; loop < loops.outer.items + loops.outer.count; loop++)
        loops_add(&view.loops, loop->length, loop->step / from.c * count);
    loops_add(&view.loops, count, 1);
    for (const Loop *loop = loops.inner.items; loop < loops.inner.items + loops.inner.count; loop++)
        loops_add(&view.loops, loop->length, loop->step / from.c * count);
    value->view = view;
    value->layer = import->layer_count - 1;
    return true;
}

bool pad_images(Import *import, const int64_t *before, const int64_t *after, Value *images) {
    ImageShape from = import->layers[images->layer].shape;
    int64_t pad[2], kernel[2];
    for (int i = 0; i < 2; i++) {
        if (smaller(before[i], after[i]) < 0 || larger(before[i], after[i]) >= MAX_WINDOW)
            return REFUSE(import, "its padding is not from 0 to %d pixels", MAX_WINDOW - 1);
        pad[i] = larger(before[i], after[i]);
        kernel[i] = llabs(before[i] - after[i]) + 1;
    }
    float *filters = add_fixed_conv(import, images->layer, (Sizes){4, {from.c, 1, kernel[0], kernel[1]}},
                                    from.h + before[0] + after[0], from.w + before[1] + after[1]);
    if (!filters) return false;
    for (int c = 0; c < from.c; c++) filters[(c * kernel[0] + pad[0] - before[0]) * kernel[1] + pad[1] - before[1]] = 1;
    PHRASE_ADD(import->layers[import->layer_count - 1].keys, "", " pad=%dx%d groups=%d", (int)pad[0], (int)pad[1],
               from.c);
    *images = activation_of_images(import);
    return true;
}
