/* Writes the samples as image files. Both functions skip the test in a build without that library. */
#pragma once

#include "tests/data/samples.h"

typedef enum { PNG_PLAIN, PNG_ALPHA, PNG_16_BIT, PNG_PALETTE, PNG_INTERLACED, PNG_KINDS } PngKind;

/* Grey or RGB. A palette takes at most 256 pixels. */
void write_png(const char *path, int sample, ImageShape shape, PngKind kind);

typedef struct {
    bool progressive, cmyk;
    int orientation; /* EXIF's; 0 for none */
} JpegKind;

/* At the best quality, so that it decodes to within a few levels. */
void write_jpeg(const char *path, int sample, ImageShape shape, JpegKind kind);
