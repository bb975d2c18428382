// Hopper's barriers, clusters and copy engine (TMA), as inline PTX. Shared memory is addressed by 32-bit offsets.
//
// Every operand tile is a run of 128-byte rows (64 bf16 values) in the 128-byte swizzle.
#pragma once

#include "cu/hopper/sizes.h"
#include "cu/vector.cuh"

// As a kernel parameter without __grid_constant__, a map would be copied to where TMA cannot read it.
struct alignas(128) TensorMap {
    uint64_t opaque[16];
};
#define TENSOR_MAP const __grid_constant__ TensorMap

// Maps are parameters, which no other kernel writes, so they can be fetched before a kernel's turn.
INLINE void prefetch_maps(const TensorMap &a, const TensorMap &b) {
    if (threadIdx.x == 0) asm volatile("prefetch.tensormap [%0]; prefetch.tensormap [%1];" ::"l"(&a), "l"(&b));
}

// A kernel takes fewer registers than it could, so that the gradient exchange's kernels fit beside it.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1204
#define HOPPER_BOUNDS(threads, registers) __maxnreg__(registers)
#else
#define HOPPER_BOUNDS(threads, registers) __launch_bounds__(threads, 1)
#endif

template <uint32_t COUNT> INLINE void give_up_registers() {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}
template <uint32_t COUNT> INLINE void claim_registers() {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}

INLINE uint32_t shared_base() {
    extern __shared__ __align__(ATOM_BYTES) char shared[];
    return __cvta_generic_to_shared(shared);
}

// The shuffle tells the compiler that the result is the same across the warp.
INLINE uint32_t warp_index() { return __shfl_sync(~0U, threadIdx.x / 32, 0); }

INLINE Vector load_shared(uint32_t from) {
    Vector v;
    asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v.pairs[0]), "=r"(v.pairs[1]), "=r"(v.pairs[2]), "=r"(v.pairs[3])
                 : "r"(from)
                 : "memory");
    return v;
}

INLINE void store_shared(uint32_t to, const Vector &v) {
    asm volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(v.pairs[0]), "r"(v.pairs[1]),
                 "r"(v.pairs[2]), "r"(v.pairs[3])
                 : "memory");
}

// wgmma sees such stores only after this, and a barrier.
INLINE void publish_to_wgmma() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Stores four 8 x 8 blocks transposed; lane l gives the address of row l % 8 of block l / 8.
INLINE void store_transposed(uint32_t to, const uint32_t (&blocks)[4]) {
    asm volatile("stmatrix.sync.aligned.x4.trans.m8n8.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(blocks[0]),
                 "r"(blocks[1]), "r"(blocks[2]), "r"(blocks[3])
                 : "memory");
}

INLINE void warpgroup_sync(uint32_t group) { asm volatile("bar.sync %0, 128;" ::"r"(group + 1) : "memory"); }

// For the first two warpgroups.
INLINE void consumers_sync() { asm volatile("bar.sync 15, 256;" ::: "memory"); }

// ---- Clusters: CLUSTER neighbouring blocks, 1 or 2, which can write each other's shared memory. With MULTICAST they
// also share their loads of pixels.

#if CLUSTER > 1
#define CLUSTER_DIMS __cluster_dims__(CLUSTER, 1, 1)
#else
#define CLUSTER_DIMS
#endif

INLINE void cluster_sync() {
    if (CLUSTER == 1) __syncthreads();
    else asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// Into the shared memory of the cluster's block number `block`.
INLINE void store_remote(uint32_t to, uint32_t block, const Vector &v) {
    asm volatile("{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
                 "st.shared::cluster.v4.b32 [remote], {%2, %3, %4, %5}; }" ::"r"(to),
                 "r"(block), "r"(v.pairs[0]), "r"(v.pairs[1]), "r"(v.pairs[2]), "r"(v.pairs[3])
                 : "memory");
}

// ---- mbarriers, which count bytes as well as threads.

INLINE void barrier_init(uint32_t barrier, uint32_t arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

// With MULTICAST, on the barrier of the cluster's block number `block`.
INLINE void barrier_arrive(uint32_t barrier, uint32_t block) {
    if (!MULTICAST) asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
    else
        asm volatile("{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
                     "mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(barrier),
                     "r"(block)
                     : "memory");
}

INLINE void barrier_expect(uint32_t barrier, uint32_t bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

INLINE bool barrier_test(uint32_t barrier, uint32_t parity) {
    uint32_t done;
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done)
                 : "r"(barrier), "r"(parity)
                 : "memory");
    return done;
}

// Traps after some twenty seconds, so that a miscounted barrier is a launch error and not a hang.
// ptxas then notes an injected warpgroup.wait (C7517); it is on the trap's path only.
INLINE void barrier_wait(uint32_t barrier, uint32_t parity) {
    if (barrier_test(barrier, parity)) return;
    int64_t start = clock64();
    while (!barrier_test(barrier, parity))
        if (clock64() - start > 1LL << 35) __trap();
}

// ---- TMA. Coordinates run from the innermost dimension out. What lies outside the tensor arrives as zeros.

#define TMA_LOAD(kind) "cp.async.bulk.tensor." kind ".mbarrier::complete_tx::bytes"

INLINE void tma_load(uint32_t to, const TensorMap &map, uint32_t barrier, int i, int j, int k) {
    asm volatile(TMA_LOAD("3d.shared::cluster.global") " [%0], [%1, {%3, %4, %5}], [%2];" ::"r"(to), "l"(&map),
                 "r"(barrier), "r"(i), "r"(j), "r"(k)
                 : "memory");
}

INLINE void tma_load(uint32_t to, const TensorMap &map, uint32_t barrier, int i, int j, int k, int l) {
    asm volatile(TMA_LOAD("4d.shared::cluster.global") " [%0], [%1, {%3, %4, %5, %6}], [%2];" ::"r"(to), "l"(&map),
                 "r"(barrier), "r"(i), "r"(j), "r"(k), "r"(l)
                 : "memory");
}

// With MULTICAST the next two deliver to the same place, and signal the same barrier, in both blocks.
#if MULTICAST
#define TO_CLUSTER(operands) ".multicast::cluster " operands ", 3;"
#else
#define TO_CLUSTER(operands) " " operands ";"
#endif

INLINE void tma_load_rows(uint32_t to, const TensorMap &map, uint32_t barrier, int column, int row) {
    asm volatile(TMA_LOAD("2d.shared::cluster.global") TO_CLUSTER("[%0], [%1, {%3, %4}], [%2]")::"r"(to), "l"(&map),
                 "r"(barrier), "r"(column), "r"(row)
                 : "memory");
}

// Walks the map's rectangle from (n, y, x) on, across lines and images, and loads the pixel that lies `down` and
// `right` of each stop: one column of the im2col matrix for every channel.
INLINE void tma_load_im2col(uint32_t to, const TensorMap &map, uint32_t barrier, int c, int x, int y, int n,
                            uint16_t right, uint16_t down) {
    asm volatile(TMA_LOAD("4d.shared::cluster.global.im2col")
                     TO_CLUSTER("[%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8}")::"r"(to),
                 "l"(&map), "r"(barrier), "r"(c), "r"(x), "r"(y), "r"(n), "h"(right), "h"(down)
                 : "memory");
}
