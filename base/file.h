/* Files. Every error names the path and the cause, and a file that is written appears whole or not at all. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <stdio.h>

/* Both follow symbolic links. */
bool file_exists(const char *path);
bool file_is_folder(const char *path);

/* Whether writing to one path would replace the file of the other, however they are spelled. Neither need exist. */
bool file_is_same(const char *a, const char *b);

/* All of a file or a pipe, with a 0 byte after it, for free(). NULL on failure, which includes a file of more than
 * `limit_bytes`. `size_bytes` may be NULL. */
char *file_read(const char *path, size_t limit_bytes, size_t *size_bytes, Error *error);

/* A regular file, mapped read-only. `bytes` is not NULL even if it is empty. */
typedef struct {
    const uint8_t *bytes;
    size_t size_bytes;
} FileMap;

bool file_map(const char *path, FileMap *map, Error *error);
void file_unmap(FileMap *map); /* also takes a zeroed one */

/* A file being written. It goes to a temporary file, which is synced and then renamed over the target:
 *
 *     FileWriter writer;
 *     if (!file_begin(path, &writer, error)) return false;
 *     fprintf(writer.stream, ...);             no need to check: file_commit() does
 *     return file_commit(&writer, error);
 *
 * A target that is a pipe or a device, such as /dev/stdout, is written directly. */
typedef struct {
    FILE *stream;
    char *target, *temporary;
    bool nameless; /* the temporary file is in no folder yet, so even a killed process leaves nothing behind */
} FileWriter;

bool file_begin(const char *path, FileWriter *writer, Error *error);

/* Either ends the writer. Unless a commit succeeds, the old file stays as it was. */
bool file_commit(FileWriter *writer, Error *error);
void file_abandon(FileWriter *writer);

bool file_write(const char *path, const void *bytes, size_t size_bytes, Error *error);

/* Tells before a long run whether its result could be written. Changes nothing. */
bool file_check_writable(const char *path, Error *error);

/* As `mkdir -p`. */
bool file_make_folders(const char *path, Error *error);

typedef struct {
    char *path;
    int descriptor;
} FileLock;

/* Claims a path, which need not exist, until file_unlock() or the end of the process. False if another process has
 * claimed it. On a file system without locks every claim succeeds. */
bool file_lock(const char *path, FileLock *lock);
void file_unlock(FileLock *lock); /* also takes a zeroed one */
