// Stands in for cu/hopper/ptx.cuh.
#pragma once

#include "cu/hopper/sizes.h"
#include "cu/vector.cuh"
#include "tests/shim/hopper/instructions.h"

static const Instructions *card;

struct TensorMap {
    const void *view;
};
#define TENSOR_MAP const TensorMap
#define HOPPER_BOUNDS(threads, registers)
#define CLUSTER_DIMS

template <typename Args, typename... Third>
void start_thread(void (*kernel)(Args, TensorMap, TensorMap, Third...), const World *its_world, const void *args) {
    const HopperCall *call = (const HopperCall *)args;
    world = its_world;
    card = call->instructions;
    kernel(*(const Args *)call->args, {call->views[0]}, {call->views[1]}, Third{call->views[2]}...);
}

INLINE void prefetch_maps(const TensorMap &, const TensorMap &) {}
template <uint32_t COUNT> INLINE void give_up_registers() {}
template <uint32_t COUNT> INLINE void claim_registers() {}

INLINE uint32_t shared_base() { return SHARED_BASE; }
INLINE uint32_t warp_index() { return __shfl_sync(~0U, threadIdx.x / 32, 0); }

INLINE Vector load_shared(uint32_t from) {
    Vector vector;
    card->load_shared(from, &vector);
    return vector;
}

INLINE void store_shared(uint32_t to, const Vector &vector) { card->store_shared(to, &vector); }
INLINE void store_remote(uint32_t to, uint32_t block, const Vector &vector) { card->store_remote(to, block, &vector); }
INLINE void publish_to_wgmma() {}

// Before the transposition, lanes 4r to 4r + 3 hold row r of each block, two values each.
INLINE void store_transposed(uint32_t to, const uint32_t (&blocks)[4]) {
    const Offer *lanes = offer(~0U, blocks);
    uint32_t block = this_lane() / 8, column = this_lane() % 8;
    uint16_t values[8];
    for (uint32_t row = 0; row < 8; row++)
        values[row] = ((const uint16_t *)&lanes[4 * row + column / 2])[2 * block + column % 2];
    card->store_shared(to, values);
}

INLINE void warpgroup_sync(uint32_t group) { card->warpgroup_sync(group); }
INLINE void consumers_sync() { card->consumers_sync(); }
INLINE void cluster_sync() { card->cluster_sync(); }
#if CLUSTER == 1
#define __syncthreads cluster_sync
#endif

INLINE void barrier_init(uint32_t barrier, uint32_t arrivals) { card->barrier_init(barrier, arrivals); }
INLINE void barrier_arrive(uint32_t barrier, uint32_t block) {
    card->barrier_arrive(barrier, MULTICAST ? block : blockIdx.x % CLUSTER, 0);
}
INLINE void barrier_wait(uint32_t barrier, uint32_t parity) { card->barrier_wait(barrier, parity); }
INLINE void barrier_expect(uint32_t barrier, uint32_t bytes) {
    card->barrier_arrive(barrier, blockIdx.x % CLUSTER, bytes);
}

INLINE void start_load(const TmaLoad &load) { card->tma_load(&load); }

INLINE void tma_load(uint32_t to, const TensorMap &map, uint32_t barrier, int i, int j, int k) {
    start_load({to, barrier, map.view, 3, {i, j, k}});
}

INLINE void tma_load(uint32_t to, const TensorMap &map, uint32_t barrier, int i, int j, int k, int l) {
    start_load({to, barrier, map.view, 4, {i, j, k, l}});
}

INLINE void tma_load_rows(uint32_t to, const TensorMap &map, uint32_t barrier, int column, int row) {
    start_load({to, barrier, map.view, 2, {column, row}, MULTICAST});
}

INLINE void tma_load_im2col(uint32_t to, const TensorMap &map, uint32_t barrier, int c, int x, int y, int n,
                            uint16_t right, uint16_t down) {
    start_load({to, barrier, map.view, 4, {c, x, y, n}, MULTICAST, true, {right, down}});
}
