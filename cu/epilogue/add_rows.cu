// Adds rows of partial sums, always in the same order: this is what stands in for floating-point atomics.
//
// A thread takes four columns of every TEAM-th row. Few long rows need no team; many short ones need a large one,
// whose members then add their results pairwise.
#include "cu/dependency.cuh"
#include "cu/epilogue/epilogue.h"

constexpr uint32_t COLUMNS = THREADS / TEAM;

static __device__ __forceinline__ void accumulate(float4 &sum, float4 part) {
    sum.x += part.x, sum.y += part.y, sum.z += part.z, sum.w += part.w;
}

extern "C" __global__ void __launch_bounds__(THREADS) add_rows(const AddRowsArgs args) {
    grid_dependency_wait();
    const float4 *rows = (const float4 *)(blockIdx.y ? args.rows[1] : args.rows[0]);
    float4 *out = (float4 *)(blockIdx.y ? args.out[1] : args.out[0]);
    uint32_t pitch = args.count / 4, column = blockIdx.x * COLUMNS + threadIdx.x % COLUMNS;
    uint32_t member = threadIdx.x / COLUMNS;

    float4 sum = {};
    if (column < pitch) {
#pragma unroll 8
        for (int32_t row = member; row < args.row_count; row += TEAM)
            accumulate(sum, rows[(uint64_t)row * pitch + column]);
    }

    __shared__ float4 sums[THREADS];
    for (uint32_t half = TEAM / 2; half > 0; half /= 2) {
        if (member >= half && member < 2 * half) sums[threadIdx.x] = sum;
        __syncthreads();
        if (member < half) accumulate(sum, sums[threadIdx.x + half * COLUMNS]);
    }
    if (member == 0 && column < pitch) out[column] = sum;
}
