/* Images on the host: decoding files, and fitting what comes out to a model's input. */
#pragma once

#include "base/error.h"
#include "cu/input.h"
#include "data/image/conversion.h"

enum { MAX_IMAGE_PIXELS = 1 << 27 };

/* HWC, a byte a value. */
typedef struct {
    uint8_t *pixels;
    ImageShape shape;
} Image;

/* Whether a file that starts so is in one of the formats of data/image/codec.h. */
bool image_recognized(const uint8_t *head, size_t size);

/* Whether a name promises an image, of any format. */
bool image_named(const char *name);

/* To grey, RGB or a TIFF's bands: upright, without alpha, and for free(). A file that is cut or damaged fails, with its
 * path in the message. To save time, a JPEG may come out reduced, though never to less than `least_side` on either
 * side. The first takes the usual conversion. */
bool image_decode(const char *path, int32_t least_side, Image *image, Error *error);
bool image_decode_as(const char *path, int32_t least_side, const PixelConversion *conversion, Image *image,
                     Error *error);

/* Whether images of `from` channels can be turned into images of `to`: grey and RGB, from either with alpha too. */
bool image_converts(int32_t from, int32_t to);

/* Writes the image with `channels` channels. */
void image_convert(const Image *image, int32_t channels, uint8_t *out);
