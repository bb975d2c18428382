// Multiplying operands that both lie in shared memory, a chunk of channels at a time.
#pragma once

#include "cu/hopper/descriptor.cuh"
#include "cu/hopper/wgmma.cuh"

// In a grouped convolution, every BUNDLE_MADE output channels are sums over CHUNKS chunks of their own. Elsewhere the
// constant is 0.
INLINE uint32_t bundle_of(uint32_t channel) { return BUNDLE_MADE ? channel / (BUNDLE_MADE ? BUNDLE_MADE : 1) : 0; }

// Starts the four wgmmas that sum over one chunk.
INLINE void multiply_chunk(Accumulators &sums, uint64_t a, uint64_t b, bool accumulate) {
    wgmma_fence();
#pragma unroll
    for (uint32_t k = 0; k < CHUNK; k += 16)
        wgmma(sums, from_step(a, k, A_MN_MAJOR), from_step(b, k, B_MN_MAJOR), accumulate || k);
    wgmma_commit();
}
