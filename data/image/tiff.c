/* TIFF through libtiff; of several pages, the first. Grey, RGB and multispectral samples are read as they are stored,
 * at any depth. Palettes, YCbCr, CMYK and the rest go through the library's own conversion to 8-bit RGB. */
#include "data/bytes.h"
#include "data/image/codec.h"

static bool recognizes(const uint8_t *head, size_t size) {
    return BYTES_START_WITH(head, size, "II*\0") || BYTES_START_WITH(head, size, "MM\0*") ||
           BYTES_START_WITH(head, size, "II+\0") || BYTES_START_WITH(head, size, "MM\0+");
}

#ifdef HAVE_TIFF

#include "base/counting.h"
#include "base/heap.h"

#include <pthread.h>
#include <tiffio.h>

enum { MOST_PIXELS_PER_BYTE = 1 << 16, MAX_VALUES = 3 * MAX_IMAGE_PIXELS, MAX_BLOCK_BYTES = 1 << 30 };

/* The library has one handler for all threads. */
static _Thread_local char last_complaint[256];

static void on_error(const char *module, const char *format, va_list arguments) {
    (void)module;
    vsnprintf(last_complaint, sizeof last_complaint, format, arguments);
}

static void set_handlers(void) {
    TIFFSetErrorHandler(on_error);
    TIFFSetWarningHandler(NULL);
}

static bool refuse(Error *error) { return fail(error, "%s", *last_complaint ? last_complaint : "the TIFF is damaged"); }

typedef struct {
    const ImageFile *file;
    toff_t at;
} Reader;

static tmsize_t on_read(thandle_t handle, void *to, tmsize_t wanted) {
    Reader *reader = handle;
    if (reader->at >= reader->file->size) return 0;
    tmsize_t count = smaller(wanted, (int64_t)(reader->file->size - reader->at));
    memcpy(to, reader->file->bytes + reader->at, (size_t)count);
    reader->at += (toff_t)count;
    return count;
}

static toff_t on_size(thandle_t handle) { return ((const Reader *)handle)->file->size; }

static toff_t on_seek(thandle_t handle, toff_t offset, int from) {
    Reader *reader = handle;
    return reader->at = offset + (from == SEEK_SET ? 0 : from == SEEK_CUR ? reader->at : on_size(handle));
}

static int on_close(thandle_t handle) {
    (void)handle;
    return 0;
}

/* The pixels come in blocks, which are tiles or else strips as wide as the image. */
typedef struct {
    uint32_t height, width, block_height, block_width;
    uint16_t bits, samples, format, photometric, planar;
} Layout;

static Layout read_layout(TIFF *tiff) {
    Layout layout = {.photometric = PHOTOMETRIC_MINISBLACK};
    TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &layout.height);
    TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &layout.width);
    TIFFGetField(tiff, TIFFTAG_PHOTOMETRIC, &layout.photometric);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_BITSPERSAMPLE, &layout.bits);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLESPERPIXEL, &layout.samples);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLEFORMAT, &layout.format);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_PLANARCONFIG, &layout.planar);
    layout.block_width = layout.width;
    if (TIFFIsTiled(tiff)) TIFFGetField(tiff, TIFFTAG_TILEWIDTH, &layout.block_width);
    TIFFGetFieldDefaulted(tiff, TIFFIsTiled(tiff) ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, &layout.block_height);
    return layout;
}

/* The library has put whole bytes into the host's order. Other depths are packed, with the highest bit first. */
static double sample_at(const Layout *layout, const uint8_t *row, size_t index) {
    union {
        uint64_t bits;
        double wide;
        float single;
    } value = {0};
    if (layout->bits % 8 == 0) value.bits = bytes_little(row + index * (layout->bits / 8), layout->bits / 8);
    else
        for (size_t bit = index * layout->bits; bit < (index + 1) * layout->bits; bit++)
            value.bits = value.bits << 1 | (row[bit / 8] >> (7 - bit % 8) & 1);
    if (layout->format == SAMPLEFORMAT_IEEEFP)
        return layout->bits == 64 ? value.wide : layout->bits == 32 ? value.single : f16_to_float((uint16_t)value.bits);
    int spare = 64 - layout->bits;
    return layout->format == SAMPLEFORMAT_INT ? (double)((int64_t)(value.bits << spare) >> spare) : (double)value.bits;
}

typedef struct {
    uint32_t top, left;
    uint16_t plane;
} Corner;

static void store_block(const Layout *layout, const uint8_t *block, size_t row_bytes, Corner corner, Raster *raster) {
    size_t together = layout->planar == PLANARCONFIG_SEPARATE ? 1 : layout->samples;
    size_t rows = (size_t)smaller(layout->block_height, layout->height - corner.top);
    size_t columns = (size_t)smaller(layout->block_width, layout->width - corner.left);
    double gain = 255 / raster->white;
    for (size_t y = 0; y < rows; y++)
        for (size_t x = 0; x < columns; x++)
            for (size_t c = 0; c < together; c++) {
                double value = sample_at(layout, block + y * row_bytes, x * together + c);
                if (layout->photometric == PHOTOMETRIC_MINISWHITE && corner.plane + c == 0)
                    value = raster->white - value;
                size_t to = ((corner.top + y) * layout->width + corner.left + x) * layout->samples + corner.plane + c;
                if (raster->deep) raster->deep[to] = (float)value;
                else raster->bytes[to] = (uint8_t)(value * gain + 0.5);
            }
}

static bool read_blocks(TIFF *tiff, const Layout *layout, Raster *raster, Error *error) {
    bool tiled = TIFFIsTiled(tiff), fine = true;
    tmsize_t size = tiled ? TIFFTileSize(tiff) : TIFFStripSize(tiff);
    tmsize_t row_bytes = tiled ? TIFFTileRowSize(tiff) : TIFFScanlineSize(tiff);
    if (size <= 0 || row_bytes <= 0 || !layout->block_height || !layout->block_width) return refuse(error);
    uint8_t *block = NEW(uint8_t, size);
    for (int plane = 0; plane < (layout->planar == PLANARCONFIG_SEPARATE ? layout->samples : 1); plane++)
        for (uint64_t top = 0; top < layout->height; top += layout->block_height)
            for (uint64_t left = 0; fine && left < layout->width; left += layout->block_width) {
                Corner at = {(uint32_t)top, (uint32_t)left, (uint16_t)plane};
                fine = (tiled ? TIFFReadTile(tiff, block, at.left, at.top, 0, at.plane)
                              : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, at.top, at.plane), block, size)) > 0;
                if (fine) store_block(layout, block, (size_t)row_bytes, at, raster);
            }
    free(block);
    return fine || refuse(error);
}

static Alpha find_alpha(TIFF *tiff, const Layout *layout) {
    uint16_t count = 0, *kinds = NULL;
    if (!TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds) || count != 1 || layout->samples < 2)
        return ALPHA_NONE;
    return *kinds == EXTRASAMPLE_ASSOCALPHA   ? ALPHA_PREMULTIPLIED
           : *kinds == EXTRASAMPLE_UNASSALPHA ? ALPHA_STRAIGHT
                                              : ALPHA_NONE;
}

static bool read_samples(TIFF *tiff, const Layout *layout, Raster *raster, Error *error) {
    bool is_float = layout->format == SAMPLEFORMAT_IEEEFP;
    bool known = is_float ? layout->bits == 16 || layout->bits == 32 || layout->bits == 64
                          : layout->bits >= 1 && layout->bits <= 64 && layout->format <= SAMPLEFORMAT_VOID;
    if (!known)
        return fail(error, "its samples, of %d bits in format %d, are not supported", layout->bits, layout->format);
    size_t count = (size_t)layout->height * layout->width * layout->samples;
    if (count == 0 || count > MAX_VALUES)
        return fail(error, "its %zu values are over the limit of %d", count, MAX_VALUES);
    raster->shape.c = layout->samples;
    raster->alpha = find_alpha(tiff, layout);
    raster->white = is_float ? 1 : ldexp(1, layout->bits) - 1;
    if (layout->bits > 8 || layout->format == SAMPLEFORMAT_INT) raster->deep = NEW(float, count);
    else raster->bytes = NEW(uint8_t, count);
    return read_blocks(tiff, layout, raster, error);
}

/* Asked for the file's own orientation, the library turns nothing. On a little-endian host its words are RGBA. */
static bool read_as_rgba(TIFF *tiff, const Layout *layout, Raster *raster, Error *error) {
    uint32_t *words = NEW(uint32_t, (size_t)layout->height * layout->width);
    raster->bytes = (uint8_t *)words;
    raster->shape.c = 4;
    raster->alpha = ALPHA_PREMULTIPLIED;
    return TIFFReadRGBAImageOriented(tiff, layout->width, layout->height, words, raster->orientation, 1) ||
           refuse(error);
}

static bool read_page(TIFF *tiff, size_t size_bytes, Raster *raster, Error *error) {
    Layout layout = read_layout(tiff);
    if (!image_check_size(layout.height, layout.width, size_bytes, MOST_PIXELS_PER_BYTE, error)) return false;
    if ((TIFFIsTiled(tiff) ? TIFFTileSize64(tiff) : TIFFStripSize64(tiff)) > MAX_BLOCK_BYTES)
        return fail(error, "its tiles or strips are over the limit of %d bytes", MAX_BLOCK_BYTES);
    uint16_t orientation = ORIENTATION_TOPLEFT;
    TIFFGetField(tiff, TIFFTAG_ORIENTATION, &orientation);
    raster->orientation = orientation;
    raster->shape = (ImageShape){0, (int32_t)layout.height, (int32_t)layout.width};
    return (layout.photometric <= PHOTOMETRIC_RGB ? read_samples : read_as_rgba)(tiff, &layout, raster, error);
}

static bool decode(const ImageFile *file, Raster *raster, Error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_handlers);
    *last_complaint = 0;
    Reader reader = {.file = file};
    TIFF *tiff = TIFFClientOpen("TIFF", "rm", &reader, on_read, on_read, on_seek, on_close, on_size, NULL, NULL);
    if (!tiff) return refuse(error);
    bool decoded = read_page(tiff, file->size, raster, error);
    TIFFClose(tiff);
    return decoded;
}

#endif

const Codec tiff_codec = {
    .name = "TIFF",
    .package = "libtiff-dev",
    .recognizes = recognizes,
#ifdef HAVE_TIFF
    .decode = decode,
#endif
};
