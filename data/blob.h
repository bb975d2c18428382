/* A file's contents in memory, unpacked if they were compressed. */
#pragma once

#include "base/file.h"

#include <stddef.h>
#include <stdint.h>

/* Of a file that is read whole, and of one that is mapped. */
#define MAX_BLOB_BYTES ((size_t)16 << 30)
#define MAX_MAPPED_BYTES ((size_t)1 << 44)

typedef struct {
    uint8_t *bytes; /* for free(), with a 0 byte after them; or a read-only part of `map` */
    size_t size;
    FileMap map;
} Blob;

void blob_free(Blob *blob);

/* Plain or gzip, whatever the name says. Fails beyond `limit` bytes. */
bool blob_read(const char *path, size_t limit, Blob *blob, Error *error);

/* The same, but a plain file is mapped, so that it takes no memory that the system cannot have back. */
bool blob_map(const char *path, size_t limit, Blob *blob, Error *error);

/* From a bare deflate stream, as in a zip file. The message gives only the cause. */
bool blob_inflate(const uint8_t *packed, size_t packed_size, size_t limit, Blob *blob, Error *error);

/* Whether `crc` is the CRC-32 of the contents. A build without zlib does not check. */
bool blob_has_crc(const Blob *blob, uint32_t crc);

/* The start of what blob_read() would give, for recognising a format. Empty if the file cannot be read. */
typedef struct {
    uint8_t bytes[1024];
    size_t size, file_size;
} Head;

Head blob_head(const char *path);

/* Whether it starts like text, in UTF-16 or any encoding that extends ASCII. */
bool head_is_text(const Head *head);
