#include "comm/ranks/agreement.h"

#include "base/counting.h"
#include "base/file.h"
#include "base/heap.h"
#include "comm/ranks/world.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

Claim claim(const char *name, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *value = heap_vformat(format, arguments);
    va_end(arguments);

    Claim made = {0};
    snprintf(made.name, sizeof made.name, "%s", name);
    if (snprintf(made.value, sizeof made.value, "%s", value) >= (int)sizeof made.value)
        snprintf(made.value, sizeof made.value, "%.100s... #%016llx", value,
                 (unsigned long long)hash_add(HASH_START, value, strlen(value)));
    free(value);
    return made;
}

bool agreement_check(const Claim *claims, int count, Error *error) {
    Claim *all = NEW(Claim, world_size() * count);
    memcpy(all + world_process() * count, claims, (size_t)count * sizeof *claims);
    world_gather(all, (size_t)count * sizeof *claims);

    bool same = true;
    for (int i = count; i < world_size() * count; i++) {
        const Claim *first = &all[i % count];
        if (strcmp(all[i].value, first->value) == 0) continue;
        same = fail(error, "%s\n  %s: %s on %s, but %s on %s", same ? "the MPI ranks differ:" : error->message,
                    first->name, all[i].value, world_name(i / count), first->value, world_name(0));
    }
    free(all);
    return same;
}

static bool receive_copy(size_t bytes, SharedFile *file, Error *error) {
    file->descriptor = memfd_create("ringtrain", MFD_CLOEXEC);
    void *copy = MAP_FAILED;
    if (file->descriptor > 0 && ftruncate(file->descriptor, (off_t)bytes) == 0)
        copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file->descriptor, 0);
    if (copy == MAP_FAILED) return fail_run(error, "cannot hold a copy of %s: %s", file->path, strerror(errno));
    world_broadcast(copy, bytes);
    munmap(copy, bytes);
    snprintf(file->copy_path, sizeof file->copy_path, "/proc/self/fd/%d", file->descriptor);
    return true;
}

bool shared_file_open(const char *path, SharedFile *file, Error *error) {
    *file = (SharedFile){.path = path};
    if (!path || world_size() == 1) return true;
    FileMap original = {0};
    if (world_is_first() && file_exists(path) && !file_map(path, &original, error)) return false;
    size_t bytes = original.size_bytes;
    world_broadcast(&bytes, sizeof bytes);
    if (world_is_first()) {
        world_broadcast((void *)original.bytes, bytes);
        file_unmap(&original);
        return true;
    }
    if (bytes && !receive_copy(bytes, file, error)) return false;
    file->path = file->copy_path;
    return true;
}

void shared_file_close(SharedFile *file) {
    if (file->descriptor > 0) close(file->descriptor);
    file->descriptor = 0;
}
