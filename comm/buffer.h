/* An array in device memory, and how it is cut into chunks and pieces. */
#pragma once

#include "cu/launch.h"

enum { VECTOR_BYTES = VECTOR * sizeof(float) };

/* Starts on a 16-byte bound, and its bytes are a multiple of four. */
typedef struct {
    char *data;
    int64_t count;
    int item_bytes;
} Buffer;

static inline Buffer buffer_of(void *data, int64_t count, int item_bytes) { return (Buffer){data, count, item_bytes}; }
static inline Buffer buffer_of_floats(float *data, int64_t count) { return buffer_of(data, count, sizeof(float)); }
static inline size_t buffer_bytes(Buffer buffer) { return (size_t)buffer.count * (size_t)buffer.item_bytes; }
static inline uint32_t buffer_words(Buffer buffer) { return (uint32_t)(buffer_bytes(buffer) / sizeof(uint32_t)); }

/* Where part `index` of `parts` starts. Cuts fall between vectors, so the parts of a short array may be empty. */
static inline int64_t part_start(int64_t count, int index, int parts) {
    return smaller(count, divide_up(count, VECTOR) * index / parts * VECTOR);
}

static inline Buffer buffer_part(Buffer whole, int index, int parts) {
    int64_t first = part_start(whole.count, index, parts), end = part_start(whole.count, index + 1, parts);
    return buffer_of(whole.data + first * whole.item_bytes, end - first, whole.item_bytes);
}

/* No part is larger than this. */
static inline size_t largest_part_bytes(Buffer whole, int parts) {
    return (size_t)(divide_up(divide_up(whole.count, VECTOR), parts) * VECTOR * whole.item_bytes);
}
