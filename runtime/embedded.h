/* Text files that travel inside the binary: kernel sources and built-in models. The Makefile writes the table. */
#pragma once

#include <string.h>

typedef struct {
    const char *path; /* from the root of the source tree, such as "cu/conv/conv.h" */
    const char *text;
} EmbeddedFile;

/* Sorted by folder, and ended by an entry without a path. */
extern const EmbeddedFile embedded_files[];

/* NULL if there is no such file. */
static inline const char *embedded_text(const char *path) {
    for (const EmbeddedFile *file = embedded_files; file->path; file++)
        if (strcmp(file->path, path) == 0) return file->text;
    return NULL;
}

#define EMBED(symbol, path)                                                                                            \
    __asm__(".pushsection .rodata\n" #symbol ": .incbin \"" path "\"\n.byte 0\n.popsection");                          \
    extern __attribute__((visibility("hidden"))) const char symbol[]
