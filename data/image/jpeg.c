/* JPEG through libjpeg, which reports errors by a callback that must not return. */
#include "data/bytes.h"
#include "data/image/codec.h"

static bool recognizes(const uint8_t *head, size_t size) { return BYTES_START_WITH(head, size, "\xff\xd8\xff"); }

#ifdef HAVE_JPEG

#include "base/heap.h"

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

/* Each block of 8x8 pixels takes at least a bit. */
enum { MOST_PIXELS_PER_BYTE = 512, EXIF_MARKER = JPEG_APP0 + 1 };

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    jmp_buf escape;
    Error *error;
} Decoder;

static void on_error(j_common_ptr jpeg) {
    Decoder *decoder = jpeg->client_data;
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    error_set(decoder->error, STATUS_BAD_INPUT, "%s", message);
    longjmp(decoder->escape, 1);
}

/* For lost pixels libjpeg only warns, and paints them grey. Its other warnings are about harmless oddities. */
static void on_message(j_common_ptr jpeg, int level) {
    int code = jpeg->err->msg_code;
    bool lost =
        code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC;
    if (level < 0 && lost) on_error(jpeg);
}

/* Adobe's programs, and all that follow them, store how much ink is absent. */
static void cmyk_to_rgb(Raster *image, bool inverted) {
    uint8_t flip = inverted ? 0 : 255;
    for (int64_t i = 0; i < (int64_t)image->shape.h * image->shape.w; i++) {
        int white = image->bytes[4 * i + 3] ^ flip;
        for (int c = 0; c < 3; c++)
            image->bytes[3 * i + c] = (uint8_t)(((image->bytes[4 * i + c] ^ flip) * white + 127) / 255);
    }
    image->shape.c = 3;
}

static bool read_image(struct jpeg_decompress_struct *jpeg, size_t size, int32_t least_side, Raster *image,
                       Error *error) {
    jpeg_save_markers(jpeg, EXIF_MARKER, 0xffff);
    jpeg_read_header(jpeg, TRUE);
    if (!image_check_size(jpeg->image_height, jpeg->image_width, size, MOST_PIXELS_PER_BYTE, error)) return false;

    uint32_t side = jpeg->image_height < jpeg->image_width ? jpeg->image_height : jpeg->image_width;
    jpeg->scale_num = jpeg->scale_denom = 1;
    while (jpeg->scale_denom < 8 && side / (2 * jpeg->scale_denom) >= (uint32_t)least_side) jpeg->scale_denom *= 2;
    jpeg_start_decompress(jpeg);
    if (jpeg->output_components == 2 || jpeg->output_components > 4) return fail(error, "an unknown colour space");

    image->shape = (ImageShape){jpeg->output_components, (int32_t)jpeg->output_height, (int32_t)jpeg->output_width};
    image->bytes = heap_resize(NULL, image_values(image->shape), 1);
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW row = image->bytes + (size_t)jpeg->output_scanline * image->shape.w * image->shape.c;
        jpeg_read_scanlines(jpeg, &row, 1);
    }
    if (image->shape.c == 4) cmyk_to_rgb(image, jpeg->saw_Adobe_marker);
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker && !image->orientation; marker = marker->next)
        image->orientation = exif_orientation(marker->data, marker->data_length);
    return true;
}

/* A function of its own, so that longjmp() finds no local variable changed. */
static bool try_reading(Decoder *decoder, const uint8_t *bytes, size_t size, int32_t least_side, Raster *image) {
    if (setjmp(decoder->escape)) return false;
    jpeg_create_decompress(&decoder->jpeg);
    jpeg_mem_src(&decoder->jpeg, bytes, size);
    return read_image(&decoder->jpeg, size, least_side, image, decoder->error);
}

/* A download or a disk that stopped early may leave zeros for the rest of the file, and those are valid codes. A whole
 * image ends with a marker, so it never needs them. */
static size_t size_before_zeros(const ImageFile *file) {
    size_t size = file->size;
    while (size && !file->bytes[size - 1]) size--;
    return size;
}

static bool decode(const ImageFile *file, Raster *image, Error *error) {
    Decoder decoder = {.jpeg.client_data = &decoder, .error = error};
    decoder.jpeg.err = jpeg_std_error(&decoder.errors);
    decoder.errors.error_exit = on_error;
    decoder.errors.emit_message = on_message;
    bool decoded = try_reading(&decoder, file->bytes, size_before_zeros(file), file->least_side, image);
    jpeg_destroy_decompress(&decoder.jpeg);
    return decoded;
}

#endif

bool jpeg_is_turbo(void) {
#if defined(LIBJPEG_TURBO_VERSION_NUMBER) && LIBJPEG_TURBO_VERSION_NUMBER >= 2000004
    return true;
#else
    return false;
#endif
}

const Codec jpeg_codec = {
    .name = "JPEG",
    .package = "libjpeg-dev",
    .recognizes = recognizes,
#ifdef HAVE_JPEG
    .decode = decode,
#endif
};
