/* GIF through giflib. Only the first frame is read, and what it leaves of the canvas is transparent. */
#include "data/bytes.h"
#include "data/image/codec.h"

static bool recognizes(const uint8_t *head, size_t size) {
    return BYTES_START_WITH(head, size, "GIF87a") || BYTES_START_WITH(head, size, "GIF89a");
}

#ifdef HAVE_GIF

#include "base/counting.h"
#include "base/heap.h"

#include <gif_lib.h>

static int on_read(GifFileType *gif, GifByteType *to, int wanted) {
    ImageFile *unread = gif->UserData;
    size_t count = (size_t)smaller(wanted, (int64_t)unread->size);
    memcpy(to, unread->bytes, count);
    unread->bytes += count;
    unread->size -= count;
    return (int)count;
}

static bool refuse(int code, Error *error) {
    const char *cause = code == D_GIF_ERR_READ_FAILED ? "the file is cut short" : GifErrorString(code);
    return fail(error, "%s", cause ? cause : "the GIF has no frame");
}

/* An extension on the way may say which colour is transparent. */
static bool find_frame(GifFileType *gif, GraphicsControlBlock *control) {
    GifRecordType record = UNDEFINED_RECORD_TYPE;
    while (DGifGetRecordType(gif, &record) && record == EXTENSION_RECORD_TYPE) {
        int code;
        GifByteType *block;
        if (!DGifGetExtension(gif, &code, &block)) return false;
        if (block && code == GRAPHICS_EXT_FUNC_CODE) DGifExtensionToGCB(block[0], block + 1, control);
        while (block)
            if (!DGifGetExtensionNext(gif, &block)) return false;
    }
    return record == IMAGE_DESC_RECORD_TYPE && DGifGetImageDesc(gif);
}

static bool read_row(GifFileType *gif, const ColorMapObject *palette, int transparent, uint8_t *rgba) {
    if (!DGifGetLine(gif, rgba, gif->Image.Width)) return false;
    for (int x = gif->Image.Width - 1; x >= 0; x--) { /* backwards, since the indices share the row */
        int index = rgba[x];
        GifColorType colour = index < palette->ColorCount ? palette->Colors[index] : (GifColorType){0};
        memcpy(rgba + 4 * x, (uint8_t[]){colour.Red, colour.Green, colour.Blue, index == transparent ? 0 : 255}, 4);
    }
    return true;
}

static bool read_frame(GifFileType *gif, size_t size_bytes, Raster *raster, Error *error) {
    enum { MOST_PIXELS_PER_BYTE = 1 << 16 };
    GraphicsControlBlock control = {.TransparentColor = NO_TRANSPARENT_COLOR};
    if (!find_frame(gif, &control)) return refuse(gif->Error, error);
    const GifImageDesc *frame = &gif->Image;
    const ColorMapObject *palette = frame->ColorMap ? frame->ColorMap : gif->SColorMap;
    if (!palette || frame->Width == 0) return fail(error, "the GIF's first frame has no palette or no pixels");
    int32_t height = (int32_t)larger(gif->SHeight, frame->Top + frame->Height);
    int32_t width = (int32_t)larger(gif->SWidth, frame->Left + frame->Width);
    if (!image_check_size((uint32_t)height, (uint32_t)width, size_bytes, MOST_PIXELS_PER_BYTE, error)) return false;
    *raster =
        (Raster){.bytes = heap_alloc((size_t)height * width, 4), .shape = {4, height, width}, .alpha = ALPHA_STRAIGHT};

    static const int firsts[] = {0, 4, 2, 1}, steps[] = {8, 8, 4, 2}; /* of an interlaced frame's passes */
    for (int pass = 0; pass < (frame->Interlace ? 4 : 1); pass++)
        for (int y = firsts[pass]; y < frame->Height; y += frame->Interlace ? steps[pass] : 1) {
            uint8_t *row = raster->bytes + 4 * ((size_t)(frame->Top + y) * width + frame->Left);
            if (!read_row(gif, palette, control.TransparentColor, row)) return refuse(gif->Error, error);
        }
    return true;
}

static bool decode(const ImageFile *file, Raster *raster, Error *error) {
    ImageFile unread = *file;
    int code = 0;
    GifFileType *gif = DGifOpen(&unread, on_read, &code);
    if (!gif) return refuse(code, error);
    bool decoded = read_frame(gif, file->size, raster, error);
    DGifCloseFile(gif, &code);
    return decoded;
}

#endif

const Codec gif_codec = {
    .name = "GIF",
    .package = "libgif-dev",
    .recognizes = recognizes,
#ifdef HAVE_GIF
    .decode = decode,
#endif
};
