// How blocks share a weight gradient, which is split-K. SPLITS blocks take turns at the pixels for each piece of it.
//
// Writing their fp32 copies of a piece, and reading them back to add them, can take a fifth as long as making them.
// `partials` is one [OUTPUTS][TAPS][INPUTS] array for each copy, and add_rows adds those in order. Two splits can
// instead be a cluster, and add theirs through shared memory.
#pragma once

#include "cu/hopper/operands.cuh"

INLINE uint32_t this_piece() { return blockIdx.x / CLUSTER; }
INLINE uint32_t this_split() { return blockIdx.y * CLUSTER + blockIdx.x % CLUSTER; }

// Of every four accumulators, two lie in one row and two in the row eight below. In a cluster, each block ends up with
// the total of one of these rows, in the first two. `room` is the ring, of which this takes 2 * WGMMA_N bytes a thread.
INLINE void add_across_cluster(Accumulators &sums, uint32_t room) {
    if (CLUSTER == 1) return;
    uint32_t own = blockIdx.x % CLUSTER;
    auto place = [&](uint32_t i) { return room + (i / 8 * CONSUMERS * 128 + threadIdx.x) * 16; };
    auto of_row = [&](uint32_t i, uint32_t row) { return row ? sums[i + 2] : sums[i]; };
    cluster_sync(); // both have finished with their rings
#pragma unroll
    for (uint32_t i = 0; i < WGMMA_N / 2; i += 8) {
        Vector sent;
#pragma unroll
        for (uint32_t j = 0; j < 4; j++) sent.pairs[j] = __float_as_uint(of_row(i + j / 2 * 4 + j % 2, 1 - own));
        store_remote(place(i), 1 - own, sent);
    }
    cluster_sync();
#pragma unroll
    for (uint32_t i = 0; i < WGMMA_N / 2; i += 8) {
        Vector received = load_shared(place(i));
#pragma unroll
        for (uint32_t j = 0; j < 4; j++) {
            uint32_t at = i + j / 2 * 4 + j % 2;
            sums[at] = of_row(at, own) + __uint_as_float(received.pairs[j]);
        }
    }
}

// What a warp without accumulators does meanwhile.
INLINE void join_adding() {
    if (CLUSTER > 1) cluster_sync(), cluster_sync();
}

// Square number `square` of the accumulators holds 64 outputs from `first_output` by 64 inputs from `first_input`.
INLINE void store_square(float *partials, const Accumulators &sums, uint32_t square, uint32_t first_output,
                         uint32_t tap, uint32_t first_input) {
    uint32_t lane = threadIdx.x % 32, input = first_input + lane % 4 * 2;
    uint32_t output = first_output + threadIdx.x / 32 % 4 * 16 + lane / 4 + blockIdx.x % CLUSTER * 8;
    float *to = partials + (((uint64_t)blockIdx.y * OUTPUTS + output) * TAPS + tap) * INPUTS + input;
#pragma unroll
    for (uint32_t i = 0; i < CHUNK / 2; i += 2 * CLUSTER) {
        uint32_t down = i / 2 % 2 * 8, right = i / 4 * 8, first = square * CHUNK / 2 + i;
        if (output + down < OUTPUTS && (INPUTS % CHUNK == 0 || input + right < INPUTS))
            *(float2 *)(to + (uint64_t)down * TAPS * INPUTS + right) = make_float2(sums[first], sums[first + 1]);
    }
}
