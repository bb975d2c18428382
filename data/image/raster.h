/* An image as its file stores it, and the way from there to an Image: upright, without alpha, a byte a value. */
#pragma once

#include "data/image/image.h"

typedef enum { ALPHA_NONE, ALPHA_STRAIGHT, ALPHA_PREMULTIPLIED } Alpha;

/* HWC, in either `bytes` or `deep`. */
typedef struct {
    uint8_t *bytes;
    float *deep;
    double white;     /* of deep values, on their type's usual scale; also full opacity */
    ImageShape shape; /* with alpha as the last channel, if there is any */
    Alpha alpha;
    int orientation; /* EXIF's, from 1 to 8; 0 for none */
} Raster;

/* The channels other than alpha. */
static inline int32_t raster_colours(const Raster *raster) { return raster->shape.c - (raster->alpha != ALPHA_NONE); }

/* As image_decode_as(), up to the raster. After a failure there is nothing to free. */
bool raster_read(const char *path, int32_t least_side, const PixelConversion *conversion, Raster *raster, Error *error);

/* As image_decode_as(), for a file that has been read. `path` is for the message. */
bool image_decode_bytes(const char *path, const uint8_t *bytes, size_t size, int32_t least_side,
                        const PixelConversion *conversion, Image *image, Error *error);

/* Whether JPEGs are decoded by libjpeg-turbo 2.0.4 or later. Other decoders give slightly different pixels. */
bool jpeg_is_turbo(void);

/* Uses up the raster. */
Image raster_to_image(Raster *raster, const PixelConversion *conversion);
void raster_free(Raster *raster);

/* Lays `count` pixels on a background, in place, so that they lose their last channel. */
void pixels_flatten(uint8_t *pixels, size_t count, int32_t channels, Alpha alpha);

/* From EXIF data, with or without its "Exif" prefix. 0 if it holds no valid orientation. */
int exif_orientation(const uint8_t *exif, size_t size);
