/* BMP through stb_image, a library that is all in its header. Only its BMP reader is compiled. */
#include "data/bytes.h"
#include "data/image/codec.h"

/* Two letters are a weak sign, so the size of the second header, which is at most 124, is checked too. */
static bool recognizes(const uint8_t *head, size_t size) {
    return size >= 18 && BYTES_START_WITH(head, size, "BM") && bytes_little(head + 14, 4) <= 124;
}

#ifdef HAVE_BMP

#include "base/counting.h"

#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_FAILURE_USERMSG
#define STBI_ASSERT(condition) ((void)0)
#include <stb/stb_image.h>

/* The library reads zeros beyond the end of a file and does not say so. Only its callbacks can tell. */
typedef struct {
    const ImageFile *file;
    size_t at;
    bool ran_out;
} Reader;

static int on_read(void *user, char *to, int wanted) {
    Reader *reader = user;
    size_t count = (size_t)smaller(wanted, (int64_t)(reader->file->size - reader->at));
    memcpy(to, reader->file->bytes + reader->at, count);
    reader->at += count;
    reader->ran_out |= count == 0;
    return (int)count;
}

static void on_skip(void *user, int count) {
    Reader *reader = user;
    reader->at = (size_t)smaller((int64_t)reader->at + larger(count, 0), (int64_t)reader->file->size);
}

static int at_end(void *user) {
    const Reader *reader = user;
    return reader->at == reader->file->size;
}

static bool decode(const ImageFile *file, Raster *raster, Error *error) {
    static const stbi_io_callbacks callbacks = {on_read, on_skip, at_end};
    int width, height, channels;
    if (!stbi_info_from_memory(file->bytes, (int)file->size, &width, &height, &channels))
        return fail(error, "the BMP is damaged, or is compressed, which is not supported");
    if (!image_check_size((uint32_t)llabs(height), (uint32_t)width, file->size, 8, error)) return false;

    Reader reader = {.file = file};
    raster->bytes = stbi_load_from_callbacks(&callbacks, &reader, &width, &height, &channels, 0);
    if (!raster->bytes) return fail(error, "%s", stbi_failure_reason());
    raster->shape = (ImageShape){channels, height, width};
    raster->alpha = channels == 4 ? ALPHA_STRAIGHT : ALPHA_NONE;
    return !reader.ran_out || fail(error, "the file is cut short");
}

#endif

const Codec bmp_codec = {
    .name = "BMP",
    .package = "libstb-dev",
    .recognizes = recognizes,
#ifdef HAVE_BMP
    .decode = decode,
#endif
};
