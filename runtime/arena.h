/* One device allocation, handed out in pieces that live until it is released.
 *
 * The same code measures an arena and fills it:
 *
 *     Arena arena = {0};
 *     lay_out(&arena);                  not committed yet: the pieces are aligned, not NULL, and not usable
 *     arena_commit(&arena, error);      allocates what was taken, and starts again from its first byte
 *     lay_out(&arena);                  the same pieces, for real
 */
#pragma once

#include "base/error.h"

#include <stddef.h>

typedef struct {
    char *allocation, *base;
    size_t used_bytes, capacity_bytes;
} Arena;

/* Aligned to 1 KiB. */
void *arena_take(Arena *arena, size_t bytes);

/* On the current device, and zeroed. Fails if it has too little memory, saying how much is needed and free. */
bool arena_commit(Arena *arena, Error *error);
void arena_release(Arena *arena); /* also takes one that was never committed */

/* The most that an arena on the current device could hold now. */
size_t arena_room_bytes(void);

/* Page-locked host memory that every device can copy from and to. */
void *pinned_alloc(size_t bytes);
void pinned_free(void *memory);
