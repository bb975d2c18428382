/* UTF-8, one character at a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The bytes of the character at `text`, which is before `end`. 0 if it is cut, overlong, a surrogate or too large. */
int utf8_length(const char *text, const char *end);

/* Writes up to four bytes, and returns their end. */
char *utf8_put(char *to, uint32_t code);

/* Replaces by '?' whatever could steer a terminal: control characters, marks that reverse the direction of writing,
 * and bytes that are not UTF-8. Returns `text`. */
char *utf8_make_plain(char *text);

/* UTF-16 spells a character beyond U+FFFF as a pair of units. */
static inline bool utf16_starts_pair(uint32_t unit) { return unit >> 10 == 0xd800 >> 10; }
static inline bool utf16_ends_pair(uint32_t unit) { return unit >> 10 == 0xdc00 >> 10; }
static inline uint32_t utf16_join(uint32_t first, uint32_t second) {
    return 0x10000 + ((first & 0x3ff) << 10 | (second & 0x3ff));
}
