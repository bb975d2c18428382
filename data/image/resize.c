/* Resizing in two passes, across and then down, each a weighted sum under a triangle that widens as the image shrinks.
 * Like Pillow it rounds to bytes after each pass, so that weights trained elsewhere see the pixels they expect. */
#include "data/image/image.h"

#include "base/heap.h"

#include <math.h>
#include <string.h>

/* Up to four channels of a pixel, summed at once. Lanes past the last channel compute rubbish that is overwritten. */
enum { LANES = 4 };
typedef float Lanes __attribute__((vector_size(LANES * sizeof(float))));

/* Output i is the sum of `taps` inputs from firsts[i] on, under weights[i * taps] onwards. */
typedef struct {
    int32_t outputs, taps;
    int32_t *firsts;
    float *weights;
} Filter;

/* For the central `kept` of the `scaled` outputs that `size` inputs become. */
static Filter filter_create(int32_t size, int32_t scaled, int32_t kept) {
    double scale = (double)size / scaled, radius = fmax(scale, 1), skipped = nearbyint((scaled - kept) / 2.0);
    int32_t taps = (int32_t)fmin(ceil(2 * radius), size);
    Filter filter = {kept, taps, NEW(int32_t, kept), NEW(float, (size_t)kept *taps)};
    for (int32_t i = 0; i < kept; i++) {
        double centre = (skipped + i + 0.5) * scale;
        int32_t first = filter.firsts[i] = (int32_t)fmin(fmax(centre - radius + 0.5, 0), size - taps);
        float *weights = filter.weights + (size_t)i * taps, total = 0;
        for (int32_t tap = 0; tap < taps; tap++)
            total += weights[tap] = (float)fmax(1 - fabs(first + tap + 0.5 - centre) / radius, 0);
        for (int32_t tap = 0; tap < taps; tap++) weights[tap] /= total;
    }
    return filter;
}

static void filter_free(Filter *filter) {
    free(filter->firsts);
    free(filter->weights);
}

static void round_row(const float *restrict sums, size_t count, uint8_t *restrict out) {
    for (size_t i = 0; i < count; i++) out[i] = (uint8_t)(int32_t)(sums[i] + 0.5F);
}

/* Both rows have LANES floats to spare. */
static inline void sum_across(Filter filter, int32_t taps, int32_t channels, const float *restrict row,
                              float *restrict sums) {
    for (int32_t x = 0; x < filter.outputs; x++)
        for (int32_t c = 0; c < channels; c += LANES) {
            const float *from = row + filter.firsts[x] * channels + c, *weights = filter.weights + (size_t)x * taps;
            Lanes sum = {0}, pixel;
            for (int32_t tap = 0; tap < taps; tap++, from += channels) {
                memcpy(&pixel, from, sizeof pixel);
                sum += weights[tap] * pixel;
            }
            memcpy(sums + x * channels + c, &sum, sizeof sum);
        }
}

/* The loops are so short that it pays to let the compiler know their lengths in the usual cases. */
static void filter_across(Filter filter, int32_t channels, const float *row, float *sums) {
    if (channels != 3) sum_across(filter, filter.taps, channels, row, sums);
    else if (filter.taps == 2) sum_across(filter, 2, 3, row, sums);
    else if (filter.taps == 3) sum_across(filter, 3, 3, row, sums);
    else if (filter.taps == 4) sum_across(filter, 4, 3, row, sums);
    else sum_across(filter, filter.taps, 3, row, sums);
}

static void filter_down(Filter filter, int32_t y, const uint8_t *restrict rows, size_t length, float *restrict sums) {
    memset(sums, 0, length * sizeof *sums);
    for (int32_t tap = 0; tap < filter.taps; tap++, rows += length) {
        float weight = filter.weights[(size_t)y * filter.taps + tap];
        if (weight == 0) continue;
        for (size_t i = 0; i < length; i++) sums[i] += weight * (float)rows[i];
    }
}

void image_resize(const Image *image, Extent scaled, Extent crop, uint8_t *out) {
    ImageShape shape = image->shape;
    Filter across = filter_create(shape.w, scaled.w, crop.w), down = filter_create(shape.h, scaled.h, crop.h);
    size_t in_length = (size_t)shape.w * shape.c, length = (size_t)crop.w * shape.c;
    int32_t top = down.firsts[0], bottom = down.firsts[crop.h - 1] + down.taps;
    float *row = NEW(float, in_length + LANES), *sums = NEW(float, length + LANES);
    uint8_t *narrowed = heap_resize(NULL, bottom - top, length);

    for (int32_t y = top; y < bottom; y++) {
        const uint8_t *bytes = image->pixels + y * in_length;
        for (size_t i = 0; i < in_length; i++) row[i] = bytes[i];
        filter_across(across, shape.c, row, sums);
        round_row(sums, length, narrowed + (y - top) * length);
    }
    for (int32_t y = 0; y < crop.h; y++) {
        filter_down(down, y, narrowed + (down.firsts[y] - top) * length, length, sums);
        round_row(sums, length, out + y * length);
    }
    free(narrowed);
    free(sums);
    free(row);
    filter_free(&down);
    filter_free(&across);
}
