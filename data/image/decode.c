/* Image files, recognised by their content and handed to a codec. */
#include "base/counting.h"
#include "base/file.h"
#include "base/heap.h"
#include "data/bytes.h"
#include "data/image/codec.h"
#include "data/listing.h"

enum { MAX_IMAGE_FILE_BYTES = 1 << 30 };

static const Codec *const codecs[] = {&jpeg_codec, &png_codec, &tiff_codec, &webp_codec, &gif_codec, &bmp_codec};

static const Codec *codec_for(const uint8_t *head, size_t size) {
    for (int i = 0; i < COUNT_OF(codecs); i++)
        if (codecs[i]->recognizes(head, size)) return codecs[i];
    return NULL;
}

bool image_recognized(const uint8_t *head, size_t size) { return codec_for(head, size) != NULL; }

bool image_named(const char *name) {
    return name_has_extension(name, "jpg jpeg jpe jfif png gif bmp dib webp tif tiff heic heif avif jxl jp2 ppm pgm "
                                    "pbm pnm dcm");
}

/* What downloaded collections hold under the name of an image. */
static bool refuse_content(const ImageFile *file, Error *error) {
    if (file->size == 0) return fail(error, "the file is empty");
    if (file->bytes[0] == '<') return fail(error, "it is a web page");
    if (file->size >= 8 && memcmp(file->bytes + 4, "ftyp", 4) == 0)
        return fail(error, "it is HEIC or AVIF; convert it to JPEG or PNG");
    return fail(error, "it is not a JPEG, PNG, TIFF, WebP, GIF or BMP");
}

static bool decode_file(const ImageFile *file, const PixelConversion *conversion, Raster *raster, Error *error) {
    const Codec *codec = codec_for(file->bytes, file->size);
    if (!codec) return refuse_content(file, error);
    if (!codec->decode)
        return fail(error, "this build reads no %s; install %s and run make again", codec->name, codec->package);
    if (!codec->decode(file, raster, error)) return false;
    if (conversion->version_1 && codec == &png_codec) raster->orientation = 0;
    return true;
}

static bool decode_named(const char *path, const ImageFile *file, const PixelConversion *conversion, Raster *raster,
                         Error *error) {
    *raster = (Raster){0};
    if (decode_file(file, conversion, raster, error)) return true;
    raster_free(raster);
    return fail(error, "%s: cannot decode the image: %s", path, error->message);
}

bool raster_read(const char *path, int32_t least_side, const PixelConversion *conversion, Raster *raster,
                 Error *error) {
    size_t size;
    uint8_t *bytes = (uint8_t *)file_read(path, MAX_IMAGE_FILE_BYTES, &size, error);
    bool decoded = bytes && decode_named(path, &(ImageFile){bytes, size, least_side}, conversion, raster, error);
    free(bytes);
    return decoded;
}

bool image_decode_bytes(const char *path, const uint8_t *bytes, size_t size, int32_t least_side,
                        const PixelConversion *conversion, Image *image, Error *error) {
    Raster raster;
    bool decoded = decode_named(path, &(ImageFile){bytes, size, least_side}, conversion, &raster, error);
    *image = decoded ? raster_to_image(&raster, conversion) : (Image){0};
    return decoded;
}

bool image_decode_as(const char *path, int32_t least_side, const PixelConversion *conversion, Image *image,
                     Error *error) {
    Raster raster;
    bool decoded = raster_read(path, least_side, conversion, &raster, error);
    *image = decoded ? raster_to_image(&raster, conversion) : (Image){0};
    return decoded;
}

bool image_decode(const char *path, int32_t least_side, Image *image, Error *error) {
    static const PixelConversion usual = {0};
    return image_decode_as(path, least_side, &usual, image, error);
}
