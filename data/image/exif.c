/* Cameras store a photo as the sensor saw it, and note how to turn it. The note is one entry in the first directory of
 * a small TIFF file: "Exif\0\0", the byte order, the directory's offset; there a count, and entries of 12 bytes. */
#include "base/heap.h"
#include "data/bytes.h"
#include "data/image/codec.h"

enum { PREFIX_BYTES = 6, TIFF_HEADER_BYTES = 8, ENTRY_BYTES = 12, ORIENTATION_TAG = 0x112 };

/* 0 if there is none. */
static uint64_t find_orientation(const uint8_t *tiff, size_t size) {
    uint64_t (*number)(const uint8_t *, int) = tiff[0] == 'I' ? bytes_little : bytes_big;
    uint64_t at = number(tiff + 4, 4);
    if (at + 2 > size) return 0;
    uint64_t entries = number(tiff + at, 2);
    for (at += 2; entries > 0 && at + ENTRY_BYTES <= size; entries--, at += ENTRY_BYTES)
        if (number(tiff + at, 2) == ORIENTATION_TAG) return number(tiff + at + 8, 2);
    return 0;
}

/* Orientations 1 to 4 are: as is, mirrored, half a turn, upside down. 5 to 8 are the same after transposing. */
static void turn(Image *image, int orientation) {
    bool transpose = orientation > 4, mirror = (orientation & 3) >= 2, invert = ((orientation - 1) & 3) >= 2;
    ImageShape from = image->shape, to = transpose ? (ImageShape){from.c, from.w, from.h} : from;
    uint8_t *pixels = NEW(uint8_t, image_values(to)), *next = pixels;
    for (int32_t y = 0; y < to.h; y++)
        for (int32_t x = 0; x < to.w; x++) {
            int32_t row = invert ? to.h - 1 - y : y, column = mirror ? to.w - 1 - x : x;
            int32_t pixel = transpose ? column * from.w + row : row * from.w + column;
            for (int32_t c = 0; c < to.c; c++) *next++ = image->pixels[pixel * to.c + c];
        }
    free(image->pixels);
    *image = (Image){pixels, to};
}

bool exif_apply(const uint8_t *segment, size_t size, Image *image) {
    if (size < PREFIX_BYTES + TIFF_HEADER_BYTES || !BYTES_START_WITH(segment, size, "Exif\0\0")) return false;
    uint64_t orientation = find_orientation(segment + PREFIX_BYTES, size - PREFIX_BYTES);
    if (orientation < 1 || orientation > 8) return false;
    if (orientation > 1) turn(image, (int)orientation);
    return true;
}
