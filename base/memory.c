
#include "base/file.h"
#include "base/heap.h"

#include <math.h>
#include <string.h>
#include <sys/resource.h>

enum { MAX_FILE_BYTES = 1 << 20 };

/* The two versions of control groups. `line` is how the process's group is marked in /proc/self/cgroup. */
typedef struct {
    const char *line, *mount, *limits[2], *used, *cached[2];
} GroupFiles;

static const GroupFiles VERSIONS[] = {
    {"0::", "/sys/fs/cgroup", {"memory.max", "memory.high"}, "memory.current", {"\nactive_file ", "\ninactive_file "}},
    {":memory:",
     "/sys/fs/cgroup/memory",
     {"memory.limit_in_bytes", "memory.memsw.limit_in_bytes"},
     "memory.usage_in_bytes",
     {"\ntotal_active_file ", "\ntotal_inactive_file "}},
};

/* For free(). NULL if the file cannot be read. */
static char *read_text(const char *folder, const char *name) {
    Error ignored;
    char *path = heap_format("%s/%s", folder, name), *text = file_read(path, MAX_FILE_BYTES, NULL, &ignored);
    free(path);
    return text;
}

static double number_after(const char *key, const char *folder, const char *name, double absent) {
    char *text = read_text(folder, name), *found = text ? strstr(text, key) : NULL, *end = NULL;
    double number = found ? strtod(found + strlen(key), &end) : absent;
    if (found && end == found + strlen(key)) number = absent; /* such as "max" */
    free(text);
    return number;
}

static double free_in_group(const GroupFiles *files, const char *folder) {
    double limit = INFINITY, used = number_after("", folder, files->used, 0);
    for (int i = 0; i < 2; i++) {
        limit = fmin(limit, number_after("", folder, files->limits[i], INFINITY));
        used -= number_after(files->cached[i], folder, "memory.stat", 0);
    }
    return limit - fmax(used, 0);
}

/* A container may have its own group mounted at the top, and then the folders below are missing. */
static double free_in_groups(const GroupFiles *files, const char *root) {
    char *groups = read_text(root, "proc/self/cgroup"), *line = groups ? strstr(groups, files->line) : NULL;
    const char *own = line ? line + strlen(files->line) : "";
    double least = INFINITY;
    for (int length = (int)strcspn(own, "\n"), end = 0; end <= length; end++) {
        if (end < length && own[end] != '/') continue;
        char *folder = heap_format("%s%s%.*s", root, files->mount, end, own);
        least = fmin(least, free_in_group(files, folder));
        free(folder);
    }
    free(groups);
    return least;
}

size_t memory_free_bytes(const char *root) {
    double least = 1024 * number_after("MemAvailable:", root, "proc/meminfo", 0);
    for (int version = 0; version < 2; version++) least = fmin(least, free_in_groups(&VERSIONS[version], root));
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        least = fmin(least, (double)limit.rlim_cur - 1024 * number_after("VmSize:", root, "proc/self/status", 0));
    return (size_t)fmax(least, 0);
}
