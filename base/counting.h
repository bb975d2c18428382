/* Small arithmetic for the host: counts and sizes, a hash and a median. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

static inline int64_t divide_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }
static inline int64_t round_up(int64_t count, int64_t unit) { return divide_up(count, unit) * unit; }
static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t larger(int64_t a, int64_t b) { return a > b ? a : b; }

/* FNV-1a, for noticing accidents such as a cut file. It is no defence against someone who wants a collision. */
#define HASH_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t hash_add(uint64_t hash, const void *bytes, size_t size_bytes) {
    for (size_t i = 0; i < size_bytes; i++) hash = (hash ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static inline int compare_doubles(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Sorts the values. Of an even count, it is the upper of the middle two. */
static inline double median_of(double *values, int count) {
    qsort(values, (size_t)count, sizeof *values, compare_doubles);
    return values[count / 2];
}
