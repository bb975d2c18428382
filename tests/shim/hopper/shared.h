/* A cluster's shared memory, which remembers who last wrote and read each 16 bytes. An access fails the test if it is
 * out of bounds, or if whoever makes it does not know that a conflicting one is over. */
#pragma once

#include "tests/shim/hopper/clocks.h"

enum { CELL_BYTES = 16 };

/* An access is made by `stamp`, and comes after all that `after` knows. */
typedef struct {
    uint32_t block;
    Stamp stamp;
    const Clock *after;
} Access;

/* Fills it with NaN. Call after clocks_reset(). */
void shared_reset(uint32_t size_bytes);

const void *shared_read(const Access *access, uint32_t address);
void shared_write(const Access *access, uint32_t address, const void *bytes);

/* From then on, reading or writing there fails. */
void shared_reserve_for_barrier(uint32_t block, uint32_t address);

/* The 128-byte swizzle: within a row, cells change places by the row's number. */
static inline uint32_t swizzled(uint32_t address) { return address ^ address / ROW_BYTES % 8 * CELL_BYTES; }
