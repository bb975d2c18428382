/* The random choices of augmentation, each with the distribution of a transform of torchvision. */
#pragma once

#include "cu/input.h"
#include "cu/random.h"

#ifndef __CUDACC_RTC__
#include <math.h>
#endif

SHARED_INLINE float draw_between(uint64_t bits, float low, float high) {
    return low + (high - low) * random_uniform(bits);
}

/* From 0 to count - 1. */
SHARED_INLINE int32_t draw_below(uint64_t bits, int32_t count) { return (int32_t)((uint32_t)bits % (uint32_t)count); }

/* In pixels of the stored image, not rounded. */
typedef struct {
    float top, left, h, w;
} CropBox;

/* RandomResizedCrop: 8% to 100% of the area, at 3:4 to 4:3. If ten draws do not fit, the largest such box in the
 * centre. */
SHARED_INLINE CropBox draw_box(uint64_t key, Extent extent) {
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

/* RandomCrop(padding). */
SHARED_INLINE int32_t draw_shift(uint64_t bits, int32_t padding) { return draw_below(bits, 2 * padding + 1) - padding; }

/* Keller Jordan's alternating flip: an image starts on a random side and changes it every epoch, so that no two epochs
 * in a row show it the same way. */
SHARED_INLINE bool draw_alternating_flip(const StepState *step, int32_t image) {
    return (random_draw(random_key(step->seed, RANDOM_AUGMENT, ~0ULL /* no step's */), image) ^ step->epoch) & 1;
}

/* RandomRotation(15), in radians. */
SHARED_INLINE float draw_angle(uint64_t bits) { return draw_between(bits, -15, 15) * (3.14159265F / 180); }

enum { JITTER_BRIGHTNESS, JITTER_CONTRAST, JITTER_SATURATION, JITTERS };

typedef struct {
    int32_t order[JITTERS];
    float factors[JITTERS]; /* in that order */
} Jitter;

/* ColorJitter(0.4, 0.4, 0.4): the three changes, in any of their six orders. */
SHARED_INLINE Jitter draw_jitter(uint64_t key) {
    Jitter jitter;
    int32_t first = draw_below(random_draw(key, JITTERS), 2 * JITTERS), stride = 1 + first / JITTERS;
    for (int turn = 0; turn < JITTERS; turn++) {
        jitter.order[turn] = (first + turn * stride) % JITTERS;
        jitter.factors[turn] = draw_between(random_draw(key, turn), 0.6F, 1.4F);
    }
    return jitter;
}

/* In pixels of the model's input. */
typedef struct {
    int32_t top, left, h, w;
} Rectangle;

SHARED_INLINE bool rectangle_holds(Rectangle rectangle, ImageShape shape, uint32_t pixel) {
    return pixel / shape.w - rectangle.top < (uint32_t)rectangle.h &&
           pixel % shape.w - rectangle.left < (uint32_t)rectangle.w;
}

/* RandomErasing: half of the time, 2% to 33% of the area at 0.3 to 3.3, unless ten draws do not fit. */
SHARED_INLINE Rectangle draw_erased(uint64_t key, ImageShape shape) {
    Rectangle none = {0, 0, 0, 0};
    for (int draw = 1; draw < 40 && random_draw(key, 0) & 1; draw += 4) {
        float area = (float)(shape.h * shape.w) * draw_between(random_draw(key, draw), 0.02F, 0.33F);
        float aspect = expf(draw_between(random_draw(key, draw + 1), logf(0.3F), logf(3.3F)));
        int32_t h = (int32_t)rintf(sqrtf(area * aspect)), w = (int32_t)rintf(sqrtf(area / aspect));
        if (h >= shape.h || w >= shape.w) continue;
        Rectangle erased = {draw_below(random_draw(key, draw + 2), shape.h - h + 1),
                            draw_below(random_draw(key, draw + 3), shape.w - w + 1), h, w};
        return erased;
    }
    return none;
}

/* The logarithm of a draw from Gamma(alpha), which for a small alpha would underflow. Marsaglia and Tsang's method
 * draws from Gamma(alpha + 1), nearly always at the first try, and a uniform number to the power of 1 / alpha scales
 * that. */
SHARED_INLINE float draw_log_gamma(uint64_t key, float alpha) {
    float d = alpha + 2.0F / 3, log_cube = 0;
    for (int draw = 1; draw < 48; draw += 3) {
        float radius = sqrtf(-2 * logf(1 - random_uniform(random_draw(key, draw))));
        float normal = radius * cosf(draw_between(random_draw(key, draw + 1), 0, 6.2831853F));
        float root = 1 + normal / sqrtf(9 * d);
        if (root <= 0) continue;
        log_cube = 3 * logf(root);
        float bound = normal * normal / 2 + d * (1 - root * root * root + log_cube);
        if (logf(1 - random_uniform(random_draw(key, draw + 2))) < bound) break;
    }
    return logf(d) + log_cube + logf(1 - random_uniform(random_draw(key, 0))) / alpha;
}

SHARED_INLINE float draw_beta(uint64_t key, float alpha) {
    return 1 / (1 + expf(draw_log_gamma(random_draw(key, 0), alpha) - draw_log_gamma(random_draw(key, 1), alpha)));
}

/* What every row of a step takes from its partner: a blend of all pixels, or with `cuts` a rectangle of them. */
typedef struct {
    float share;
    bool cuts;
    Rectangle pasted;
} Mix;

/* Places a span of about `share` of a side around any of its pixels, and returns how much of it lies inside. */
SHARED_INLINE int32_t draw_span(uint64_t bits, float share, int32_t size, int32_t *start) {
    int32_t centre = draw_below(bits, size), half = (int32_t)(share / 2 * (float)size);
    *start = centre > half ? centre - half : 0;
    return (centre + half < size ? centre + half : size) - *start;
}

/* MixUp and CutMix, with one draw for a whole step. Given both, a step takes either. */
SHARED_INLINE Mix draw_mix(const StepState *step, Mixing mixing, ImageShape shape) {
    uint64_t key = random_draw(random_key(step->seed, RANDOM_AUGMENT, step->step), ~0ULL); /* no row's */
    bool cuts = mixing.cutmix > 0 && (mixing.mixup == 0 || random_draw(key, 0) & 1);
    Mix mix = {draw_beta(random_draw(key, 1), cuts ? mixing.cutmix : mixing.mixup), cuts, {0, 0, 0, 0}};
    if (!cuts) return mix;
    mix.pasted.h = draw_span(random_draw(key, 2), sqrtf(mix.share), shape.h, &mix.pasted.top);
    mix.pasted.w = draw_span(random_draw(key, 3), sqrtf(mix.share), shape.w, &mix.pasted.left);
    mix.share = (float)(mix.pasted.h * mix.pasted.w) / (float)(shape.h * shape.w);
    return mix;
}
