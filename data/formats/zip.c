/* A zip file is read from its end: the last record says where the directory is, and the directory says where each
 * member's local header is. The numbers below are offsets of little-endian fields in those records. */
#include "data/formats/zip.h"

#include "base/heap.h"
#include "data/bytes.h"

enum {
    END_BYTES = 22,
    LOCATOR_BYTES = 20,
    END64_BYTES = 56,
    ENTRY_BYTES = 46,
    LOCAL_BYTES = 30,
    MAX_COMMENT_BYTES = 0xffff
};
enum { STORED = 0, DEFLATED = 8, ZIP64_EXTRA = 1 };

/* NULL unless the file has that many bytes there. */
static const uint8_t *bytes_at(const Zip *zip, uint64_t offset, uint64_t size) {
    return offset <= zip->map.size_bytes && size <= zip->map.size_bytes - offset ? zip->map.bytes + offset : NULL;
}

static const uint8_t *record(const Zip *zip, uint64_t offset, uint64_t size, const char signature[4]) {
    const uint8_t *bytes = bytes_at(zip, offset, size);
    return bytes && memcmp(bytes, signature, 4) == 0 ? bytes : NULL;
}

static bool find_directory(const Zip *zip, uint64_t *offset, uint64_t *count) {
    for (uint64_t comment = 0; comment <= MAX_COMMENT_BYTES; comment++) {
        uint64_t at = zip->map.size_bytes - END_BYTES - comment;
        const uint8_t *end = record(zip, at, END_BYTES, "PK\5\6");
        if (!end) continue;
        const uint8_t *locator = record(zip, at - LOCATOR_BYTES, LOCATOR_BYTES, "PK\6\7");
        const uint8_t *end64 = locator ? record(zip, bytes_little(locator + 8, 8), END64_BYTES, "PK\6\6") : NULL;
        *count = end64 ? bytes_little(end64 + 32, 8) : bytes_little(end + 10, 2);
        *offset = end64 ? bytes_little(end64 + 48, 8) : bytes_little(end + 16, 4);
        return true;
    }
    return false;
}

/* Those of a member's size, packed size and offset that do not fit 32 bits follow in an extra field. */
static void widen(const uint8_t *extra, const uint8_t *end, uint64_t fields[3]) {
    while (end - extra >= 4) {
        const uint8_t *next = extra + 4;
        int64_t size = (int64_t)bytes_little(extra + 2, 2);
        if (size > end - next) return;
        for (int i = 0; i < 3 && bytes_little(extra, 2) == ZIP64_EXTRA; i++)
            if (fields[i] == UINT32_MAX && next + 8 <= extra + 4 + size) {
                fields[i] = bytes_little(next, 8);
                next += 8;
            }
        extra += 4 + size;
    }
}

static bool read_entry(Zip *zip, const char *path, uint64_t *offset) {
    const uint8_t *entry = record(zip, *offset, ENTRY_BYTES, "PK\1\2");
    if (!entry) return false;
    uint64_t name_bytes = bytes_little(entry + 28, 2), extra_bytes = bytes_little(entry + 30, 2);
    const uint8_t *name = bytes_at(zip, *offset + ENTRY_BYTES, name_bytes + extra_bytes);
    if (!name) return false;
    *offset += ENTRY_BYTES + name_bytes + extra_bytes + bytes_little(entry + 32, 2);

    uint64_t fields[] = {bytes_little(entry + 24, 4), bytes_little(entry + 20, 4), bytes_little(entry + 42, 4)};
    widen(name + name_bytes, name + name_bytes + extra_bytes, fields);
    const uint8_t *local = record(zip, fields[2], LOCAL_BYTES, "PK\3\4");
    if (!local) return false;
    uint64_t start = fields[2] + LOCAL_BYTES + bytes_little(local + 26, 2) + bytes_little(local + 28, 2);

    ZipMember *member = APPEND(zip->members, zip->count);
    *member = (ZipMember){.method = (int)bytes_little(entry + 10, 2),
                          .crc = (uint32_t)bytes_little(entry + 16, 4),
                          .path = path,
                          .offset = start,
                          .packed = bytes_at(zip, start, fields[1]),
                          .packed_size = fields[1],
                          .size = fields[0]};
    memcpy(member->name, name, name_bytes < sizeof member->name ? name_bytes : sizeof member->name - 1);
    return member->packed != NULL;
}

bool zip_open(const char *path, Zip *zip, Error *error) {
    *zip = (Zip){0};
    uint64_t offset, count;
    if (!file_map(path, &zip->map, error)) return false;
    if (!find_directory(zip, &offset, &count))
        return fail(error, "%s: cut short, or not a zip file: it has no directory", path);
    while (count-- > 0)
        if (!read_entry(zip, path, &offset)) return fail(error, "%s: its zip directory is damaged", path);
    return true;
}

void zip_close(Zip *zip) {
    file_unmap(&zip->map);
    free(zip->members);
}

/* The blob gets a mapping of its own, since it may outlive the Zip. */
static bool map_member(const ZipMember *member, Blob *blob, Error *error) {
    if (!file_map(member->path, &blob->map, error)) return false;
    if (member->offset + member->packed_size > blob->map.size_bytes)
        return fail(error, "it changed while it was being read");
    blob->bytes = (uint8_t *)blob->map.bytes + member->offset;
    blob->size = member->packed_size;
    return true;
}

static bool inflate_member(const ZipMember *member, Blob *blob, Error *error) {
    if (member->method != DEFLATED) return fail(error, "its compression is not deflate; save it with numpy.savez()");
    if (member->size > MAX_BLOB_BYTES)
        return fail(error, "it is over the limit of %zu GiB for compressed arrays", MAX_BLOB_BYTES >> 30);
    return blob_inflate(member->packed, member->packed_size, member->size, blob, error);
}

bool zip_extract(const ZipMember *member, Blob *blob, Error *error) {
    return (member->method == STORED ? map_member : inflate_member)(member, blob, error) &&
           (blob_has_crc(blob, member->crc) || fail(error, "it is damaged: its checksum is wrong"));
}
