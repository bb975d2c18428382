/* PNG through libpng, which reports errors by a callback that must not return. Gamma is ignored, as Pillow does. */
#include "data/bytes.h"
#include "data/image/codec.h"

static bool recognizes(const uint8_t *head, size_t size) { return BYTES_START_WITH(head, size, "\x89PNG\r\n\x1a\n"); }

#ifdef HAVE_PNG

#include "base/heap.h"

#include <png.h>

/* Deflate shrinks by 1032 to 1 at best, and a pixel may be a single bit. */
enum { MOST_PIXELS_PER_BYTE = 1032 * 8 };

typedef struct {
    const uint8_t *bytes;
    size_t left;
} Unread;

static void on_read(png_structp png, png_bytep to, size_t count) {
    Unread *unread = png_get_io_ptr(png);
    if (count > unread->left) png_error(png, "the file is cut short");
    memcpy(to, unread->bytes, count);
    unread->bytes += count;
    unread->left -= count;
}

static void on_error(png_structp png, png_const_charp message) {
    error_set(png_get_error_ptr(png), STATUS_BAD_INPUT, "%s", message);
    png_longjmp(png, 1);
}

/* They concern colour profiles and other parts that are not used. */
static void ignore_warning(png_structp png, png_const_charp message) { (void)png, (void)message; }

static void widen(Raster *image) {
    size_t count = image_values(image->shape);
    image->deep = NEW(float, count);
    image->white = UINT16_MAX;
    for (size_t i = 0; i < count; i++) image->deep[i] = (float)bytes_big(image->bytes + 2 * i, 2);
    free(image->bytes);
    image->bytes = NULL;
}

/* A chunk is its length, its type, its data and a checksum. This one may come before or after the pixels. */
static int find_orientation(const ImageFile *file) {
    enum { SIGNATURE_BYTES = 8, FRAME_BYTES = 12 };
    for (size_t at = SIGNATURE_BYTES, length; at + FRAME_BYTES <= file->size; at += FRAME_BYTES + length) {
        length = bytes_big(file->bytes + at, 4);
        if (length <= file->size - at - FRAME_BYTES && memcmp(file->bytes + at + 4, "eXIf", 4) == 0)
            return exif_orientation(file->bytes + at + 8, length);
    }
    return 0;
}

static bool read_image(png_structp png, png_infop info, size_t size, Raster *image, Error *error) {
    png_read_info(png, info);
    uint32_t height = png_get_image_height(png, info), width = png_get_image_width(png, info);
    if (!image_check_size(height, width, size, MOST_PIXELS_PER_BYTE, error)) return false;

    png_set_expand(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);

    image->shape = (ImageShape){png_get_channels(png, info), (int32_t)height, (int32_t)width};
    image->alpha = image->shape.c % 2 ? ALPHA_NONE : ALPHA_STRAIGHT;
    size_t row_bytes = png_get_rowbytes(png, info);
    image->bytes = heap_alloc(height, row_bytes);
    for (int pass = 0; pass < passes; pass++)
        for (size_t y = 0; y < height; y++) png_read_row(png, image->bytes + y * row_bytes, NULL);
    if (png_get_bit_depth(png, info) == 16) widen(image);
    return true;
}

/* A function of its own, so that longjmp() finds no local variable changed. */
static bool try_reading(png_structp png, png_infop info, size_t size, Raster *image, Error *error) {
    if (setjmp(png_jmpbuf(png))) return false;
    return read_image(png, info, size, image, error);
}

static bool decode(const ImageFile *file, Raster *image, Error *error) {
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, error, on_error, ignore_warning);
    png_infop info = png_create_info_struct(png);
    if (!info) fatal("out of host memory");
    Unread unread = {file->bytes, file->size};
    png_set_read_fn(png, &unread, on_read);
    bool decoded = try_reading(png, info, file->size, image, error);
    image->orientation = find_orientation(file);
    png_destroy_read_struct(&png, &info, NULL);
    return decoded;
}

#endif

const Codec png_codec = {
    .name = "PNG",
    .package = "libpng-dev",
    .recognizes = recognizes,
#ifdef HAVE_PNG
    .decode = decode,
#endif
};
