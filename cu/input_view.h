/* A view is a stored image as one row of one step sees it: which image, and how it is augmented. The kernel and its
 * reference share this file. cu/input_draws.h makes the random choices, and this file turns them into pixels.
 *
 * `shape` and `augment` repeat fields of the arguments, so that the kernel can pass constants. */
#pragma once

#include "cu/input_draws.h"
#include "cu/input_order.h"

/* Along one axis: stored pixels to an output pixel, and how fast a pixel's weight falls with its distance. */
typedef struct {
    float scale, slope;
} Zoom;

SHARED_INLINE Zoom zoom_of(float box_size, int32_t size) {
    Zoom zoom = {box_size / (float)size, 1 / fmaxf(box_size / (float)size, 1)};
    return zoom;
}

typedef struct {
    const uint8_t *pixels;
    int32_t slot, label;
    Extent extent;
    CropBox box;
    Zoom zoom_y, zoom_x;
    int32_t shift_y, shift_x; /* of the crop */
    int32_t slide_y, slide_x; /* of the shift with reflected borders */
    bool flip, vflip;
    float cosine, sine;
    Jitter jitter;
    float mean_grey; /* which contrast is measured from; see view_grey_sample() */
    Rectangle erased;
} ImageView;

SHARED_INLINE int32_t view_slot(const InputArgs *args, int32_t row) {
    if (args->pick == PICK_ROW) return args->rows[row].index;
    const StepState *step = args->step;
    int32_t place = (int32_t)(step->first_sample + step->first_position + row) % args->samples;
    int32_t sample = args->pick == PICK_SHUFFLED ? order_sample(step->seed, step->epoch, args->samples, place) : place;
    return sample % args->stored;
}

SHARED_INLINE void view_find_image(ImageView *view, const InputArgs *args, int32_t augment, int32_t row) {
    Extent whole = {args->shape.h, args->shape.w};
    int32_t slot = view->slot = view_slot(args, row);
    bool gathered = args->pick == PICK_ROW;
    view->pixels = gathered ? args->rows[row].pixels : args->pixels + (int64_t)slot * args->slot_bytes;
    view->label = gathered ? args->rows[row].label : args->labels[slot];
    view->extent = !(augment & AUGMENT_RESIZED_CROP) ? whole
                   : gathered                        ? args->rows[row].extent
                   : args->extents                   ? args->extents[slot]
                                                     : whole;
}

/* Not for filler rows. */
SHARED_INLINE void view_choose(ImageView *view, const InputArgs *args, int32_t augment, int32_t row) {
    const StepState *step = args->step;
    view_find_image(view, args, augment, row);
    uint64_t key = random_draw(random_key(step->seed, RANDOM_AUGMENT, step->step), step->first_position + row);
    view->flip = augment & AUGMENT_FLIP && random_draw(key, 0) & 1;
    view->shift_y = augment & AUGMENT_CROP ? draw_shift(random_draw(key, 1), CROP_PADDING) : 0;
    view->shift_x = augment & AUGMENT_CROP ? draw_shift(random_draw(key, 2), CROP_PADDING) : 0;
    CropBox whole = {0, 0, (float)view->extent.h, (float)view->extent.w};
    view->box = augment & AUGMENT_RESIZED_CROP ? draw_box(random_draw(key, 3), view->extent) : whole;
    view->zoom_y = zoom_of(view->box.h, args->shape.h);
    view->zoom_x = zoom_of(view->box.w, args->shape.w);
    view->vflip = augment & AUGMENT_VFLIP && random_draw(key, 4) & 1;
    if (augment & AUGMENT_ROTATE) {
        float angle = draw_angle(random_draw(key, 5));
        view->cosine = cosf(angle), view->sine = sinf(angle);
    }
    if (augment & AUGMENT_COLOR) view->jitter = draw_jitter(random_draw(key, 6));
    if (augment & AUGMENT_ERASE) view->erased = draw_erased(random_draw(key, 7), args->shape);
    view->slide_y = augment & AUGMENT_SHIFT ? draw_shift(random_draw(key, 8), SHIFT_PADDING) : 0;
    view->slide_x = augment & AUGMENT_SHIFT ? draw_shift(random_draw(key, 9), SHIFT_PADDING) : 0;
    if (augment & AUGMENT_ALT_FLIP) view->flip = draw_alternating_flip(step, view->slot);
}

/* Images are mixed in pairs of neighbours in the global batch. One whose neighbour is another worker's, or filler,
 * stays as it is. */
SHARED_INLINE int32_t view_partner(const StepState *step, int32_t row) {
    int32_t partner = ((step->first_position + row) ^ 1) - step->first_position;
    return partner >= 0 && partner < step->samples ? partner : row;
}

/* A triangle filter along one axis. It widens where the box is shrunk, which keeps fine patterns from aliasing. */
typedef struct {
    int32_t first, end;
    float centre, slope; /* the first is counted from `first` */
} Tent;

SHARED_INLINE Tent tent_at(float index, float start, Zoom zoom, int32_t size) {
    float centre = start + (index + 0.5F) * zoom.scale, radius = fmaxf(zoom.scale, 1);
    float first = floorf(fmaxf(centre - radius + 0.5F, 0));
    Tent tent = {(int32_t)first, (int32_t)fminf(centre + radius + 0.5F, (float)size), centre - 0.5F - first,
                 zoom.slope};
    return tent;
}

SHARED_INLINE float tent_weight(Tent tent, int32_t tap) { return 1 - fabsf((float)tap - tent.centre) * tent.slope; }

/* Adds up the pixels under two tents, and returns the sum of their weights. Tents that cover at most `taps` pixels each
 * can say so, which unrolls the loops; 0 is for any. */
SHARED_INLINE float view_gather(const ImageView *view, ImageShape shape, Tent rows, Tent columns, int32_t taps,
                                int32_t channel, int32_t count, float levels[VECTOR]) {
    float total = 0;
    for (int32_t down = 0; down < (taps ? taps : rows.end - rows.first); down++)
        for (int32_t right = 0; right < (taps ? taps : columns.end - columns.first); right++) {
            bool in_rows = rows.first + down < rows.end, in_columns = columns.first + right < columns.end;
            int32_t row = rows.first + (in_rows ? down : 0), column = columns.first + (in_columns ? right : 0);
            const uint8_t *pixel = view->pixels + (uint32_t)((row * view->extent.w + column) * shape.c + channel);
            float weight = (in_rows ? tent_weight(rows, down) : 0) * (in_columns ? tent_weight(columns, right) : 0);
            total += weight;
            for (int i = 0; i < VECTOR; i++)
                if (i < count) levels[i] += weight * (float)pixel[i];
        }
    return total;
}

SHARED_INLINE void view_resample(const ImageView *view, ImageShape shape, float y, float x, int32_t channel,
                                 int32_t count, float levels[VECTOR]) {
    Tent rows = tent_at(y, view->box.top, view->zoom_y, view->extent.h);
    Tent columns = tent_at(x, view->box.left, view->zoom_x, view->extent.w);
    float shrink = fmaxf(view->zoom_y.scale, view->zoom_x.scale);
    float total = shrink <= 1      ? view_gather(view, shape, rows, columns, 2, channel, count, levels)
                  : shrink <= 1.5F ? view_gather(view, shape, rows, columns, 3, channel, count, levels)
                                   : view_gather(view, shape, rows, columns, 0, channel, count, levels);
    float share = 1 / total;
    for (int i = 0; i < VECTOR; i++) levels[i] *= share;
}

/* How much of a pixel at `at` lies on a side of `size` pixels. Moves `at` onto that side. */
SHARED_INLINE float clamp_to_side(float *at, int32_t size) {
    float within = fminf(fmaxf(*at, 0), (float)(size - 1)), cover = 1 - fabsf(*at - within);
    *at = within;
    return fmaxf(cover, 0);
}

/* The pixel is traced back through the rotation, the flips and the crop, so that the image is resampled only once. */
SHARED_INLINE void view_rotated_pixel(const ImageView *view, ImageShape shape, int32_t y, int32_t x, int32_t channel,
                                      int32_t count, float levels[VECTOR]) {
    float middle_y = (float)(shape.h - 1) / 2, middle_x = (float)(shape.w - 1) / 2;
    float down = (float)y - middle_y, right = (float)x - middle_x;
    float from_y = middle_y + (view->vflip ? -1.0F : 1.0F) * (view->cosine * down + view->sine * right);
    float from_x = middle_x + (view->flip ? -1.0F : 1.0F) * (view->cosine * right - view->sine * down);
    float cover = clamp_to_side(&from_y, shape.h) * clamp_to_side(&from_x, shape.w);
    from_y += (float)view->shift_y, from_x += (float)view->shift_x;
    cover *= clamp_to_side(&from_y, shape.h) * clamp_to_side(&from_x, shape.w);
    if (cover > 0) view_resample(view, shape, from_y, from_x, channel, count, levels);
    for (int i = 0; i < VECTOR; i++) levels[i] *= cover;
}

/* Mirrors a place beyond either end of a side at its last pixel. */
SHARED_INLINE int32_t reflected(int32_t at, int32_t size) {
    if (at >= size) at = 2 * (size - 1) - at;
    return at >= 0 ? at : -at < size ? -at : 0;
}

/* The levels, 0 to 255, of `count` channels from `channel` on, before their colours change. The other levels, and
 * whatever a crop or a rotation brings in, are 0. */
SHARED_INLINE void view_pixel(const ImageView *view, ImageShape shape, int32_t augment, uint32_t pixel, int32_t channel,
                              int32_t count, float levels[VECTOR]) {
    for (int i = 0; i < VECTOR; i++) levels[i] = 0;
    if (augment) {
        int32_t y = (int32_t)(pixel / shape.w), x = (int32_t)(pixel % shape.w);
        if (augment & AUGMENT_SHIFT)
            y = reflected(y + view->slide_y, shape.h), x = reflected(x + view->slide_x, shape.w);
        if (augment & AUGMENT_ROTATE) {
            view_rotated_pixel(view, shape, y, x, channel, count, levels);
            return;
        }
        y = (augment & AUGMENT_VFLIP && view->vflip ? shape.h - 1 - y : y) + view->shift_y;
        x = (view->flip ? shape.w - 1 - x : x) + view->shift_x;
        if (y < 0 || y >= shape.h || x < 0 || x >= shape.w) return;
        if (augment & AUGMENT_RESIZED_CROP) {
            view_resample(view, shape, (float)y, (float)x, channel, count, levels);
            return;
        }
        pixel = y * shape.w + x;
    }
    const uint8_t *bytes = view->pixels + (pixel * shape.c + channel);
    for (int i = 0; i < VECTOR; i++)
        if (i < count) levels[i] = (float)bytes[i];
}

/* Of a whole pixel. Where the channels are not red, green and blue, the mean of the first few. */
SHARED_INLINE float grey_level(ImageShape shape, const float levels[VECTOR]) {
    if (shape.c == 3) return 0.2989F * levels[0] + 0.587F * levels[1] + 0.114F * levels[2];
    float sum = 0;
    for (int i = 0; i < VECTOR; i++) sum += i < shape.c ? levels[i] : 0;
    return sum / (float)(shape.c < VECTOR ? shape.c : VECTOR);
}

/* Each change moves a level away from another, or towards it: black, the image's mean grey, or the pixel's own grey.
 * With `until_contrast`, only those that come before that one are made. */
SHARED_INLINE void view_jitter(const ImageView *view, ImageShape shape, bool until_contrast, float levels[VECTOR]) {
    for (int turn = 0; turn < JITTERS; turn++) {
        int32_t change = view->jitter.order[turn];
        if (change == JITTER_CONTRAST && until_contrast) return;
        if (change == JITTER_SATURATION && shape.c != 3) continue;
        float from = change == JITTER_BRIGHTNESS ? 0
                     : change == JITTER_CONTRAST ? view->mean_grey
                                                 : grey_level(shape, levels);
        for (int i = 0; i < VECTOR; i++)
            if (i < shape.c) levels[i] = fminf(fmaxf(from + view->jitter.factors[turn] * (levels[i] - from), 0), 255);
    }
}

/* The mean grey is taken over a grid of pixels. Each gives a whole number, so that their sum is the same in any order.
 */
enum { GREY_GRID = 16, GREY_SAMPLES = GREY_GRID * GREY_GRID, GREY_UNITS = 4096 };

SHARED_INLINE uint32_t view_grey_sample(const ImageView *view, ImageShape shape, int32_t augment, int32_t sample) {
    int32_t y = (2 * (sample / GREY_GRID) + 1) * shape.h / (2 * GREY_GRID);
    int32_t x = (2 * (sample % GREY_GRID) + 1) * shape.w / (2 * GREY_GRID);
    float levels[VECTOR];
    view_pixel(view, shape, augment, y * shape.w + x, 0, shape.c < VECTOR ? shape.c : VECTOR, levels);
    view_jitter(view, shape, true, levels);
    return (uint32_t)(grey_level(shape, levels) * GREY_UNITS + 0.5F);
}

SHARED_INLINE float mean_of_grey_samples(uint32_t sum) { return (float)sum / (GREY_SAMPLES * GREY_UNITS); }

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

/* What the model gets of one view: `count` channels from `channel` on. Saturation needs all three colours of a pixel.
 */
SHARED_INLINE void view_values(const ImageView *view, const LevelMap *maps, ImageShape shape, int32_t augment,
                               uint32_t pixel, int32_t channel, int32_t count, float values[VECTOR]) {
    bool all_colors = augment & AUGMENT_COLOR && shape.c == 3;
    view_pixel(view, shape, augment, pixel, all_colors ? 0 : channel, all_colors ? 3 : count, values);
    if (augment & AUGMENT_COLOR) view_jitter(view, shape, false, values);
    if (all_colors && channel > 0) values[0] = channel == 1 ? values[1] : values[2];
    bool erased = augment & AUGMENT_ERASE && rectangle_holds(view->erased, shape, pixel);
    for (int i = 0; i < VECTOR; i++)
        if (i < count) values[i] = erased ? 0 : level_normalize(maps, shape, channel + i, values[i]);
}

/* The same of a row, whose own view is the first and whose partner's is the second. `mix` is NULL without mixing. */
SHARED_INLINE void row_values(const ImageView views[2], const Mix *mix, const LevelMap *maps, ImageShape shape,
                              int32_t augment, uint32_t pixel, int32_t channel, int32_t count, float values[VECTOR]) {
    bool pasted = mix && rectangle_holds(mix->pasted, shape, pixel);
    view_values(&views[pasted], maps, shape, augment, pixel, channel, count, values);
    if (!mix || mix->cuts) return;
    float others[VECTOR];
    view_values(&views[1], maps, shape, augment, pixel, channel, count, others);
    for (int i = 0; i < VECTOR; i++)
        if (i < count) values[i] += mix->share * (others[i] - values[i]);
}
