#include "data/identity.h"

#include "base/heap.h"
#include "base/text.h"
#include "cu/launch.h"
#include "data/bytes.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ID_BYTES = 6, BLOCK_BYTES = 4096, MAX_SEGMENTS = 256 };

static uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

/* Eight bytes at a time, since every pixel of a set goes through it. */
static uint64_t hash_words(uint64_t hash, const uint8_t *bytes, size_t size) {
    uint64_t word;
    size_t at = 0;
    for (; at + sizeof word <= size; at += sizeof word) {
        memcpy(&word, bytes + at, sizeof word);
        hash = mix(hash, word);
    }
    for (; at < size; at++) hash = mix(hash, bytes[at]);
    return mix(hash, size);
}

static ImageId id_of_hash(uint64_t hash) { return mix(hash, 0) >> 17 << 1; }

ImageId image_id_of_bytes(const void *bytes, size_t size_bytes) { return id_of_hash(hash_words(1, bytes, size_bytes)); }

/* Where the compressed pixels of a JPEG or a PNG begin, behind its tags. 0 for any other file. */
static int64_t find_compressed_pixels(int file) {
    uint8_t head[8];
    if (pread(file, head, sizeof head, 0) != sizeof head) return 0;
    bool jpeg = BYTES_START_WITH(head, sizeof head, "\xff\xd8\xff");
    if (!jpeg && !BYTES_START_WITH(head, sizeof head, "\x89PNG")) return 0;
    int64_t at = jpeg ? 2 : 8;
    for (int i = 0; i < MAX_SEGMENTS && pread(file, head, sizeof head, at) == sizeof head; i++) {
        if (jpeg ? head[0] != 0xff || head[1] == 0xda : !memcmp(head + 4, "IDAT", 4)) return at;
        at += jpeg ? 2 + (head[2] << 8 | head[3])
                   : 12 + ((int64_t)head[0] << 24 | head[1] << 16 | head[2] << 8 | head[3]);
    }
    return 0;
}

static uint64_t hash_block(uint64_t hash, int file, int64_t at) {
    uint8_t block[BLOCK_BYTES];
    return hash_words(hash, block, (size_t)larger(pread(file, block, sizeof block, at), 0));
}

/* Any change to compressed pixels shifts all that follows it, so their length and three blocks stand for the whole. */
static uint64_t hash_file(int file, int64_t size) {
    int64_t first = find_compressed_pixels(file), last = size - BLOCK_BYTES;
    uint64_t hash = mix(1, (uint64_t)(size - first));
    if (first && last > first + 2 * (int64_t)BLOCK_BYTES)
        return hash_block(hash_block(hash_block(hash, file, first), file, (first + last) / 2), file, last);
    for (int64_t at = first; at < size; at += BLOCK_BYTES) hash = hash_block(hash, file, at);
    return hash;
}

ImageId image_id_of_file(const char *path) {
    struct stat status;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    uint64_t hash = file >= 0 && fstat(file, &status) == 0 ? hash_file(file, status.st_size) : 0;
    if (file >= 0) close(file);
    return id_of_hash(hash);
}

/* By one byte after another, from the lowest: a radix sort. An even number of passes ends where it began. */
static void sort_entries(uint64_t *entries, size_t count) {
    uint64_t *spare = NEW(uint64_t, count), *from = entries, *to = spare;
    for (int shift = 0; shift < 8 * ID_BYTES; shift += 8) {
        size_t starts[257] = {0};
        for (size_t i = 0; i < count; i++) starts[(from[i] >> shift & 255) + 1]++;
        for (int i = 1; i < 256; i++) starts[i] += starts[i - 1];
        for (size_t i = 0; i < count; i++) to[starts[from[i] >> shift & 255]++] = from[i];
        uint64_t *sorted = to;
        to = from, from = sorted;
    }
    free(spare);
}

/* Of two entries for one image, the one from training sorts first and stays. */
static void merge(SeenImages *seen, const uint64_t *entries, int32_t count, uint64_t mark) {
    size_t total = (size_t)seen->count + (size_t)count;
    uint64_t *all = seen->entries = heap_resize(seen->entries, total + 1, sizeof *all);
    for (int32_t i = 0; i < count; i++) all[seen->count + i] = entries[i] | mark;
    sort_entries(all, total);
    seen->count = 0;
    for (size_t i = 0; i < total && seen->count < MAX_SEEN_IMAGES; i++)
        if (!seen->count || all[i] >> 1 != all[seen->count - 1] >> 1) all[seen->count++] = all[i];
}

void seen_add(SeenImages *seen, const ImageId *ids, int32_t count, Seen how) {
    merge(seen, ids, count, how == SEEN_IN_VALIDATION);
}
void seen_add_all(SeenImages *seen, const SeenImages *other) { merge(seen, other->entries, other->count, 0); }

static int compare_ids(const void *a, const void *b) {
    uint64_t first = *(const uint64_t *)a >> 1, second = *(const uint64_t *)b >> 1;
    return (first > second) - (first < second);
}

Seen seen_find(const SeenImages *seen, ImageId id) {
    if (!seen || !seen->count) return SEEN_NEVER;
    const uint64_t *entry = bsearch(&id, seen->entries, (size_t)seen->count, sizeof id, compare_ids);
    return !entry ? SEEN_NEVER : *entry & 1 ? SEEN_IN_VALIDATION : SEEN_IN_TRAINING;
}

void seen_free(SeenImages *seen) {
    free(seen->entries);
    *seen = (SeenImages){0};
}

char *seen_to_text(const SeenImages *seen) {
    uint8_t *bytes = heap_alloc((size_t)seen->count, ID_BYTES);
    for (size_t i = 0; i < (size_t)seen->count; i++) memcpy(bytes + i * ID_BYTES, &seen->entries[i], ID_BYTES);
    char *text = base64_encode(bytes, (size_t)seen->count * ID_BYTES);
    free(bytes);
    return text;
}

bool seen_parse(const char *text, SeenImages *seen, Error *error) {
    size_t size = 0;
    uint8_t *bytes = base64_decode(text, &size);
    bool good = bytes && size % ID_BYTES == 0 && size / ID_BYTES <= MAX_SEEN_IMAGES;
    *seen = (SeenImages){.entries = NEW(uint64_t, size / ID_BYTES)};
    for (size_t i = 0; good && i < size / ID_BYTES; i++) {
        memcpy(&seen->entries[seen->count++], bytes + i * ID_BYTES, ID_BYTES);
        good = i == 0 || seen->entries[i] > seen->entries[i - 1];
    }
    free(bytes);
    if (!good) seen_free(seen);
    return good || fail(error, "it is not a sorted list of image ids");
}
