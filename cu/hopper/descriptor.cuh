// How wgmma is told where an operand lies in shared memory.
//
// An operand is groups of eight consecutive rows, `group_bytes` (SBO) apart. A K-major operand has M or N along the
// rows. An MN-major one has K along the rows, and M or N in blocks of 64 that lie `block_bytes` (LBO) apart.
// The swizzle is a function of the absolute address, so the start and both strides may be any number of rows,
// provided that the base-offset field stays 0.
#pragma once

#include "cu/hopper/sizes.h"
#include "cu/vector.cuh"

INLINE uint64_t descriptor(uint32_t start, uint32_t group_bytes = ATOM_BYTES, uint32_t block_bytes = 16) {
    return 1ULL << 62 | (uint64_t)(group_bytes >> 4) << 32 | (block_bytes >> 4) << 16 | (start & 0x3ffff) >> 4;
}

INLINE uint64_t advance(uint64_t descriptor, uint32_t bytes) { return descriptor + (bytes >> 4); }

// The operand from step k of the sum on: along the rows of a K-major one, down those of an MN-major one.
INLINE uint64_t from_step(uint64_t descriptor, uint32_t k, bool mn_major) {
    return advance(descriptor, k * (mn_major ? ROW_BYTES : 2));
}
