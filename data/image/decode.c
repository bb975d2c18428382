#include "base/counting.h"
#include "base/file.h"
#include "base/heap.h"
#include "data/bytes.h"
#include "data/image/codec.h"
#include "data/listing.h"

enum { MAX_IMAGE_FILE_BYTES = 1 << 30 };

static bool is_jpeg(const uint8_t *head, size_t size) { return BYTES_START_WITH(head, size, "\xff\xd8\xff"); }
static bool is_png(const uint8_t *head, size_t size) { return BYTES_START_WITH(head, size, "\x89PNG\r\n\x1a\n"); }

bool image_recognized(const uint8_t *head, size_t size) { return is_jpeg(head, size) || is_png(head, size); }

bool image_named(const char *name) {
    return name_has_extension(name, "jpg jpeg jpe jfif png gif bmp webp tif tiff heic heif avif ppm pgm");
}

bool image_check_size(uint32_t height, uint32_t width, size_t size_bytes, int pixels_per_byte, Error *error) {
    uint64_t pixels = (uint64_t)height * width;
    if (pixels > MAX_IMAGE_PIXELS)
        return fail(error, "%ux%u pixels are over the limit of %d in an image", width, height, MAX_IMAGE_PIXELS);
    return pixels / pixels_per_byte <= size_bytes ||
           fail(error, "cut short: too small for %ux%u pixels", width, height);
}

/* What downloaded collections hold under the name of a JPEG. */
static bool refuse_content(const uint8_t *bytes, size_t size, Error *error) {
    static const struct {
        size_t offset;
        const char *magic, *what;
    } others[] = {{0, "GIF8", "a GIF"}, {0, "BM", "a BMP"},  {8, "WEBP", "a WebP image"}, {4, "ftyp", "HEIC or AVIF"},
                  {0, "II*", "a TIFF"}, {0, "MM", "a TIFF"}, {0, "<", "a web page"}};
    if (size == 0) return fail(error, "the file is empty");
    for (int i = 0; i < COUNT_OF(others); i++) {
        size_t length = strlen(others[i].magic);
        if (size >= others[i].offset + length && memcmp(bytes + others[i].offset, others[i].magic, length) == 0)
            return fail(error, "it is %s, and only JPEG and PNG can be read", others[i].what);
    }
    return fail(error, "it is neither a JPEG nor a PNG");
}

bool image_decode(const char *path, int32_t least_side, Image *image, Error *error) {
    *image = (Image){0};
    size_t size;
    uint8_t *bytes = (uint8_t *)file_read(path, MAX_IMAGE_FILE_BYTES, &size, error);
    if (!bytes) return false;
    bool decoded = is_jpeg(bytes, size)  ? jpeg_decode(bytes, size, least_side, image, error)
                   : is_png(bytes, size) ? png_decode(bytes, size, image, error)
                                         : refuse_content(bytes, size, error);
    free(bytes);
    if (decoded) return true;
    free(image->pixels);
    *image = (Image){0};
    return fail(error, "%s: cannot decode the image: %s", path, error->message);
}

bool image_decode_as(const char *path, int32_t least_side, const PixelConversion *conversion, Image *image,
                     Error *error) {
    (void)conversion;
    return image_decode(path, least_side, image, error);
}
