#include "data/split.h"

#include "base/heap.h"
#include "base/parallel.h"
#include "cu/launch.h"
#include "data/image/image.h"

#include <string.h>

void split_allocate(Split *split, int32_t count, ImageShape shape) {
    split->count = split->stored = count;
    split->labels = NEW(int32_t, count);
    split->originals = (Originals){.pixels = heap_alloc(count, image_values(shape)), .shape = shape};
}

void split_set_shape(Split *split, ImageShape shape, bool resized_crops) {
    split->shape = shape;
    split->fitting =
        fitting_plan(split->fitting.fit, (Extent){shape.h, shape.w}, split->originals.paths, resized_crops);
    split->slot_bytes = (int32_t)fitting_most_pixels(&split->fitting) * shape.c;
}

static Extent resize_into(const Split *split, const Image *image, uint8_t *slot) {
    Resize resize = fitting_resize(&split->fitting, (Extent){image->shape.h, image->shape.w});
    if (resize_changes_nothing(&resize)) memcpy(slot, image->pixels, image_values(image->shape));
    else resize_reference(&resize, image->shape.c, image->pixels, slot);
    return resize.canvas;
}

static Extent fit(const Split *split, const Image *image, uint8_t *slot) {
    if (image->shape.c == split->shape.c) return resize_into(split, image, slot);
    Image converted = {.shape = {split->shape.c, image->shape.h, image->shape.w}};
    converted.pixels = NEW(uint8_t, image_values(converted.shape));
    image_convert(image, split->shape.c, converted.pixels);
    Extent extent = resize_into(split, &converted, slot);
    free(converted.pixels);
    return extent;
}

bool split_fetch(const Split *split, int32_t index, uint8_t *slot, Extent *extent, Error *error) {
    const Originals *originals = &split->originals;
    if (!originals->paths) {
        Image image = {originals_image(originals, index), originals->shape};
        *extent = fit(split, &image, slot);
        return true;
    }
    Image image;
    if (!image_decode_as(originals->paths[index], fitting_least_side(&split->fitting), &split->conversion, &image,
                         error))
        return false;
    int32_t bands = image.shape.c, channels = split->shape.c;
    bool suits = bands == channels || (bands % 2 && image_converts(bands, channels));
    if (suits) *extent = fit(split, &image, slot);
    free(image.pixels);
    return suits || fail(error, "%s: it has %d bands, but the model takes %d channels", originals->paths[index], bands,
                         channels);
}

static void release_originals(Split *split) {
    for (int32_t i = 0; split->originals.paths && i < split->stored; i++) free(split->originals.paths[i]);
    free(split->originals.paths);
    free(split->originals.places);
    SharedMap *mapping = split->originals.mapping;
    if (!mapping) free(split->originals.pixels);
    else if (--mapping->users == 0) {
        file_unmap(&mapping->map);
        free(mapping);
    }
    split->originals = (Originals){0};
}

static bool keep_one(void *shared, int32_t index, Error *error) {
    const Split *split = shared;
    Extent unused;
    return split_fetch(split, index, split->slots + (size_t)index * split->slot_bytes,
                       split->fitting.roomy ? &split->extents[index] : &unused, error);
}

bool split_keep(Split *split, Error *error) {
    if (split->originals.pixels && !split->originals.mapping &&
        image_shapes_equal(split->originals.shape, split->shape)) {
        split->slots = split->originals.pixels;
        split->originals.pixels = NULL;
        return true;
    }
    split->slots = heap_alloc(split->stored, split->slot_bytes);
    if (split->fitting.roomy) split->extents = NEW(Extent, split->stored);
    if (!attempt_all(split->stored, keep_one, split, error)) return false;
    release_originals(split);
    return true;
}

/* Returns the chosen items, and closes the gaps that they leave. NULL for no array. */
static void *extract(void *items, size_t item_bytes, const bool *chosen, int32_t count, int32_t chosen_count) {
    if (!items) return NULL;
    char *taken = heap_alloc(chosen_count, item_bytes), *next[2] = {items, taken};
    for (int32_t i = 0; i < count; i++) {
        memmove(next[chosen[i]], (char *)items + i * item_bytes, item_bytes);
        next[chosen[i]] += item_bytes;
    }
    return taken;
}

static void share_mapping(Originals *from, const bool *chosen, int32_t count, Split *to) {
    if (!from->places) {
        from->places = NEW(int32_t, count);
        for (int32_t i = 0; i < count; i++) from->places[i] = i;
    }
    from->mapping->users++;
    to->originals = *from;
    to->originals.places = extract(from->places, sizeof(int32_t), chosen, count, to->stored);
}

void split_move(Split *from, const bool *chosen, Split *to) {
    int32_t count = from->stored, moved = 0;
    for (int32_t i = 0; i < count; i++) moved += chosen[i];
    Originals *originals = &from->originals;
    *to = (Split){.count = moved, .stored = moved, .originals.shape = originals->shape};
    to->labels = extract(from->labels, sizeof(int32_t), chosen, count, moved);
    to->ids = extract(from->ids, sizeof(ImageId), chosen, count, moved);
    to->originals.paths = extract(originals->paths, sizeof(char *), chosen, count, moved);
    if (originals->mapping) share_mapping(originals, chosen, count, to);
    else to->originals.pixels = extract(originals->pixels, image_values(originals->shape), chosen, count, moved);
    from->count = from->stored = count - moved;
}

void split_free(Split *split) {
    release_originals(split);
    free(split->labels);
    free(split->ids);
    free(split->slots);
    free(split->extents);
    *split = (Split){0};
}
