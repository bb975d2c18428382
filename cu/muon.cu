#include "cu/block_sum.cuh"
#include "cu/muon.h"

INLINE float matrix_value(const MuonArgs &args, int64_t i) {
    return BF16 ? low_bf16(((const uint16_t *)args.matrix)[i]) : ((const float *)args.matrix)[i];
}

INLINE void move_velocity(const MuonArgs &args, int64_t first, int64_t stride) {
    float directions = 0, weights = 0;
#pragma unroll 4
    for (int64_t i = first; i < args.count; i += stride) {
        float gradient = muon_gradient(&args, i), weight = args.update.weights[i];
        float velocity = args.momentum * args.update.velocity[i] + gradient,
              direction = gradient + args.momentum * velocity;
        args.update.velocity[i] = velocity;
        directions = fmaf(direction, direction, directions);
        weights = fmaf(weight, weight, weights);
    }
    directions = sum_of_block(directions);
    __syncthreads();
    weights = sum_of_block(weights);
    if (threadIdx.x == 0) args.squares[blockIdx.x] = directions, args.squares[MUON_PARTS + blockIdx.x] = weights;
}

extern "C" __global__ void __launch_bounds__(MUON_THREADS) muon(const MuonArgs args) {
    grid_dependency_wait();
    int64_t first = (int64_t)blockIdx.x * MUON_THREADS + threadIdx.x, stride = (int64_t)gridDim.x * MUON_THREADS;
    if (STAGE == MUON_MOMENTUM) return move_velocity(args, first, stride);

    float norm = muon_norm(&args, STAGE == MUON_UPDATE);
    void *out = STAGE == MUON_UPDATE ? args.update.rounded : args.matrix;
    for (int64_t i = first; i < args.count; i += stride) {
        float value =
            STAGE == MUON_UPDATE ? muon_step(&args, i, matrix_value(args, i), norm) : muon_direction(&args, i) / norm;
        if (BF16) ((uint16_t *)out)[i] = pack_bf16(value, 0);
        else if (STAGE == MUON_DIRECTION) ((float *)out)[i] = value;
    }
}
