#include "tests/data/zips.h"

#include "base/heap.h"

#ifdef HAVE_ZLIB
#include <zlib.h>
#endif

/* A zlib stream is deflate inside 2 and 4 bytes. */
static void put_member(FILE *contents, FILE *directory, const Member *member, bool deflated) {
    unsigned long crc = 0, packed_size = member->size;
    uint8_t *packed = memcpy(NEW(uint8_t, member->size + 1000), member->bytes, member->size), *start = packed;
#ifdef HAVE_ZLIB
    crc = crc32(0, packed, (unsigned)member->size);
    if (deflated) {
        packed_size += 1000;
        CHECK(compress(packed, &packed_size, (const uint8_t *)member->bytes, member->size) == Z_OK);
        start += 2, packed_size -= 6;
    }
#else
    if (deflated) test_skip("zlib is not installed");
#endif
    long offset = ftell(contents);
    fputs("PK\3\4", contents);
    fputs("PK\1\2--", directory);
    for (int i = 0; i < 2; i++) {
        FILE *file = i ? directory : contents;
        put_little(file, 20, 4), put_little(file, deflated ? 8 : 0, 6), put_little(file, crc, 4);
        put_little(file, packed_size, 4), put_little(file, member->size, 4), put_little(file, strlen(member->name), 4);
    }
    put_little(directory, 0, 2), put_little(directory, 0, 8), put_little(directory, offset, 4);
    fputs(member->name, directory);
    fputs(member->name, contents);
    fwrite(start, 1, packed_size, contents);
    free(packed);
}

void write_zip(const char *path, const Member *members, int count, bool deflated) {
    Member listed = {0};
    FILE *file = create_file(path), *directory = open_memstream(&listed.bytes, &listed.size);
    for (int i = 0; i < count; i++) put_member(file, directory, &members[i], deflated);
    fclose(directory);
    long offset = ftell(file);
    fwrite(listed.bytes, 1, listed.size, file);
    fputs("PK\5\6", file);
    put_little(file, 0, 4), put_little(file, count << 16 | count, 4), put_little(file, listed.size, 4);
    put_little(file, offset, 6);
    fclose(file);
    free(listed.bytes);
}
