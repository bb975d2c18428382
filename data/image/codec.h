/* One file format of images. Each has a file of its own, and an entry in the table of data/image/decode.c. */
#pragma once

#include "data/image/raster.h"

typedef struct {
    const uint8_t *bytes;
    size_t size;
    int32_t least_side; /* as for image_decode() */
} ImageFile;

typedef struct {
    const char *name, *package; /* the Debian package of its library */
    bool (*recognizes)(const uint8_t *head, size_t size);

    /* NULL in a build without the library. The message gives only the cause, and the caller frees the raster. */
    bool (*decode)(const ImageFile *file, Raster *raster, Error *error);
} Codec;

extern const Codec jpeg_codec, png_codec, tiff_codec, webp_codec, gif_codec, bmp_codec;

/* Refuses a size that is over the limit, or that `size_bytes` of file could not hold at `pixels_per_byte`. */
static inline bool image_check_size(uint32_t height, uint32_t width, size_t size_bytes, int pixels_per_byte,
                                    Error *error) {
    uint64_t pixels = (uint64_t)height * width;
    if (pixels == 0) return fail(error, "it has no pixels");
    if (pixels > MAX_IMAGE_PIXELS)
        return fail(error, "%ux%u pixels are over the limit of %d in an image", width, height, MAX_IMAGE_PIXELS);
    return pixels / pixels_per_byte <= size_bytes ||
           fail(error, "cut short: too small for %ux%u pixels", width, height);
}
