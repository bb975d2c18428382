/* Resizing an image of bytes as Pillow does: across and then down, each pass a weighted sum under a filter that widens
 * as the image shrinks, rounded to bytes. Weights that were trained elsewhere then see the pixels they expect.
 *
 * The CPU (cu/resize.c) and the GPU (cu/jpeg/resize.cu) must give the same bytes. So both take the weights from here,
 * add the taps in the same order, and round every product by itself instead of fusing it into the sum.
 * Sums in floats are within a level of Pillow's. Sums in its own fixed point equal them, which published weights
 * notice. */
#pragma once

#include "cu/input.h"

/* One axis. `size` inputs would become `scaled` outputs, of which `kept` are computed, after the first `skipped`. */
typedef struct {
    int32_t size, scaled, kept, skipped;
    int32_t taps; /* inputs to an output */
    bool bicubic; /* else bilinear */
    bool fixed_point;
} Filter;

typedef union {
    float real;
    int32_t fixed; /* with FRACTION_BITS */
} Weight;

enum { FRACTION_BITS = 22, FIXED_HALF = 1 << (FRACTION_BITS - 1) };

/* The kept pixels go into the centre of a canvas, which is black around them. */
typedef struct {
    Filter across, down;
    Extent canvas;
} Resize;

#ifdef __CUDA_ARCH__
SHARED_INLINE float unfused_product(float a, float b) { return __fmul_rn(a, b); }
SHARED_INLINE double unfused_double_product(double a, double b) { return __dmul_rn(a, b); }
#else
SHARED_INLINE float unfused_product(float a, float b) { return a * b; }
SHARED_INLINE double unfused_double_product(double a, double b) { return a * b; }
#endif

/* How many inputs make one unit of the filter's width. */
SHARED_INLINE double filter_unit(Filter filter) {
    return filter.size > filter.scaled ? (double)filter.size / filter.scaled : 1;
}

/* A triangle, or Keys' cubic with a = -0.5, at a distance `x` from its centre. */
SHARED_INLINE double filter_curve(bool bicubic, double x) {
    if (x < 0) x = -x;
    if (x >= (bicubic ? 2 : 1)) return 0;
    if (!bicubic) return 1 - x;
    double square = unfused_double_product(x, x), cube = unfused_double_product(square, x);
    if (x < 1) return unfused_double_product(1.5, cube) - unfused_double_product(2.5, square) + 1;
    return unfused_double_product(2.5, square) - unfused_double_product(0.5, cube) - unfused_double_product(4, x) + 2;
}

/* Writes the weights of kept output number `index`, and returns the input that the first is for. */
SHARED_INLINE int32_t filter_weights(Filter filter, int32_t index, Weight *weights) {
    double centre = unfused_double_product(filter.skipped + index + 0.5, (double)filter.size / filter.scaled);
    double unit = filter_unit(filter), start = centre - (filter.bicubic ? unit + unit : unit) + 0.5;
    int32_t last = filter.size - filter.taps, first = start < 0 ? 0 : start > last ? last : (int32_t)start;
    float total = 0;
    double precise_total = 0;
    for (int32_t tap = 0; tap < filter.taps; tap++) {
        double height = filter_curve(filter.bicubic, (first + tap + 0.5 - centre) / unit);
        total += weights[tap].real = (float)height;
        precise_total += height;
    }
    for (int32_t tap = 0; tap < filter.taps && !filter.fixed_point; tap++) weights[tap].real /= total;
    for (int32_t tap = 0; tap < filter.taps && filter.fixed_point; tap++) {
        double share = filter_curve(filter.bicubic, (first + tap + 0.5 - centre) / unit) / precise_total;
        weights[tap].fixed = (int32_t)(share * (1 << FRACTION_BITS) + (share < 0 ? -0.5 : 0.5));
    }
    return first;
}

SHARED_INLINE uint32_t clamp_to_byte(int32_t level) { return level < 0 ? 0 : level > 255 ? 255 : level; }

/* A bicubic sum can overshoot. */
SHARED_INLINE uint8_t filter_round(float sum) { return (uint8_t)clamp_to_byte((int32_t)(sum + 0.5F)); }
SHARED_INLINE uint8_t filter_round_fixed(int32_t sum) {
    return (uint8_t)clamp_to_byte((sum + FIXED_HALF) >> FRACTION_BITS);
}

/* A colour image is turned grey before it is resized: by ITU-R 601's weights, 0.299, 0.587 and 0.114, in 16 bits. */
SHARED_INLINE uint8_t grey_of(uint32_t red, uint32_t green, uint32_t blue) {
    return (uint8_t)((19595 * red + 38470 * green + 7471 * blue + 32768) >> 16);
}

#ifndef __CUDACC_RTC__
/* Keeps the centre. Like torchvision, it rounds half a pixel to even. */
Filter filter_plan(int32_t size, int32_t scaled, int32_t kept, bool bicubic);

bool resize_changes_nothing(const Resize *resize);

/* Both images are HWC. `out` gets the whole canvas. */
void resize_reference(const Resize *resize, int32_t channels, const uint8_t *pixels, uint8_t *out);
#endif
