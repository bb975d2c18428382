#include "base/heap.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *or_fatal(void *memory, size_t count, size_t item_bytes) {
    if (!memory) fatal("out of host memory: %zu items of %zu bytes were needed", count, item_bytes);
    return memory;
}

void *heap_alloc(size_t count, size_t item_bytes) {
    return or_fatal(calloc(count ? count : 1, item_bytes), count, item_bytes);
}

void *heap_resize(void *items, size_t count, size_t item_bytes) {
    size_t bytes;
    bool overflows = __builtin_mul_overflow(count ? count : 1, item_bytes, &bytes);
    return or_fatal(overflows ? NULL : realloc(items, bytes), count, item_bytes);
}

/* The capacity is the count rounded up to a power of two, so it need not be stored. */
void *heap_grow(void *items, size_t count, size_t item_bytes) {
    if ((count & (count - 1)) == 0) items = heap_resize(items, 2 * count, item_bytes);
    memset((char *)items + count * item_bytes, 0, item_bytes);
    return items;
}

char *heap_copy(const char *text) { return or_fatal(strdup(text), strlen(text), 1); }

char *heap_vformat(const char *format, va_list arguments) {
    char *text;
    int length = vasprintf(&text, format, arguments);
    return or_fatal(length < 0 ? NULL : text, strlen(format), 1);
}

char *heap_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = heap_vformat(format, arguments);
    va_end(arguments);
    return text;
}

FILE *heap_text_open(HeapText *text) {
    text->stream = open_memstream(&text->text, &text->length);
    return or_fatal(text->stream, 1, sizeof(FILE *));
}

char *heap_text_close(HeapText *text) {
    bool whole = fclose(text->stream) == 0;
    return or_fatal(whole ? text->text : NULL, text->length, 1);
}
