#include "base/file.h"

#include "base/heap.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { FIRST_READ_BYTES = 1 << 16, MAX_LINKS = 40 };

bool file_exists(const char *path) { return access(path, F_OK) == 0; }

bool file_is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static char *folder_of(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? heap_format("%.*s", (int)(slash - path) + 1, path) : heap_format("./");
}

static const char *name_of(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Where a chain of symbolic links ends, whether or not there is a file yet. For free(). */
static char *follow_links(const char *path) {
    char *current = heap_copy(path), target[PATH_MAX];
    for (int links = 0; links < MAX_LINKS; links++) {
        ssize_t length = readlink(current, target, sizeof target);
        if (length <= 0) break;
        char *folder = folder_of(current);
        free(current);
        current = heap_format("%s%.*s", target[0] == '/' ? "" : folder, (int)length, target);
        free(folder);
    }
    return current;
}

/* Without links or dots, for free(). NULL if not even its folder exists. */
static char *true_path(const char *path) {
    char *whole = realpath(path, NULL);
    if (whole) return whole;
    char *target = follow_links(path), *given = folder_of(target), *folder = realpath(given, NULL);
    if (folder) whole = heap_format("%s/%s", folder, name_of(target));
    free(target);
    free(given);
    free(folder);
    return whole;
}

bool file_is_same(const char *a, const char *b) {
    char *first = true_path(a), *second = true_path(b);
    bool same = first && second && strcmp(first, second) == 0;
    free(first);
    free(second);
    return same;
}

static bool cannot_read(const char *path, Error *error) {
    return fail(error, "cannot read %s: %s", path, errno == EISDIR ? "it is a folder, not a file" : strerror(errno));
}

static bool too_large(const char *path, size_t limit_bytes, Error *error) {
    return fail(error, "%s is too large: the limit for this kind of file is %zu bytes", path, limit_bytes);
}

/* Pipes and the files of /proc and /sys do not know their size, so the buffer grows until the end comes. */
static bool read_to_end(int file, const char *path, size_t limit_bytes, char **bytes, size_t *size, Error *error) {
    struct stat status;
    if (fstat(file, &status) != 0) return cannot_read(path, error);
    size_t capacity = S_ISREG(status.st_mode) ? (size_t)status.st_size : 0;
    if (capacity > limit_bytes && status.st_blocks > 0) return too_large(path, limit_bytes, error);
    capacity = (capacity < limit_bytes ? capacity : limit_bytes) + FIRST_READ_BYTES;
    *bytes = heap_resize(NULL, capacity, 1);
    for (ssize_t got; (got = read(file, *bytes + *size, capacity - *size)) != 0;) {
        if (got < 0 && errno == EINTR) continue;
        if (got < 0) return cannot_read(path, error);
        *size += (size_t)got;
        if (*size > limit_bytes) return too_large(path, limit_bytes, error);
        if (*size == capacity) *bytes = heap_resize(*bytes, capacity *= 2, 1);
    }
    (*bytes)[*size] = 0;
    return true;
}

char *file_read(const char *path, size_t limit_bytes, size_t *size_bytes, Error *error) {
    char *bytes = NULL;
    size_t size = 0;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    bool done = file < 0 ? cannot_read(path, error) : read_to_end(file, path, limit_bytes, &bytes, &size, error);
    if (file >= 0) close(file);
    if (size_bytes) *size_bytes = size;
    if (done) return bytes;
    free(bytes);
    return NULL;
}

static bool map_open_file(int file, const char *path, FileMap *map, Error *error) {
    struct stat status;
    if (fstat(file, &status) != 0) return cannot_read(path, error);
    if (!S_ISREG(status.st_mode))
        return fail(error, "cannot read %s: it is a %s, not a file", path,
                    S_ISDIR(status.st_mode) ? "folder" : "pipe or a device");
    size_t size = (size_t)status.st_size;
    const void *bytes = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0) : "";
    if (bytes == MAP_FAILED) return cannot_read(path, error);
    *map = (FileMap){bytes, size};
    return true;
}

bool file_map(const char *path, FileMap *map, Error *error) {
    *map = (FileMap){0};
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* or a pipe would wait for a writer */
    if (file < 0) return cannot_read(path, error);
    bool done = map_open_file(file, path, map, error);
    close(file);
    return done;
}

void file_unmap(FileMap *map) {
    if (map->size_bytes) munmap((void *)map->bytes, map->size_bytes);
    *map = (FileMap){0};
}

static bool is_pipe_or_device(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

static bool cannot_write(const char *path, Status status, Error *error) {
    error_set(error, status, "cannot write %s: %s", path,
              errno == ENOENT ? "its folder does not exist" : strerror(errno));
    return false;
}

/* Beside the target, because a rename cannot leave its file system. Not all of them have nameless files. */
static int open_temporary(FileWriter *writer) {
    static atomic_uint serial;
    struct timespec now; /* process numbers repeat among containers and machines that share a folder */
    clock_gettime(CLOCK_REALTIME, &now);
    char *folder = folder_of(writer->target);
    writer->temporary = heap_format("%s.ringtrain-%d-%ld-%u.tmp", folder, getpid(), now.tv_nsec, serial++);
    int file = file_exists("/proc/self/fd") ? open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666) : -1;
    free(folder);
    writer->nameless = file >= 0;
    return writer->nameless ? file : open(writer->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
}

/* A file that is replaced keeps its permissions, and one that forbids writing is not replaced. */
static int open_replacement(FileWriter *writer) {
    struct stat old;
    bool replaces = stat(writer->target, &old) == 0;
    if (replaces ? access(writer->target, W_OK) != 0 : errno != ENOENT) return -1;
    int file = open_temporary(writer);
    if (file >= 0 && replaces) fchmod(file, old.st_mode & ACCESSPERMS);
    return file;
}

bool file_begin(const char *path, FileWriter *writer, Error *error) {
    *writer = (FileWriter){0};
    if (!*path) return fail(error, "cannot write a file with an empty name");
    if (file_is_folder(path) || path[strlen(path) - 1] == '/')
        return fail(error, "cannot write %s: it names a folder, not a file", path);
    bool direct = is_pipe_or_device(path);
    writer->target = direct ? heap_copy(path) : follow_links(path);

    int file = direct ? open(path, O_WRONLY | O_CLOEXEC) : open_replacement(writer);
    writer->stream = file < 0 ? NULL : fdopen(file, "wb");
    if (writer->stream) return true;
    cannot_write(path, STATUS_BAD_INPUT, error);
    if (file >= 0) close(file);
    file_abandon(writer);
    return false;
}

void file_abandon(FileWriter *writer) {
    if (writer->stream) fclose(writer->stream);
    if (writer->temporary) unlink(writer->temporary);
    free(writer->target);
    free(writer->temporary);
    *writer = (FileWriter){0};
}

/* So that the rename itself outlasts a power cut. Some file systems cannot, and the file is in place regardless. */
static void sync_folder_of(const char *path) {
    char *name = folder_of(path);
    int folder = open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    free(name);
    if (folder < 0) return;
    fsync(folder);
    close(folder);
}

static bool publish(const FileWriter *writer) {
    int file = fileno(writer->stream);
    char handle[32];
    snprintf(handle, sizeof handle, "/proc/self/fd/%d", file);
    if (fsync(file) != 0) return false;
    if (writer->nameless && linkat(AT_FDCWD, handle, AT_FDCWD, writer->temporary, AT_SYMLINK_FOLLOW) != 0) return false;
    if (rename(writer->temporary, writer->target) != 0) return false;
    sync_folder_of(writer->target);
    return true;
}

bool file_commit(FileWriter *writer, Error *error) {
    bool done = fflush(writer->stream) == 0 && !ferror(writer->stream) && (!writer->temporary || publish(writer));
    if (!done) cannot_write(writer->target, STATUS_FAILED, error);
    file_abandon(writer);
    return done;
}

bool file_write(const char *path, const void *bytes, size_t size_bytes, Error *error) {
    FileWriter writer;
    if (!file_begin(path, &writer, error)) return false;
    if (size_bytes) fwrite(bytes, 1, size_bytes, writer.stream);
    return file_commit(&writer, error);
}

bool file_check_writable(const char *path, Error *error) {
    /* Opening and closing a pipe would tell its reader that all has been said. */
    if (is_pipe_or_device(path)) return access(path, W_OK) == 0 || cannot_write(path, STATUS_BAD_INPUT, error);
    FileWriter writer;
    if (!file_begin(path, &writer, error)) return false;
    file_abandon(&writer);
    return true;
}

bool file_make_folders(const char *path, Error *error) {
    char *prefix = heap_format("%s/", path);
    bool done = true;
    for (char *slash = strchr(prefix + 1, '/'); done && slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        int cause = mkdir(prefix, 0777) == 0 ? 0 : errno;
        if (cause && !file_is_folder(prefix))
            done = fail(error, "cannot make the folder %s: %s", prefix, strerror(cause));
        *slash = '/';
    }
    free(prefix);
    return done;
}

static bool still_names(const char *path, int file) {
    struct stat named, opened;
    return stat(path, &named) == 0 && fstat(file, &opened) == 0 && named.st_ino == opened.st_ino;
}

/* The lock is on a hidden file beside the target, since the target itself is replaced by each write. Its holder removes
 * it, so one that was opened just before that has to be opened again. */
bool file_lock(const char *path, FileLock *lock) {
    char *target = follow_links(path), *folder = folder_of(target);
    char *name = heap_format("%s.%.200s.lock", folder, name_of(target));
    bool taken = false;
    *lock = (FileLock){0};
    for (int file; !lock->path && (file = open(name, O_CREAT | O_RDWR | O_CLOEXEC, 0666)) >= 0;) {
        bool locked = flock(file, LOCK_EX | LOCK_NB) == 0;
        taken = !locked && errno == EWOULDBLOCK;
        if (!taken && (!locked || still_names(name, file))) *lock = (FileLock){heap_copy(name), file};
        else close(file);
        if (taken) break;
    }
    if (lock->path) error_remove_at_end(lock->path);
    free(name);
    free(folder);
    free(target);
    return !taken;
}

void file_unlock(FileLock *lock) {
    if (!lock->path) return;
    error_remove_at_end(NULL);
    unlink(lock->path);
    close(lock->descriptor);
    free(lock->path);
    *lock = (FileLock){0};
}
