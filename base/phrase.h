/* Putting short texts together for people, in a buffer of fixed size. What does not fit is cut off. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

/* Adds to the string in a char array, after `separator` unless the string is still empty:
 *
 *     char list[64] = "";
 *     for (int i = 0; i < 3; i++) PHRASE_ADD(list, ", ", "GPU %d", i);        "GPU 0, GPU 1, GPU 2"
 */
#define PHRASE_ADD(array, separator, ...) phrase_add(array, sizeof(array), separator, __VA_ARGS__)
void phrase_add(char *phrase, size_t room_bytes, const char *separator, const char *format, ...) PRINTF_LIKE(4);

static inline const char *plural(int64_t count) { return count == 1 ? "" : "s"; }
