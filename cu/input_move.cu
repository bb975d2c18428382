// Copies whole images, one for each column of the grid. A thread loads DEPTH vectors before it stores any, since they
// may come from another GPU, a long way off.
//
// Constants: THREADS, DEPTH.
#include "cu/dependency.cuh"
#include "cu/input.h"

extern "C" __global__ void __launch_bounds__(THREADS) image_move(const ImageMoveArgs args) {
    grid_dependency_wait();
    if (blockIdx.x >= (uint32_t)args.count) return;
    const ImageMove move = args.moves[blockIdx.x];
    const uint32_t vectors = move.bytes / sizeof(uint4), stride = gridDim.y * THREADS * DEPTH;
    for (uint32_t first = blockIdx.y * THREADS * DEPTH + threadIdx.x; first < vectors; first += stride) {
        uint4 loaded[DEPTH];
#pragma unroll
        for (int i = 0; i < DEPTH; i++)
            if (first + i * THREADS < vectors) loaded[i] = ((const uint4 *)move.from)[first + i * THREADS];
#pragma unroll
        for (int i = 0; i < DEPTH; i++)
            if (first + i * THREADS < vectors) ((uint4 *)move.to)[first + i * THREADS] = loaded[i];
    }
}
