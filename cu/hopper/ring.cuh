// A queue of shared-memory buffers from TMA to wgmma. Items are numbered from 0 and never wrap.
//
// There are twice as many `full` barriers as buffers so that two consumers may take alternate items: each barrier
// then belongs to one consumer, which sees every one of its phases.
//
// Make DEPTH a power of two when items are short, because the division falls between wgmmas: with four weight
// buffers a convolution keeps the tensor cores 94% busy, and with five 88%.
#pragma once

#include "cu/hopper/ptx.cuh"

template <uint32_t DEPTH, uint32_t BUFFER_BYTES> struct Ring {
    static constexpr uint32_t DATA_BYTES = DEPTH * BUFFER_BYTES, BARRIER_BYTES = 3 * DEPTH * 8;
    static constexpr uint32_t SHARERS = MULTICAST ? CLUSTER : 1;
    uint32_t data, barriers;

    METHOD uint32_t buffer(uint32_t item) const { return data + item % DEPTH * BUFFER_BYTES; }
    METHOD uint32_t full(uint32_t item) const { return barriers + item % (2 * DEPTH) * 8; }
    METHOD uint32_t empty(uint32_t item) const { return barriers + (2 * DEPTH + item % DEPTH) * 8; }

    // With MULTICAST the producers write into each other's buffers, so each waits for the readers of all.
    METHOD void init(uint32_t readers) const {
        for (uint32_t i = 0; i < 2 * DEPTH; i++) barrier_init(full(i), 1);
        for (uint32_t i = 0; i < DEPTH; i++) barrier_init(empty(i), readers * SHARERS);
    }

    // Producer: waits for the buffer, then announces the bytes to come (zero fill counts).
    METHOD void reserve(uint32_t item, uint32_t bytes) const {
        barrier_wait(empty(item), ~(item / DEPTH) & 1);
        barrier_expect(full(item), bytes);
    }

    // Consumer: every thread of a warpgroup calls both.
    METHOD void wait(uint32_t item) const { barrier_wait(full(item), item / (2 * DEPTH) & 1); }
    METHOD void release(uint32_t item) const {
        if (threadIdx.x % 128 < SHARERS) barrier_arrive(empty(item), threadIdx.x % 128);
    }
};
