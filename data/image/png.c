/* PNG through libpng, which reports errors by a callback that must not return. Gamma is ignored, as Pillow does. */
#include "data/image/codec.h"

#ifdef HAVE_PNG

#include "base/heap.h"

#include <png.h>
#include <string.h>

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

static bool read_image(png_structp png, png_infop info, size_t size, Image *image, Error *error) {
    png_read_info(png, info);
    uint32_t height = png_get_image_height(png, info), width = png_get_image_width(png, info);
    if (!image_check_size(height, width, size, MOST_PIXELS_PER_BYTE, error)) return false;

    png_set_expand(png);
    png_set_scale_16(png);
    png_set_strip_alpha(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);

    image->shape = (ImageShape){png_get_channels(png, info), (int32_t)height, (int32_t)width};
    image->pixels = NEW(uint8_t, image_values(image->shape));
    for (int pass = 0; pass < passes; pass++)
        for (size_t y = 0; y < height; y++) png_read_row(png, image->pixels + y * width * image->shape.c, NULL);
    return true;
}

/* A function of its own, so that longjmp() finds no local variable changed. */
static bool try_reading(png_structp png, png_infop info, size_t size, Image *image, Error *error) {
    if (setjmp(png_jmpbuf(png))) return false;
    return read_image(png, info, size, image, error);
}

bool png_decode(const uint8_t *bytes, size_t size, Image *image, Error *error) {
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, error, on_error, ignore_warning);
    png_infop info = png_create_info_struct(png);
    if (!info) fatal("out of host memory");
    Unread unread = {bytes, size};
    png_set_read_fn(png, &unread, on_read);
    bool decoded = try_reading(png, info, size, image, error);
    png_destroy_read_struct(&png, &info, NULL);
    return decoded;
}

#else

bool png_decode(const uint8_t *bytes, size_t size, Image *image, Error *error) {
    (void)bytes, (void)size, (void)image;
    return fail(error, "this build reads no PNG; install libpng-dev (or libpng-devel) and run make again");
}

#endif
