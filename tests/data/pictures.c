#include "tests/data/pictures.h"

#include "base/heap.h"
#include "cu/random.h"

Exif make_exif(int orientation) {
    Exif exif = {"MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1"};
    exif.bytes[19] = (uint8_t)orientation;
    return exif;
}

#ifdef HAVE_PNG
#include <png.h>

static void fill_png_row(uint8_t *row, const uint8_t *pixels, int y, ImageShape shape, PngKind kind) {
    for (int i = y * shape.w; i < (y + 1) * shape.w; i++) {
        if (kind == PNG_PALETTE) *row++ = (uint8_t)i;
        for (int c = 0; c < shape.c && kind != PNG_PALETTE; c++)
            for (int half = 0; half <= (kind == PNG_16_BIT); half++) *row++ = pixels[i * shape.c + c];
        if (kind == PNG_ALPHA) *row++ = 255;
    }
}

static void set_palette(png_structp png, png_infop info, const uint8_t *pixels, ImageShape shape) {
    png_color palette[256];
    int step = shape.c / 3;
    for (int i = 0; i < shape.h * shape.w; i++, pixels += shape.c)
        palette[i] = (png_color){pixels[0], pixels[step], pixels[2 * step]};
    png_set_PLTE(png, info, palette, shape.h * shape.w);
    png_set_tRNS(png, info, (const uint8_t[]){255, 255}, 2, NULL);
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

void write_png_rows(const char *path, const uint8_t *rows, ImageShape shape, int bits, int orientation) {
    static const int types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGBA};
    FILE *file = create_file(path);
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, file);
    png_set_IHDR(png, info, shape.w, shape.h, bits, types[shape.c - 1], 0, 0, 0);
    png_write_info(png, info);
    png_set_swap(png);
    for (int y = 0; y < shape.h; y++) png_write_row(png, rows + y * shape.w * shape.c * bits / 8);
    if (orientation) png_write_chunk(png, (const uint8_t *)"eXIf", make_exif(orientation).bytes, sizeof(Exif));
    png_write_end(png, info);
    png_destroy_write_struct(&png, &info);
    fclose(file);
}

#else

void write_png_rows(const char *path, const uint8_t *rows, ImageShape shape, int bits, int orientation) {
    (void)path, (void)rows, (void)shape, (void)bits, (void)orientation;
    test_skip("libpng is not installed");
}

void write_png(const char *path, int sample, ImageShape shape, PngKind kind) {
    (void)path, (void)sample, (void)shape, (void)kind;
    test_skip("libpng is not installed");
}

#endif

#ifdef HAVE_JPEG
#include <jpeglib.h>

static void write_orientation(struct jpeg_compress_struct *jpeg, int orientation) {
    uint8_t exif[6 + sizeof(Exif)] = "Exif";
    memcpy(exif + 6, make_exif(orientation).bytes, sizeof(Exif));
    if (orientation) jpeg_write_marker(jpeg, JPEG_APP0 + 1, exif, sizeof exif);
}

static uint8_t photo_level(int sample, int y, int x, int c) {
    uint64_t patch = random_draw(sample, y / 13 * 4096 + x / 21), noise = random_draw(patch, (y * 4096 + x) * 3 + c);
    int smooth = (int)(patch >> (8 + 8 * c) & 127) + (x + 2 * y) % 64;
    return (uint8_t)(uint64_t[]){255, smooth, smooth + noise % 24, smooth + noise % 64, noise}[patch % 5];
}

void write_photo(const char *path, int sample, Extent extent, PhotoKind kind) {
    FILE *file = create_file(path);
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    int channels = (int)strlen(kind.sampling) / 2;
    errors.trace_level = -1; /* no caution about steps of two bytes */
    jpeg_create_compress(&jpeg);
    jpeg_stdio_dest(&jpeg, file);
    jpeg.image_height = extent.h, jpeg.image_width = extent.w, jpeg.input_components = channels;
    jpeg.in_color_space = channels == 3 ? JCS_RGB : JCS_GRAYSCALE;
    jpeg_set_defaults(&jpeg);
    if (kind.rgb) jpeg_set_colorspace(&jpeg, JCS_RGB);
    jpeg_set_quality(&jpeg, kind.quality, kind.quality < 10); /* at 15, some steps need two bytes */
    jpeg.optimize_coding = kind.own_tables;
    jpeg.restart_interval = kind.restart_mcus;
    for (int c = 0; c < channels; c++) {
        jpeg_component_info *component = &jpeg.comp_info[c];
        component->h_samp_factor = kind.sampling[2 * c] - '0',
        component->v_samp_factor = kind.sampling[2 * c + 1] - '0';
        if (kind.one_table) component->dc_tbl_no = component->ac_tbl_no = 0;
    }
    jpeg_start_compress(&jpeg, TRUE);
    write_orientation(&jpeg, kind.orientation);
    uint8_t *row = NEW(uint8_t, extent.w * channels);
    for (int y = 0; y < extent.h; y++) {
        for (int i = 0; i < extent.w * channels; i++) row[i] = photo_level(sample, y, i / channels, i % channels);
        jpeg_write_scanlines(&jpeg, &row, 1);
    }
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    free(row);
    fclose(file);
}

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

    write_orientation(&jpeg, kind.orientation);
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

void write_photo(const char *path, int sample, Extent extent, PhotoKind kind) {
    (void)path, (void)sample, (void)extent, (void)kind;
    test_skip("libjpeg is not installed");
}

#endif

#ifdef HAVE_TIFF
#include <tiffio.h>

enum { TILE_SIDE = 16, STRIP_ROWS = 3 };

static void put_tiff_value(uint8_t *row, int index, int level, TiffKind kind) {
    if (kind.bits == 32) memcpy(row + 4 * index, &(float){(float)level / 255}, 4);
    else if (kind.bits == 16) row[2 * index] = row[2 * index + 1] = (uint8_t)level;
    else
        for (int bit = 0, at = index * kind.bits; bit < kind.bits; bit++, at++)
            row[at / 8] |= (uint8_t)((level >> (7 - bit % 8) & 1) << (7 - at % 8));
}

static void write_tiff_block(TIFF *tiff, int sample, ImageShape shape, TiffKind kind, Extent corner, int plane) {
    int together = kind.planar ? 1 : shape.c, rows = kind.tiled ? TILE_SIDE : (int)fmin(STRIP_ROWS, shape.h - corner.h);
    int width = kind.tiled ? TILE_SIDE : shape.w, row_bytes = (width * together * kind.bits + 7) / 8;
    uint8_t *block = NEW(uint8_t, rows * row_bytes);
    for (int y = 0; y < rows; y++)
        for (int i = 0; i < width * together; i++) {
            int level = sample_level(sample, corner.h + y, corner.w + i / together, plane + i % together);
            put_tiff_value(block + y * row_bytes, i, kind.inverted ? 255 - level : level, kind);
        }
    CHECK((kind.tiled ? TIFFWriteTile(tiff, block, corner.w, corner.h, 0, (uint16_t)plane)
                      : TIFFWriteEncodedStrip(tiff, TIFFComputeStrip(tiff, corner.h, (uint16_t)plane), block,
                                              rows * row_bytes)) > 0);
    free(block);
}

void write_tiff(const char *path, int sample, ImageShape shape, TiffKind kind) {
    fclose(create_file(path));
    TIFF *tiff = TIFFOpen(path, kind.big_endian ? "wb" : "wl");
    CHECK(tiff);
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, shape.w);
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, shape.h);
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, shape.c);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, kind.bits);
    TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, kind.bits == 32 ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_UINT);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, shape.c == 3 ? PHOTOMETRIC_RGB : !kind.inverted);
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, kind.planar ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG);
    TIFFSetField(tiff, TIFFTAG_COMPRESSION, kind.tiled ? COMPRESSION_LZW : COMPRESSION_NONE);
    if (kind.orientation) TIFFSetField(tiff, TIFFTAG_ORIENTATION, kind.orientation);
    if (kind.tiled) TIFFSetField(tiff, TIFFTAG_TILEWIDTH, TILE_SIDE);
    TIFFSetField(tiff, kind.tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, kind.tiled ? TILE_SIDE : STRIP_ROWS);
    for (int plane = 0; plane < (kind.planar ? shape.c : 1); plane++)
        for (int y = 0; y < shape.h; y += kind.tiled ? TILE_SIDE : STRIP_ROWS)
            for (int x = 0; x < shape.w; x += kind.tiled ? TILE_SIDE : shape.w)
                write_tiff_block(tiff, sample, shape, kind, (Extent){y, x}, plane);
    TIFFClose(tiff);
}

#else

void write_tiff(const char *path, int sample, ImageShape shape, TiffKind kind) {
    (void)path, (void)sample, (void)shape, (void)kind;
    test_skip("libtiff is not installed");
}

#endif

#ifdef HAVE_WEBP
#include <webp/encode.h>

/* The encoder's one chunk is wrapped again, between a header that announces EXIF data and that data. */
void write_webp(const char *path, int sample, ImageShape shape, int orientation) {
    enum { RIFF_BYTES = 12, EXIF_FLAG = 8 };
    uint8_t *pixels = sample_pixels(sample, shape), *plain;
    size_t size = WebPEncodeLosslessRGB(pixels, shape.w, shape.h, 3 * shape.w, &plain);
    FILE *file = create_file(path);
    fputs("RIFF", file), put_little(file, size + 18 + sizeof(Exif), 4);
    fputs("WEBPVP8X", file), put_little(file, 10, 4), put_little(file, EXIF_FLAG, 4);
    put_little(file, shape.w - 1, 3), put_little(file, shape.h - 1, 3);
    fwrite(plain + RIFF_BYTES, 1, size - RIFF_BYTES, file);
    fputs("EXIF", file), put_little(file, sizeof(Exif), 4);
    fwrite(make_exif(orientation).bytes, 1, sizeof(Exif), file);
    fclose(file);
    WebPFree(plain);
    free(pixels);
}

#else

void write_webp(const char *path, int sample, ImageShape shape, int orientation) {
    (void)path, (void)sample, (void)shape, (void)orientation;
    test_skip("libwebp is not installed");
}

#endif

#ifdef HAVE_GIF
#include <gif_lib.h>

void write_gif(const char *path, int sample, ImageShape shape, bool interlaced) {
    int code;
    GifColorType greys[256];
    for (int i = 0; i < 256; i++) greys[i] = (GifColorType){(uint8_t)i, (uint8_t)i, (uint8_t)i};
    ColorMapObject palette = {.ColorCount = 256, .BitsPerPixel = 8, .Colors = greys};
    GifFileType *gif = EGifOpenFileName(path, false, &code);
    CHECK(gif && EGifPutScreenDesc(gif, shape.w, shape.h, 8, 0, &palette) && EGifPutComment(gif, "a sample") &&
          EGifPutImageDesc(gif, 0, 0, shape.w, shape.h, interlaced, NULL));
    uint8_t *pixels = sample_pixels(sample, shape);
    for (int pass = 0; pass < 4; pass++)
        for (int y = 0; y < shape.h; y++)
            if (pass == (interlaced ? "03231323"[y % 8] - '0' : 0))
                CHECK(EGifPutLine(gif, pixels + y * shape.w, shape.w));
    CHECK(EGifCloseFile(gif, &code));
    free(pixels);
}

#else

void write_gif(const char *path, int sample, ImageShape shape, bool interlaced) {
    (void)path, (void)sample, (void)shape, (void)interlaced;
    test_skip("giflib is not installed");
}

#endif

void write_bmp(const char *path, int sample, ImageShape shape) {
#ifndef HAVE_BMP
    test_skip("stb_image is not installed");
#endif
    enum { HEADER_BYTES = 54 };
    int row_bytes = (3 * shape.w + 3) / 4 * 4;
    const int fields[] = {
        HEADER_BYTES + shape.h * row_bytes, 0, HEADER_BYTES, 40, shape.w, shape.h, 1 | 24 << 16, 0, 0, 0, 0, 0, 0};
    FILE *file = create_file(path);
    fputs("BM", file);
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) put_little(file, fields[i], 4);
    for (int y = shape.h - 1; y >= 0; y--)
        for (int i = 0; i < row_bytes; i++) fputc(sample_level(sample, y, i / 3, 2 - i % 3), file);
    fclose(file);
}
