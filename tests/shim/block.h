/* Blocks of CUDA threads on one thread of the host. Both the tests (C) and the kernels (C++) include this. */
#pragma once

#include "cu/types.h"

enum { WARP_LANES = 32, OFFER_BYTES = 32 };

typedef struct {
    uint32_t x, y, z;
} Index;

typedef struct {
    uint64_t words[OFFER_BYTES / 8];
} Offer;

/* The world as the running thread sees it. */
typedef struct {
    Index thread, block, block_size, grid_size;
    void *dynamic_shared;
    void (*barrier)(void);

    /* Waits for the lanes of `mask`, and returns what each offered. That is valid until this thread next waits. */
    const Offer *(*exchange)(uint32_t mask, const Offer *mine);
} World;

typedef void Kernel(const World *world, const void *args);

typedef struct {
    Index blocks;
    uint32_t threads, shared_bytes;
    uint32_t cluster; /* neighbouring blocks that run at once. Above 1 they share the barrier and the memory */
    void (*after_cluster)(void); /* may be NULL */
} Grid;

/* Runs every cluster of a grid, one after another. Fails the test if threads wait for ever. */
void grid_run(Kernel *kernel, const void *args, Grid grid);

/* For a running thread. */
const World *this_world(void);
void wait_while_equal(const uint32_t *word, uint32_t value);
