#include "cu/checksum.h"
#include "cu/dependency.cuh"

extern "C" __global__ void checksum(const ChecksumArgs args) {
    grid_dependency_wait();
    uint64_t sum = 0;
    int64_t stride = (int64_t)gridDim.x * blockDim.x;
#pragma unroll 4
    for (int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; i < args.count; i += stride)
        sum += checksum_term(&args, i);
    for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0U, sum, distance);
    if (threadIdx.x % 32 == 0) atomicAdd(args.sum, sum);
}
