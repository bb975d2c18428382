#include "tests/data/pictures.h"

#include "base/heap.h"

#ifdef HAVE_PNG
#include <png.h>

static void fill_png_row(uint8_t *row, const uint8_t *pixels, int y, ImageShape shape, PngKind kind) {
    for (int i = y * shape.w; i < (y + 1) * shape.w; i++) {
        if (kind == PNG_PALETTE) *row++ = (uint8_t)i;
        for (int c = 0; c < shape.c && kind != PNG_PALETTE; c++)
            for (int half = 0; half <= (kind == PNG_16_BIT); half++) *row++ = pixels[i * shape.c + c];
        if (kind == PNG_ALPHA) *row++ = (uint8_t)(7 * i);
    }
}

static void set_palette(png_structp png, png_infop info, const uint8_t *pixels, ImageShape shape) {
    png_color palette[256];
    int step = shape.c / 3;
    for (int i = 0; i < shape.h * shape.w; i++, pixels += shape.c)
        palette[i] = (png_color){pixels[0], pixels[step], pixels[2 * step]};
    png_set_PLTE(png, info, palette, shape.h * shape.w);
    png_set_tRNS(png, info, (const uint8_t[]){0, 99}, 2, NULL);
}

void write_png(const char *path, int sample, ImageShape shape, PngKind kind) {
    FILE *file = create_file(path);
    uint8_t *pixels = sample_pixels(sample, shape), *row = NEW(uint8_t, 8 * shape.w);
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    int type = (shape.c == 3 ? PNG_COLOR_MASK_COLOR : 0) | (kind == PNG_ALPHA ? PNG_COLOR_MASK_ALPHA : 0);
    png_init_io(png, file);
    png_set_IHDR(png, info, shape.w, shape.h, kind == PNG_16_BIT ? 16 : 8,
                 kind == PNG_PALETTE ? PNG_COLOR_TYPE_PALETTE : type, kind == PNG_INTERLACED, 0, 0);
    if (kind == PNG_PALETTE) set_palette(png, info, pixels, shape);
    png_write_info(png, info);
    for (int passes = png_set_interlace_handling(png); passes > 0; passes--)
        for (int y = 0; y < shape.h; y++) {
            fill_png_row(row, pixels, y, shape, kind);
            png_write_row(png, row);
        }
    png_write_end(png, info);
    png_destroy_write_struct(&png, &info);
    free(row);
    free(pixels);
    fclose(file);
}

#else

void write_png(const char *path, int sample, ImageShape shape, PngKind kind) {
    (void)path, (void)sample, (void)shape, (void)kind;
    test_skip("libpng is not installed");
}

#endif

#ifdef HAVE_JPEG
#include <jpeglib.h>

void write_jpeg(const char *path, int sample, ImageShape shape, JpegKind kind) {
    FILE *file = create_file(path);
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_compress(&jpeg);
    jpeg_stdio_dest(&jpeg, file);
    jpeg.image_height = shape.h, jpeg.image_width = shape.w;
    jpeg.input_components = shape.c = kind.cmyk ? 4 : shape.c;
    jpeg.in_color_space = kind.cmyk ? JCS_CMYK : shape.c == 3 ? JCS_RGB : JCS_GRAYSCALE;
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, 100, TRUE);
    jpeg.comp_info[0].h_samp_factor = jpeg.comp_info[0].v_samp_factor = 1;
    if (kind.progressive) jpeg_simple_progression(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);

    uint8_t exif[] = "Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0?\0\0\0\0\0";
    exif[25] = (uint8_t)kind.orientation;
    if (kind.orientation) jpeg_write_marker(&jpeg, JPEG_APP0 + 1, exif, sizeof exif);
    uint8_t *pixels = sample_pixels(sample, shape);
    for (int i = 3; kind.cmyk && i < image_values(shape); i += 4) pixels[i] = 255; /* no black ink */
    for (int y = 0; y < shape.h; y++) jpeg_write_scanlines(&jpeg, &(JSAMPROW){pixels + y * shape.w * shape.c}, 1);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    free(pixels);
    fclose(file);
}

#else

void write_jpeg(const char *path, int sample, ImageShape shape, JpegKind kind) {
    (void)path, (void)sample, (void)shape, (void)kind;
    test_skip("libjpeg is not installed");
}

#endif
