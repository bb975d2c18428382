/* Writes the samples as image files. Each function skips the test in a build without that library. */
#pragma once

#include "tests/data/samples.h"

/* EXIF data that holds only an orientation. */
typedef struct {
    uint8_t bytes[26];
} Exif;

Exif make_exif(int orientation);

typedef enum { PNG_PLAIN, PNG_ALPHA, PNG_16_BIT, PNG_PALETTE, PNG_INTERLACED, PNG_KINDS } PngKind;

/* Grey or RGB. A palette takes at most 256 pixels. */
void write_png(const char *path, int sample, ImageShape shape, PngKind kind);

typedef struct {
    bool progressive, cmyk;
    int orientation; /* EXIF's; 0 for none */
} JpegKind;

/* At the best quality, so that it decodes to within a few levels. */
void write_jpeg(const char *path, int sample, ImageShape shape, JpegKind kind);

/* Any pixels, of 1 to 4 channels and 8 or 16 bits. An orientation other than 0 is written after them. */
void write_png_rows(const char *path, const uint8_t *rows, ImageShape shape, int bits, int orientation);

typedef struct {
    int bits; /* 8, 12, 16, or 32 for floats */
    bool tiled, planar, big_endian, inverted;
    int orientation;
} TiffKind;

void write_tiff(const char *path, int sample, ImageShape shape, TiffKind kind);
void write_webp(const char *path, int sample, ImageShape shape, int orientation); /* RGB, lossless */
void write_gif(const char *path, int sample, ImageShape shape, bool interlaced);  /* grey */
void write_bmp(const char *path, int sample, ImageShape shape);                   /* RGB */

typedef struct {
    const char *sampling; /* each component's blocks across and down in an MCU: "221111" is 4:2:0, and "11" is grey */
    int quality, restart_mcus, orientation;
    bool own_tables, one_table; /* Huffman codes that are fitted to the image; the same tables for all components */
    bool rgb;
} PhotoKind;

/* A baseline JPEG with flat, smooth and noisy parts. */
void write_photo(const char *path, int sample, Extent extent, PhotoKind kind);
