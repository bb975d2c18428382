// How wgmma is told where its operands lie in shared memory.
#pragma once

#include "cu/hopper/wgmma.cuh"

// In a grouped convolution, every BUNDLE_MADE output channels are sums over CHUNKS chunks of their own. Elsewhere the
// constant is 0.
INLINE uint32_t bundle_of(uint32_t channel) { return BUNDLE_MADE ? channel / (BUNDLE_MADE ? BUNDLE_MADE : 1) : 0; }

// An operand is groups of eight consecutive rows, `group_bytes` (SBO) apart. A K-major operand has M or N along the
// rows. An MN-major one has K along the rows, and M or N in blocks of 64 that lie `block_bytes` (LBO) apart.
// The swizzle is a function of the absolute address, so the start and both strides may be any number of rows,
// provided that the base-offset field stays 0.
INLINE uint64_t descriptor(uint32_t start, uint32_t group_bytes = ATOM_BYTES, uint32_t block_bytes = 16) {
    return 1ULL << 62 | (uint64_t)(group_bytes >> 4) << 32 | (block_bytes >> 4) << 16 | (start & 0x3ffff) >> 4;
}

INLINE uint64_t advance(uint64_t descriptor, uint32_t bytes) { return descriptor + (bytes >> 4); }

// Starts the four wgmmas that sum over one chunk: along the rows of a K-major operand, down those of an MN-major one.
INLINE void multiply_chunk(Accumulators &sums, uint64_t a, uint64_t b, bool accumulate) {
    wgmma_fence();
#pragma unroll
    for (uint32_t k = 0; k < CHUNK; k += 16)
        wgmma(sums, advance(a, k * (A_MN_MAJOR ? ROW_BYTES : 2)), advance(b, k * (B_MN_MAJOR ? ROW_BYTES : 2)),
              accumulate || k);
    wgmma_commit();
}
