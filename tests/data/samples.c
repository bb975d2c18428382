#include "tests/data/samples.h"

#include "base/file.h"
#include "base/heap.h"

#include <sys/stat.h>
#include <unistd.h>

#ifdef HAVE_ZLIB
#include <zlib.h>
#endif

uint8_t sample_level(int sample, int y, int x, int c) {
    return (uint8_t)(128 + 60 * sin(0.21 * y + sample) + 60 * sin(0.13 * x + 0.7 * sample + 2 * c));
}

int sample_label(int sample) { return sample % SAMPLE_CLASSES; }

uint8_t *sample_pixels(int sample, ImageShape shape) {
    uint8_t *pixels = NEW(uint8_t, image_values(shape));
    for (int i = 0; i < image_values(shape); i++)
        pixels[i] = sample_level(sample, i / shape.c / shape.w, i / shape.c % shape.w, i % shape.c);
    return pixels;
}

void check_samples(const Split *split, int first, int count) {
    CHECK_EQUAL(split->count, count);
    for (int i = 0; i < count; i++) {
        uint8_t *want = sample_pixels(first + i, split->shape);
        if (memcmp(split->slots + i * split->slot_bytes, want, split->slot_bytes) != 0) FAIL("image %d differs", i);
        CHECK_EQUAL(split->labels[i], sample_label(first + i));
        free(want);
    }
}

FILE *create_file(const char *path) {
    Error error;
    const char *slash = strrchr(path, '/');
    char *folder = slash ? heap_format("%.*s", (int)(slash - path), path) : heap_format(".");
    CHECK_OK(file_make_folders(folder, &error), error);
    free(folder);
    FILE *file = fopen(path, "wb");
    CHECK(file);
    return file;
}

void create_text(const char *path, const char *text) {
    FILE *file = create_file(path);
    fputs(text, file);
    fclose(file);
}

void cut_file(const char *path, long removed_bytes) {
    struct stat status;
    CHECK(stat(path, &status) == 0 && truncate(path, status.st_size - removed_bytes) == 0);
}

void gzip_file(const char *path, const char *packed_path) {
#ifdef HAVE_ZLIB
    Error error;
    size_t size;
    char *bytes = file_read(path, 1 << 24, &size, &error);
    gzFile packed = gzopen(packed_path, "wb");
    CHECK(bytes && packed && gzwrite(packed, bytes, (unsigned)size) == (int)size && gzclose(packed) == Z_OK);
    free(bytes);
#else
    test_skip("zlib is needed to pack %s as %s", path, packed_path);
#endif
}

void put_little(FILE *file, uint64_t value, int bytes) {
    for (int i = 0; i < bytes; i++) fputc((uint8_t)(value >> 8 * i), file);
}

void put_big(FILE *file, uint64_t value, int bytes) {
    while (bytes-- > 0) fputc((uint8_t)(value >> 8 * bytes), file);
}

const Dataset *open_request(DataRequest request) {
    static Dataset dataset;
    Error error;
    dataset_close(&dataset);
    CHECK_OK(dataset_open(&request, &dataset, &error), error);
    return &dataset;
}

const Dataset *open_set(const char *path, ImageShape shape) {
    return open_request((DataRequest){.path = path, .shape = shape});
}

void check_request_refused(DataRequest request, const char *cause) {
    Dataset dataset;
    Error error;
    if (dataset_open(&request, &dataset, &error)) FAIL("%s was not refused for '%s'", request.path, cause);
    CHECK_EQUAL(error.status, STATUS_BAD_INPUT);
    CHECK_CONTAINS(error.message, cause);
    CHECK_CONTAINS(error.message, request.labels ? "" : request.path);
}

void check_refused(const char *path, ImageShape shape, const char *cause) {
    check_request_refused((DataRequest){.path = path, .shape = shape}, cause);
}

void check_note(const Dataset *dataset, const char *part) {
    for (int i = 0; i < dataset->note_count; i++)
        if (strstr(dataset->notes[i], part)) return;
    FAIL("no note says '%s'", part);
}
