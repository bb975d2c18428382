#include "base/phrase.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void phrase_add(char *phrase, size_t room_bytes, const char *separator, const char *format, ...) {
    if (*phrase) strncat(phrase, separator, room_bytes - strlen(phrase) - 1);
    size_t length = strlen(phrase);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase + length, room_bytes - length, format, arguments);
    va_end(arguments);
}
