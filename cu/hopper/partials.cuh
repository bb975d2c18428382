// Storing a weight gradient. `partials` is one [OUTPUTS][TAPS][INPUTS] array for each blockIdx.y.
#pragma once

#include "cu/hopper/operands.cuh"

// Square number `square` of the accumulators holds 64 outputs from `first_output` by 64 inputs from `first_input`.
INLINE void store_square(float *partials, const Accumulators &sums, uint32_t square, uint32_t first_output,
                         uint32_t tap, uint32_t first_input) {
    uint32_t lane = threadIdx.x % 32;
    uint32_t output = first_output + threadIdx.x / 32 % 4 * 16 + lane / 4, input = first_input + lane % 4 * 2;
    float *to = partials + (((uint64_t)blockIdx.y * OUTPUTS + output) * TAPS + tap) * INPUTS + input;
#pragma unroll
    for (uint32_t i = 0; i < CHUNK / 2; i += 2) {
        uint32_t down = i / 2 % 2 * 8, right = i / 4 * 8, first = square * CHUNK / 2 + i;
        if (output + down < OUTPUTS && (INPUTS % CHUNK == 0 || input + right < INPUTS))
            *(float2 *)(to + (uint64_t)down * TAPS * INPUTS + right) = make_float2(sums[first], sums[first + 1]);
    }
}
