#include "data/image/raster.h"

#include "base/heap.h"
#include "cu/resize.h"
#include "data/bytes.h"

static uint8_t luma(const uint8_t *rgb) { return grey_of(rgb[0], rgb[1], rgb[2]); }

bool image_converts(int32_t from, int32_t to) { return from == to || (from <= 4 && (to == 1 || to == 3)); }

void image_convert(const Image *image, int32_t channels, uint8_t *out) {
    const uint8_t *pixel = image->pixels, *end = pixel + image_values(image->shape);
    bool grey = image->shape.c < 3 && image->shape.c != channels, to_luma = image->shape.c >= 3 && channels == 1;
    for (; pixel < end; pixel += image->shape.c)
        for (int32_t c = 0; c < channels; c++) *out++ = to_luma ? luma(pixel) : pixel[grey ? 0 : c];
}

static void drop_alpha(uint8_t *pixels, size_t count, int32_t channels) {
    for (size_t i = 0; i < count; i++) memmove(pixels + i * (channels - 1), pixels + i * channels, channels - 1);
}

/* The background is white, as on a page, unless the drawing is so light that it would vanish there. An image that is
 * transparent all over comes from a program that left alpha unused. */
void pixels_flatten(uint8_t *pixels, size_t count, int32_t channels, Alpha alpha) {
    enum { LIGHT_LEVEL = 200 };
    int32_t colours = channels - 1;
    uint64_t coverage = 0, light = 0;
    for (const uint8_t *pixel = pixels; pixel < pixels + count * channels; pixel += channels) {
        coverage += pixel[colours];
        light += (colours >= 3 ? luma(pixel) : pixel[0]) * (alpha == ALPHA_STRAIGHT ? pixel[colours] : 255);
    }
    int background = light > LIGHT_LEVEL * coverage ? 0 : 255;
    for (uint8_t *pixel = pixels; coverage > 0 && pixel < pixels + count * channels; pixel += channels)
        for (int32_t c = 0; c < colours; c++) {
            int opacity = pixel[colours], own = pixel[c] * (alpha == ALPHA_STRAIGHT ? opacity : 255);
            int level = (own + background * (255 - opacity) + 127) / 255;
            pixel[c] = (uint8_t)(level < 255 ? level : 255);
        }
    drop_alpha(pixels, count, channels);
}

/* Cameras store a photo as the sensor saw it, and note how to turn it. The note is one entry in the first directory of
 * a small TIFF file: the byte order, the directory's offset; there a count, and entries of 12 bytes. */
int exif_orientation(const uint8_t *exif, size_t size) {
    enum { PREFIX_BYTES = 6, HEADER_BYTES = 8, ENTRY_BYTES = 12, ORIENTATION_TAG = 0x112 };
    if (BYTES_START_WITH(exif, size, "Exif\0\0")) exif += PREFIX_BYTES, size -= PREFIX_BYTES;
    if (size < HEADER_BYTES || (exif[0] != 'I' && exif[0] != 'M')) return 0;
    uint64_t (*number)(const uint8_t *, int) = exif[0] == 'I' ? bytes_little : bytes_big;
    uint64_t at = number(exif + 4, 4);
    if (at + 2 > size) return 0;
    uint64_t entries = number(exif + at, 2);
    for (at += 2; entries > 0 && at + ENTRY_BYTES <= size; entries--, at += ENTRY_BYTES) {
        uint64_t value = number(exif + at + 8, 2);
        if (number(exif + at, 2) == ORIENTATION_TAG) return value <= 8 ? (int)value : 0;
    }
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

static uint8_t *deep_to_bytes(const Raster *raster, const PixelConversion *conversion) {
    static const PixelConversion usual = {0};
    int32_t count = image_values(raster->shape), colours = raster_colours(raster);
    uint8_t *bytes = NEW(uint8_t, count);
    for (int32_t pixel = 0; pixel < count; pixel += raster->shape.c)
        for (int32_t c = 0; c < raster->shape.c; c++)
            bytes[pixel + c] =
                conversion_level(c < colours ? conversion : &usual, raster->deep[pixel + c], c, raster->white);
    return bytes;
}

Image raster_to_image(Raster *raster, const PixelConversion *conversion) {
    Image image = {raster->deep ? deep_to_bytes(raster, conversion) : raster->bytes, raster->shape};
    size_t pixels = (size_t)image.shape.h * image.shape.w;
    if (raster->alpha != ALPHA_NONE) {
        if (conversion->version_1) drop_alpha(image.pixels, pixels, image.shape.c);
        else pixels_flatten(image.pixels, pixels, image.shape.c, raster->alpha);
        image.shape.c--;
    }
    if (raster->orientation > 1) turn(&image, raster->orientation);
    free(raster->deep);
    *raster = (Raster){0};
    return image;
}

void raster_free(Raster *raster) {
    free(raster->bytes);
    free(raster->deep);
    *raster = (Raster){0};
}
