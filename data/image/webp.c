/* WebP through libwebp. Its decoder for animations also reads still images, and the first frame is taken. */
#include "data/bytes.h"
#include "data/image/codec.h"

static bool recognizes(const uint8_t *head, size_t size) {
    return size >= 12 && BYTES_START_WITH(head, size, "RIFF") && memcmp(head + 8, "WEBP", 4) == 0;
}

#ifdef HAVE_WEBP

#include "base/heap.h"

#include <webp/demux.h>

static int find_orientation(const WebPDemuxer *chunks) {
    WebPChunkIterator found;
    if (!WebPDemuxGetChunk(chunks, "EXIF", 1, &found)) return 0;
    int orientation = exif_orientation(found.chunk.bytes, found.chunk.size);
    WebPDemuxReleaseChunkIterator(&found);
    return orientation;
}

/* A lossless image of one colour takes a few bytes at any size, so the file's size sets no bound. */
static bool decode(const ImageFile *file, Raster *raster, Error *error) {
    int width, height, milliseconds;
    if (!WebPGetInfo(file->bytes, file->size, &width, &height)) return fail(error, "its WebP header is damaged");
    if (!image_check_size((uint32_t)height, (uint32_t)width, file->size, MAX_IMAGE_PIXELS, error)) return false;

    WebPAnimDecoder *decoder = WebPAnimDecoderNew(&(WebPData){file->bytes, file->size}, NULL);
    WebPAnimInfo canvas;
    uint8_t *rgba;
    bool decoded =
        decoder && WebPAnimDecoderGetInfo(decoder, &canvas) && WebPAnimDecoderGetNext(decoder, &rgba, &milliseconds);
    if (decoded) {
        raster->shape = (ImageShape){4, (int32_t)canvas.canvas_height, (int32_t)canvas.canvas_width};
        raster->alpha = ALPHA_STRAIGHT;
        raster->orientation = find_orientation(WebPAnimDecoderGetDemuxer(decoder));
        raster->bytes = memcpy(NEW(uint8_t, image_values(raster->shape)), rgba, image_values(raster->shape));
    }
    WebPAnimDecoderDelete(decoder);
    return decoded || fail(error, "the WebP data is damaged or cut short");
}

#endif

const Codec webp_codec = {
    .name = "WebP",
    .package = "libwebp-dev",
    .recognizes = recognizes,
#ifdef HAVE_WEBP
    .decode = decode,
#endif
};
