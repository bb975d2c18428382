#include "cu/resize.h"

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
    Weight *weights;
} Taps;

Filter filter_plan(int32_t size, int32_t scaled, int32_t kept, bool bicubic) {
    Filter filter = {size, scaled, kept, (int32_t)nearbyint((scaled - kept) / 2.0), .bicubic = bicubic};
    filter.taps = (int32_t)fmin(ceil((bicubic ? 4 : 2) * filter_unit(filter)), size);
    return filter;
}

static bool passes_through(Filter filter, int32_t canvas) {
    return filter.size == filter.scaled && filter.size == filter.kept && filter.size == canvas;
}

bool resize_changes_nothing(const Resize *resize) {
    return passes_through(resize->across, resize->canvas.w) && passes_through(resize->down, resize->canvas.h);
}

static Taps taps_create(Filter filter) {
    Taps taps = {filter.kept, filter.taps, NEW(int32_t, filter.kept), NEW(Weight, (size_t)filter.kept * filter.taps)};
    for (int32_t i = 0; i < filter.kept; i++)
        taps.firsts[i] = filter_weights(filter, i, taps.weights + (size_t)i * filter.taps);
    return taps;
}

static void taps_free(Taps *taps) {
    free(taps->firsts);
    free(taps->weights);
}

static void round_row(const float *restrict sums, size_t count, uint8_t *restrict out) {
    for (size_t i = 0; i < count; i++) out[i] = filter_round(sums[i]);
}

/* Both rows have LANES floats to spare. */
static inline void sum_across(Taps across, int32_t taps, int32_t channels, const float *restrict row,
                              float *restrict sums) {
    for (int32_t x = 0; x < across.outputs; x++)
        for (int32_t c = 0; c < channels; c += LANES) {
            const float *from = row + across.firsts[x] * channels + c;
            const Weight *weights = across.weights + (size_t)x * taps;
            Lanes sum = {0}, pixel;
            for (int32_t tap = 0; tap < taps; tap++, from += channels) {
                memcpy(&pixel, from, sizeof pixel);
                sum += weights[tap].real * pixel;
            }
            memcpy(sums + x * channels + c, &sum, sizeof sum);
        }
}

/* The loops are so short that it pays to let the compiler know their lengths in the usual cases. */
static void filter_across(Taps across, int32_t channels, const float *row, float *sums) {
    if (channels != 3) sum_across(across, across.taps, channels, row, sums);
    else if (across.taps == 2) sum_across(across, 2, 3, row, sums);
    else if (across.taps == 3) sum_across(across, 3, 3, row, sums);
    else if (across.taps == 4) sum_across(across, 4, 3, row, sums);
    else sum_across(across, across.taps, 3, row, sums);
}

static void filter_down(Taps down, int32_t y, const uint8_t *restrict rows, size_t length, float *restrict sums) {
    memset(sums, 0, length * sizeof *sums);
    for (int32_t tap = 0; tap < down.taps; tap++, rows += length) {
        float weight = down.weights[(size_t)y * down.taps + tap].real;
        if (weight == 0) continue;
        for (size_t i = 0; i < length; i++) sums[i] += weight * (float)rows[i];
    }
}

static void fixed_across(Taps across, int32_t channels, const uint8_t *restrict row, uint8_t *restrict out) {
    for (int32_t x = 0; x < across.outputs; x++)
        for (int32_t c = 0; c < channels; c++) {
            const uint8_t *from = row + across.firsts[x] * channels + c;
            const Weight *weights = across.weights + (size_t)x * across.taps;
            int32_t sum = 0;
            for (int32_t tap = 0; tap < across.taps; tap++) sum += weights[tap].fixed * from[tap * channels];
            *out++ = filter_round_fixed(sum);
        }
}

static void fixed_down(Taps down, int32_t y, const uint8_t *restrict rows, size_t length, uint8_t *restrict out) {
    int32_t *sums = NEW(int32_t, length);
    for (int32_t tap = 0; tap < down.taps; tap++, rows += length) {
        int32_t weight = down.weights[(size_t)y * down.taps + tap].fixed;
        for (size_t i = 0; i < length; i++) sums[i] += weight * rows[i];
    }
    for (size_t i = 0; i < length; i++) out[i] = filter_round_fixed(sums[i]);
    free(sums);
}

void resize_reference(const Resize *resize, int32_t channels, const uint8_t *pixels, uint8_t *out) {
    Taps across = taps_create(resize->across), down = taps_create(resize->down);
    size_t in_length = (size_t)resize->across.size * channels, length = (size_t)across.outputs * channels;
    int32_t top = down.firsts[0], bottom = down.firsts[down.outputs - 1] + down.taps;
    float *row = NEW(float, in_length + LANES), *sums = NEW(float, length + LANES);
    uint8_t *narrowed = heap_resize(NULL, bottom - top, length);

    for (int32_t y = top; y < bottom; y++) {
        const uint8_t *bytes = pixels + y * in_length;
        if (resize->across.fixed_point) {
            fixed_across(across, channels, bytes, narrowed + (y - top) * length);
            continue;
        }
        for (size_t i = 0; i < in_length; i++) row[i] = bytes[i];
        filter_across(across, channels, row, sums);
        round_row(sums, length, narrowed + (y - top) * length);
    }
    Extent canvas = resize->canvas, spare = {canvas.h - down.outputs, canvas.w - across.outputs};
    size_t pitch = (size_t)canvas.w * channels;
    if (spare.h || spare.w) memset(out, 0, canvas.h * pitch);
    out += spare.h / 2 * pitch + (size_t)(spare.w / 2) * channels;
    for (int32_t y = 0; y < down.outputs; y++) {
        const uint8_t *rows = narrowed + (down.firsts[y] - top) * length;
        if (resize->down.fixed_point) {
            fixed_down(down, y, rows, length, out + y * pitch);
            continue;
        }
        filter_down(down, y, rows, length, sums);
        round_row(sums, length, out + y * pitch);
    }
    free(narrowed);
    free(sums);
    free(row);
    taps_free(&down);
    taps_free(&across);
}
