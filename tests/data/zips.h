/* Writes zip files, as NumPy does. */
#pragma once

#include "tests/data/samples.h"

typedef struct {
    const char *name;
    char *bytes;
    size_t size;
} Member;

/* Deflating skips the test in a build without zlib. */
void write_zip(const char *path, const Member *members, int count, bool deflated);
