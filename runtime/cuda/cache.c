#include "runtime/cuda/cache.h"

#include "base/counting.h"
#include "base/file.h"
#include "base/heap.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_ENTRY_BYTES = 64 << 20 };

/* An entry is this header, the key and the log, each with its 0 byte, and the image. */
typedef struct {
    char format[24];
    uint64_t checksum; /* of all that follows */
} Header;

#define FORMAT "ringtrain cubin 1"
#define EXTENSION ".kernel"

/* NULL if there is no place for a cache. The XDG standard has relative paths ignored. */
static char *cache_folder(void) {
    const char *caches = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (caches && *caches == '/') return heap_format("%s/ringtrain", caches);
    return home && file_is_folder(home) ? heap_format("%s/.cache/ringtrain", home) : NULL;
}

static char *entry_path(const char *folder, const char *key) {
    return heap_format("%s/%016" PRIx64 EXTENSION, folder, hash_add(HASH_START, key, strlen(key)));
}

/* The byte after the entry is 0, so its strings end whatever it holds. */
static bool parse_entry(const char *entry, size_t size_bytes, const char *key, Cubin *cubin) {
    if (size_bytes < sizeof(Header)) return false;
    const char *body = entry + sizeof(Header), *end = entry + size_bytes;
    Header expected = {FORMAT, hash_add(HASH_START, body, (size_t)(end - body))};
    if (memcmp(entry, &expected, sizeof expected) != 0 || strcmp(body, key) != 0) return false;

    const char *log = body + strlen(key) + 1;
    if (log >= end || log + strlen(log) + 1 >= end) return false;
    const char *image = log + strlen(log) + 1;
    cubin->image_bytes = (size_t)(end - image);
    cubin->image = memcpy(NEW(char, cubin->image_bytes), image, cubin->image_bytes);
    cubin->log = heap_copy(log);
    return true;
}

bool cache_load(const char *key, Cubin *cubin) {
    char *folder = cache_folder();
    if (!folder) return false;
    Error ignored;
    size_t size_bytes;
    char *path = entry_path(folder, key), *entry = file_read(path, MAX_ENTRY_BYTES, &size_bytes, &ignored);
    bool hit = entry && parse_entry(entry, size_bytes, key, cubin);
    if (hit) utimensat(AT_FDCWD, path, NULL, 0); /* for cache_trim() */
    free(entry);
    free(path);
    free(folder);
    return hit;
}

static void write_entry(FILE *stream, const char *key, const Cubin *cubin) {
    const char *parts[] = {key, cubin->log, cubin->image};
    size_t sizes[] = {strlen(key) + 1, strlen(cubin->log) + 1, cubin->image_bytes};
    Header header = {FORMAT, HASH_START};
    for (int i = 0; i < 3; i++) header.checksum = hash_add(header.checksum, parts[i], sizes[i]);
    fwrite(&header, sizeof header, 1, stream);
    for (int i = 0; i < 3; i++) fwrite(parts[i], 1, sizes[i], stream);
}

void cache_store(const char *key, const Cubin *cubin) {
    char *folder = cache_folder();
    if (!folder) return;
    Error ignored;
    FileWriter writer;
    char *path = entry_path(folder, key);
    if (file_make_folders(folder, &ignored) && file_begin(path, &writer, &ignored)) {
        write_entry(writer.stream, key, cubin);
        file_commit(&writer, &ignored);
    }
    free(path);
    free(folder);
}

typedef struct {
    char name[16 + sizeof EXTENSION];
    int64_t bytes;
    time_t used;
} Listing;

static Listing *list_entries(DIR *folder, int *count) {
    Listing *entries = NULL;
    struct stat status;
    for (const struct dirent *file; (file = readdir(folder));) {
        bool ours = strspn(file->d_name, "0123456789abcdef") == 16 && strcmp(file->d_name + 16, EXTENSION) == 0;
        if (!ours || fstatat(dirfd(folder), file->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) continue;
        Listing *entry = APPEND(entries, *count);
        *entry = (Listing){.bytes = status.st_size, .used = status.st_mtime};
        memcpy(entry->name, file->d_name, sizeof entry->name);
    }
    return entries;
}

static int latest_first(const void *a, const void *b) {
    time_t one = ((const Listing *)a)->used, other = ((const Listing *)b)->used;
    return (one < other) - (one > other);
}

void cache_trim(int64_t most_bytes) {
    char *path = cache_folder();
    DIR *folder = path ? opendir(path) : NULL;
    free(path);
    if (!folder) return;
    int count = 0;
    Listing *entries = list_entries(folder, &count);
    if (count) qsort(entries, (size_t)count, sizeof *entries, latest_first);
    int64_t bytes = 0;
    for (int i = 0; i < count; i++) {
        bytes += entries[i].bytes;
        if (bytes > most_bytes) unlinkat(dirfd(folder), entries[i].name, 0);
    }
    free(entries);
    closedir(folder);
}

void cubin_free(Cubin *cubin) {
    free(cubin->image);
    free(cubin->log);
    *cubin = (Cubin){0};
}
