/* As much of the zip format as NumPy writes: stored or deflated members, with or without 64-bit sizes. */
#pragma once

#include "base/file.h"
#include "data/blob.h"

typedef struct {
    char name[256]; /* cut if longer */
    int method;
    uint32_t crc;
    const char *path; /* of the zip file, borrowed */
    size_t offset;    /* of `packed` in it */
    const uint8_t *packed;
    size_t packed_size, size;
} ZipMember;

typedef struct {
    FileMap map;
    ZipMember *members;
    int count;
} Zip;

/* Call zip_close() after a failure too. */
bool zip_open(const char *path, Zip *zip, Error *error);
void zip_close(Zip *zip);

/* The message gives only the cause. A stored member is mapped. Call blob_free() after a failure too. */
bool zip_extract(const ZipMember *member, Blob *blob, Error *error);
