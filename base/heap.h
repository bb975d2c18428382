/* Host memory. Running out of it is fatal, so none of these returns NULL. Release with free(). */
#pragma once

#include "base/error.h"

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* Zeroed. */
void *heap_alloc(size_t count, size_t item_bytes) __attribute__((returns_nonnull));
void *heap_resize(void *items, size_t count, size_t item_bytes) __attribute__((returns_nonnull));
char *heap_copy(const char *text) __attribute__((returns_nonnull));
char *heap_format(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));
char *heap_vformat(const char *format, va_list arguments) __attribute__((returns_nonnull));

/* A text of any length, printed piece by piece. The struct must stay where it is from opening to closing. */
typedef struct {
    FILE *stream;
    char *text;
    size_t length; /* once it is closed */
} HeapText;

FILE *heap_text_open(HeapText *text);
char *heap_text_close(HeapText *text);

/* Makes room for item number `count` of an array that only ever grew through this function, and zeroes it. */
void *heap_grow(void *items, size_t count, size_t item_bytes) __attribute__((returns_nonnull));

#define NEW(Type, count) ((Type *)heap_alloc(count, sizeof(Type)))

/* Adds a zeroed item to an array that starts as {NULL, 0}, and points at it. Earlier pointers go stale. */
#define APPEND(items, count) ((items) = heap_grow(items, (size_t)(count), sizeof *(items)), &(items)[(count)++])

/* What this process could still take without swapping or being killed: the least that the machine, each control group
 * above it (a container, a Slurm job) and `ulimit -v` allow. Cached files count as free. `root` is "" but in tests. */
size_t memory_free_bytes(const char *root);
