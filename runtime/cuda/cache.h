/* Compiled kernels on disk, in $XDG_CACHE_HOME/ringtrain or ~/.cache/ringtrain, one file each.
 *
 * An entry holds its whole key and a checksum, and appears by rename, so any number of runs can share the folder.
 * The cache only saves time: whatever goes wrong with it is a miss. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    char *image;
    size_t image_bytes;
    char *log; /* the compiler's */
} Cubin;

/* `key` is all that the cubin depends on, as text. */
bool cache_load(const char *key, Cubin *cubin);
void cache_store(const char *key, const Cubin *cubin);

/* Removes the entries that were used longest ago, until the rest fit. Other files in the folder stay. */
void cache_trim(int64_t most_bytes);

void cubin_free(Cubin *cubin);
