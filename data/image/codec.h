/* What data/image/decode.c needs of each file format. Messages give only the cause. */
#pragma once

#include "data/image/image.h"

/* Either may leave pixels to free after a failure. */
bool jpeg_decode(const uint8_t *bytes, size_t size, int32_t least_side, Image *image, Error *error);
bool png_decode(const uint8_t *bytes, size_t size, Image *image, Error *error);

/* Refuses a size that is over the limit, or that `size_bytes` of file could not hold at `pixels_per_byte`. */
bool image_check_size(uint32_t height, uint32_t width, size_t size_bytes, int pixels_per_byte, Error *error);

/* Turns the image upright as a JPEG's APP1 segment says. False if the segment holds no valid orientation. */
bool exif_apply(const uint8_t *segment, size_t size, Image *image);
