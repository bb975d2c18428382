#include "data/image/image.h"

bool image_converts(int32_t from, int32_t to) { return from == to || (from <= 4 && (to == 1 || to == 3)); }

/* ITU-R 601's weights, 0.299, 0.587 and 0.114, in 16 bits. */
static uint8_t luma(const uint8_t *rgb) {
    return (uint8_t)((19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 32768) >> 16);
}

void image_convert(const Image *image, int32_t channels, uint8_t *out) {
    const uint8_t *pixel = image->pixels, *end = pixel + image_values(image->shape);
    bool grey = image->shape.c < 3 && image->shape.c != channels, to_luma = image->shape.c >= 3 && channels == 1;
    for (; pixel < end; pixel += image->shape.c)
        for (int32_t c = 0; c < channels; c++) *out++ = to_luma ? luma(pixel) : pixel[grey ? 0 : c];
}
