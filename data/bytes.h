/* Numbers as files store them: at any alignment, in either byte order. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t bytes_little(const uint8_t *bytes, int count) {
    uint64_t value = 0;
    while (count-- > 0) value = value << 8 | bytes[count];
    return value;
}

static inline uint64_t bytes_big(const uint8_t *bytes, int count) {
    uint64_t value = 0;
    for (int i = 0; i < count; i++) value = value << 8 | bytes[i];
    return value;
}

/* `magic` is a string literal, and may hold zero bytes. */
#define BYTES_START_WITH(bytes, size, magic)                                                                           \
    ((size) >= sizeof(magic) - 1 && memcmp(bytes, magic, sizeof(magic) - 1) == 0)

/* IEEE 754's 16-bit format: a sign, 5 bits of exponent and 10 of fraction. */
static inline float f16_to_float(uint16_t half) {
    int exponent = half >> 10 & 31, fraction = half & 1023;
    float size = exponent ? (float)(1024 + fraction) * (float)(1U << (exponent - 1)) : (float)fraction;
    if (exponent == 31) size = fraction ? NAN : INFINITY;
    return (half >> 15 ? -size : size) * 0x1p-24F;
}
