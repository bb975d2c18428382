/* What all references share. A reference widens its inputs to fp32, a piece at a time, and computes in that.
 * It keeps nothing between calls, so any number may run at once. */
#pragma once

#include "base/heap.h"
#include "cu/bf16.h"
#include "cu/types.h"

#include <stdlib.h>

/* Zeroed working memory. Release it with free(). */
static inline void *reference_alloc(int64_t count, size_t item_bytes) {
    return heap_alloc((size_t)count + 1, item_bytes);
}

/* Reads values first to first + count - 1 of a tensor. */
static inline void reference_load(float *restrict to, const void *tensor, Precision precision, int64_t first,
                                  int64_t count) {
    if (precision == PRECISION_FP32) memcpy(to, (const float *)tensor + first, (size_t)count * sizeof *to);
    else
        for (int64_t i = 0; i < count; i++) to[i] = bf16_to_float(((const uint16_t *)tensor)[first + i]);
}

static inline float reference_value_at(const void *tensor, Precision precision, int64_t index) {
    if (precision == PRECISION_FP32) return ((const float *)tensor)[index];
    return bf16_to_float(((const uint16_t *)tensor)[index]);
}

static inline void reference_store(void *tensor, Precision precision, int64_t first, int64_t count,
                                   const float *restrict from) {
    if (precision == PRECISION_FP32) memcpy((float *)tensor + first, from, (size_t)count * sizeof *from);
    else
        for (int64_t i = 0; i < count; i++) ((uint16_t *)tensor)[first + i] = bf16_from_float(from[i]);
}

static inline void reference_load_image(float *to, const void *tensor, Precision precision, Shape shape, int image) {
    reference_load(to, tensor, precision, image * values_per_image(shape), values_per_image(shape));
}
