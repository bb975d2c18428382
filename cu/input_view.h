/* A view is a stored image as one row of one step sees it: which image, and how it is augmented. The kernel and its
 * reference share this file. The augmentations are torchvision's RandomResizedCrop, RandomCrop and
 * RandomHorizontalFlip.
 *
 * `shape` and `augment` repeat fields of the arguments, so that the kernel can pass constants. */
#pragma once

#include "cu/input.h"
#include "cu/input_order.h"

#ifndef __CUDACC_RTC__
#include <math.h>
#endif

/* In pixels of the stored image, not rounded. */
typedef struct {
    float top, left, h, w;
} CropBox;

typedef struct {
    const uint8_t *pixels;
    int32_t slot;
    Extent extent;
    CropBox box;
    int32_t shift_y, shift_x;
    bool flip;
} ImageView;

/* 8% to 100% of the area, at 3:4 to 4:3. If ten draws do not fit, the largest such box in the centre. */
SHARED_INLINE CropBox view_draw_box(uint64_t key, Extent extent) {
    float full_h = (float)extent.h, full_w = (float)extent.w, widest = 4.0F / 3;
    for (int draw = 0; draw < 40; draw += 4) {
        float area = full_h * full_w * (0.08F + 0.92F * random_uniform(random_draw(key, draw)));
        float aspect = expf(logf(widest) * (2 * random_uniform(random_draw(key, draw + 1)) - 1));
        float h = sqrtf(area / aspect), w = h * aspect;
        CropBox box = {(full_h - h) * random_uniform(random_draw(key, draw + 2)),
                       (full_w - w) * random_uniform(random_draw(key, draw + 3)), h, w};
        if (h <= full_h && w <= full_w) return box;
    }
    float h = fminf(full_h, full_w * widest), w = fminf(full_w, full_h * widest);
    CropBox centre = {(full_h - h) / 2, (full_w - w) / 2, h, w};
    return centre;
}

SHARED_INLINE int32_t view_draw_shift(uint64_t bits) {
    return (int32_t)((uint32_t)bits % (2 * CROP_PADDING + 1)) - CROP_PADDING;
}

SHARED_INLINE int32_t view_slot(const InputArgs *args, int32_t row) {
    if (args->pick == PICK_ROW) return row;
    const StepState *step = args->step;
    int32_t place = (int32_t)(step->first_sample + step->first_position + row) % args->samples;
    int32_t sample = args->pick == PICK_SHUFFLED ? order_sample(step->seed, step->epoch, args->samples, place) : place;
    return sample % args->stored;
}

/* Not for filler rows. */
SHARED_INLINE void view_choose(ImageView *view, const InputArgs *args, int32_t augment, int32_t row) {
    const StepState *step = args->step;
    view->slot = view_slot(args, row);
    view->pixels = args->pixels + (int64_t)view->slot * args->slot_bytes;

    uint64_t key = random_draw(random_key(step->seed, RANDOM_AUGMENT, step->step), step->first_position + row);
    view->flip = augment & AUGMENT_FLIP && random_draw(key, 0) & 1;
    view->shift_y = augment & AUGMENT_CROP ? view_draw_shift(random_draw(key, 1)) : 0;
    view->shift_x = augment & AUGMENT_CROP ? view_draw_shift(random_draw(key, 2)) : 0;
    if (!(augment & AUGMENT_RESIZED_CROP)) return;
    Extent whole = {args->shape.h, args->shape.w};
    view->extent = args->extents ? args->extents[view->slot] : whole;
    view->box = view_draw_box(random_draw(key, 3), view->extent);
}

/* A triangle filter along one axis. It widens where the box is shrunk, which keeps fine patterns from aliasing. */
typedef struct {
    float centre, slope;
    int32_t first, end;
} Tent;

SHARED_INLINE Tent tent_at(int32_t index, float start, float scale, int32_t size) {
    float centre = start + ((float)index + 0.5F) * scale, radius = fmaxf(scale, 1);
    Tent tent = {centre - 0.5F, 1 / radius, (int32_t)fmaxf(centre - radius + 0.5F, 0),
                 (int32_t)fminf(centre + radius + 0.5F, (float)size)};
    return tent;
}

SHARED_INLINE float tent_weight(Tent tent, int32_t at) { return 1 - fabsf((float)at - tent.centre) * tent.slope; }

SHARED_INLINE void view_resample(const ImageView *view, ImageShape shape, int32_t y, int32_t x, int32_t channel,
                                 int32_t count, float levels[VECTOR]) {
    Tent rows = tent_at(y, view->box.top, view->box.h / (float)shape.h, view->extent.h);
    Tent columns = tent_at(x, view->box.left, view->box.w / (float)shape.w, view->extent.w);
    float total = 0;
    for (int32_t row = rows.first; row < rows.end; row++)
        for (int32_t column = columns.first; column < columns.end; column++) {
            const uint8_t *pixel = view->pixels + ((row * view->extent.w + column) * shape.c + channel);
            float weight = tent_weight(rows, row) * tent_weight(columns, column);
            total += weight;
            for (int i = 0; i < VECTOR; i++)
                if (i < count) levels[i] += weight * (float)pixel[i];
        }
    for (int i = 0; i < VECTOR; i++)
        if (i < count) levels[i] /= total;
}

/* The levels, 0 to 255, of `count` channels from `channel` on. The other levels, and the crop's padding, are 0. */
SHARED_INLINE void view_pixel(const ImageView *view, ImageShape shape, int32_t augment, uint32_t pixel, int32_t channel,
                              int32_t count, float levels[VECTOR]) {
    for (int i = 0; i < VECTOR; i++) levels[i] = 0;
    if (augment) {
        int32_t y = (int32_t)(pixel / shape.w), x = (int32_t)(pixel % shape.w);
        y += view->shift_y;
        x = (view->flip ? shape.w - 1 - x : x) + view->shift_x;
        if (y < 0 || y >= shape.h || x < 0 || x >= shape.w) return;
        if (augment & AUGMENT_RESIZED_CROP) {
            view_resample(view, shape, y, x, channel, count, levels);
            return;
        }
        pixel = y * shape.w + x;
    }
    const uint8_t *bytes = view->pixels + (pixel * shape.c + channel);
    for (int i = 0; i < VECTOR; i++)
        if (i < count) levels[i] = (float)bytes[i];
}

/* A channel's normalisation without a division: value = (level - offset) * scale. */
typedef struct {
    float offset, scale;
} LevelMap;

SHARED_INLINE LevelMap level_map(const Normalization *normalization, int32_t index) {
    LevelMap map = {255 * normalization->mean[index], 1 / (255 * normalization->std[index])};
    return map;
}

SHARED_INLINE float level_normalize(const LevelMap *maps, ImageShape shape, int32_t channel, float level) {
    LevelMap map = maps[shape.c <= NORMALIZED_CHANNELS ? channel : 0];
    return (level - map.offset) * map.scale;
}
