/* A file's contents in memory, unpacked if they were compressed. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

/* Formats that keep all their images in one file are read whole. */
#define MAX_BLOB_BYTES ((size_t)16 << 30)

typedef struct {
    uint8_t *bytes; /* for free(), with a 0 byte after them */
    size_t size;
} Blob;

/* Plain or gzip, whatever the name says. Fails beyond `limit` bytes. */
bool blob_read(const char *path, size_t limit, Blob *blob, Error *error);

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
