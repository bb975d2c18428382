#include "data/blob.h"

#include "base/file.h"
#include "base/heap.h"
#include "cu/launch.h"
#include "data/bytes.h"

static bool is_gzip(const uint8_t *bytes, size_t size) { return BYTES_START_WITH(bytes, size, "\x1f\x8b"); }

#ifdef HAVE_ZLIB

#define ZLIB_CONST
#include <zlib.h>

/* zlib counts in 32 bits. Images of digits shrink about fivefold. */
enum { MOST_AT_ONCE = 1 << 30, EXPECTED_RATIO = 6 };

/* The buffer grows with what really comes out, whatever size a header claims. Gzip files may be concatenated. */
static bool inflate_all(z_stream *stream, const uint8_t *end, size_t limit, Blob *blob, Error *error) {
    size_t capacity = 0;
    for (;;) {
        if (blob->size == capacity) {
            capacity = (size_t)smaller(2 * capacity + EXPECTED_RATIO * (end - stream->next_in) + 1, limit + 1);
            blob->bytes = heap_resize(blob->bytes, capacity + 1, 1);
        }
        stream->avail_in = (uInt)smaller(end - stream->next_in, MOST_AT_ONCE);
        stream->avail_out = (uInt)smaller(capacity - blob->size, MOST_AT_ONCE);
        stream->next_out = blob->bytes + blob->size;
        int result = inflate(stream, Z_NO_FLUSH);
        blob->size = (size_t)(stream->next_out - blob->bytes);
        blob->bytes[blob->size] = 0;

        if (blob->size > limit) return fail(error, "it unpacks to more than the %zu bytes that it may have", limit);
        if (result == Z_BUF_ERROR) return fail(error, "cut short: the compressed data ends too early");
        if (result != Z_OK && result != Z_STREAM_END)
            return fail(error, "the compressed data is damaged: %s", stream->msg ? stream->msg : zError(result));
        if (result == Z_OK) continue;
        if (!is_gzip(stream->next_in, (size_t)(end - stream->next_in))) return true;
        inflateReset(stream);
    }
}

/* After a failure the blob holds what came out until then. */
static bool unpack(const uint8_t *packed, size_t size, bool gzip, size_t limit, Blob *blob, Error *error) {
    z_stream stream = {.next_in = packed};
    if (inflateInit2(&stream, gzip ? MAX_WBITS + 16 : -MAX_WBITS) != Z_OK) fatal("out of host memory");
    bool done = inflate_all(&stream, packed + size, limit, blob, error);
    inflateEnd(&stream);
    return done;
}

bool blob_has_crc(const Blob *blob, uint32_t crc) {
    uLong sum = 0;
    for (size_t at = 0; at < blob->size; at += MOST_AT_ONCE)
        sum = crc32(sum, blob->bytes + at, (uInt)smaller(blob->size - at, MOST_AT_ONCE));
    return sum == crc;
}

#else

static bool unpack(const uint8_t *packed, size_t size, bool gzip, size_t limit, Blob *blob, Error *error) {
    (void)packed, (void)size, (void)gzip, (void)limit, (void)blob;
    return fail(error, "this build reads no compressed files; install zlib1g-dev (or zlib-devel) and run make again");
}

bool blob_has_crc(const Blob *blob, uint32_t crc) {
    (void)blob, (void)crc;
    return true;
}

#endif

static bool unpack_whole(const uint8_t *packed, size_t size, bool gzip, size_t limit, Blob *blob, Error *error) {
    *blob = (Blob){0};
    if (unpack(packed, size, gzip, limit, blob, error)) return true;
    free(blob->bytes);
    *blob = (Blob){0};
    return false;
}

bool blob_inflate(const uint8_t *packed, size_t packed_size, size_t limit, Blob *blob, Error *error) {
    return unpack_whole(packed, packed_size, false, limit, blob, error);
}

bool blob_read(const char *path, size_t limit, Blob *blob, Error *error) {
    *blob = (Blob){0};
    blob->bytes = (uint8_t *)file_read(path, MAX_BLOB_BYTES, &blob->size, error);
    if (!blob->bytes || !is_gzip(blob->bytes, blob->size)) return blob->bytes != NULL;
    Blob packed = *blob;
    bool done = unpack_whole(packed.bytes, packed.size, true, limit, blob, error);
    free(packed.bytes);
    return done || fail(error, "%s: %s", path, error->message);
}

bool blob_map(const char *path, size_t limit, Blob *blob, Error *error) {
    *blob = (Blob){0};
    if (!file_map(path, &blob->map, error)) return false;
    if (blob->map.size_bytes == 0 || is_gzip(blob->map.bytes, blob->map.size_bytes)) {
        file_unmap(&blob->map);
        return blob_read(path, (size_t)smaller(limit, MAX_BLOB_BYTES), blob, error);
    }
    blob->bytes = (uint8_t *)blob->map.bytes;
    blob->size = blob->map.size_bytes;
    return true;
}

void blob_free(Blob *blob) {
    if (blob->map.bytes) file_unmap(&blob->map);
    else free(blob->bytes);
    *blob = (Blob){0};
}

Head blob_head(const char *path) {
    Head head = {0};
    FileMap map;
    Error ignored;
    if (!file_map(path, &map, &ignored)) return head;
    head.file_size = map.size_bytes;
    Blob start = {0};
    if (is_gzip(map.bytes, map.size_bytes))
        unpack(map.bytes, map.size_bytes, true, sizeof head.bytes, &start, &ignored);
    head.size = (size_t)smaller(start.size ? start.size : map.size_bytes, sizeof head.bytes);
    memcpy(head.bytes, start.size ? start.bytes : map.bytes, head.size);
    free(start.bytes);
    file_unmap(&map);
    return head;
}

bool head_is_text(const Head *head) {
    if (BYTES_START_WITH(head->bytes, head->size, "\xff\xfe") || BYTES_START_WITH(head->bytes, head->size, "\xfe\xff"))
        return true;
    for (size_t i = 0; i < head->size; i++)
        if (head->bytes[i] < '\t') return false;
    return head->size > 0;
}
