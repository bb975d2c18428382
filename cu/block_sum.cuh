// The sum of one value from each of a block's THREADS threads, always in the same order.
#pragma once

#include "cu/vector.cuh"

// The result is in the block's first thread.
INLINE float sum_of_block(float mine) {
    __shared__ float warps[THREADS / 32];
    for (int distance = 16; distance > 0; distance /= 2) mine += __shfl_xor_sync(~0U, mine, distance);
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = mine;
    __syncthreads();
    for (int warp = 1; threadIdx.x == 0 && warp < THREADS / 32; warp++) mine += warps[warp];
    return mine;
}
