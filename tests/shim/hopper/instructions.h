/* Hopper's instructions, as the kernels (C++) call them and the tests (C) carry them out. Each acts for the running
 * thread. Addresses are offsets into shared memory. */
#pragma once

#include "cu/types.h"

/* On a card too, the first KiB belongs to the system. */
enum { SHARED_BASE = 1024, GROUP_THREADS = 128 };

typedef struct {
    uint32_t to, barrier;
    const void *view; /* a TensorView */
    int rank;
    int32_t start[4];
    bool multicast, im2col;
    uint16_t offsets[2]; /* for im2col, {W, H} */
} TmaLoad;

typedef struct {
    uint64_t a, b; /* descriptors */
    bool a_mn_major, b_mn_major, accumulate;
    uint32_t width;
} Wgmma;

typedef struct {
    void (*load_shared)(uint32_t from, void *vector);
    void (*store_shared)(uint32_t to, const void *vector);
    void (*store_remote)(uint32_t to, uint32_t block, const void *vector);

    void (*warpgroup_sync)(uint32_t id);
    void (*consumers_sync)(void);
    void (*cluster_sync)(void);

    void (*barrier_init)(uint32_t barrier, uint32_t arrivals);
    void (*barrier_arrive)(uint32_t barrier, uint32_t block, uint32_t expected_bytes);
    void (*barrier_wait)(uint32_t barrier, uint32_t parity);
    void (*tma_load)(const TmaLoad *load);

    void (*wgmma_fence)(void);
    void (*wgmma)(const Wgmma *instruction, float *registers);
    void (*wgmma_commit)(void);
    void (*wgmma_wait_previous)(void);
    void (*wgmma_wait_all)(float *registers, uint32_t width);
} Instructions;

/* What a Hopper kernel is started with. */
typedef struct {
    const Instructions *instructions;
    const void *args, *views[3];
} HopperCall;
