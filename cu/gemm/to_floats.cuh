// A product that ends as plain fp32: a weight gradient, or one part of a split sum. The parts lie one after another.
#pragma once

#include "cu/gemm/multiply.cuh"

template <typename Rows = SameRows> INLINE void to_floats(const Product &product, float *parts, Rows rows = {}) {
    using Quads = Cover<4>;
    float *out = parts + (uint64_t)this_tile().split * Rows::COUNT * SIZE_N + Quads::column();
#pragma unroll
    for (uint32_t first = 0; first < TILE_M; first += SLAB_ROWS) {
        product.lay_out(first);
        Slab slab(Quads::top(), Quads::left());
#pragma unroll 4
        for (uint32_t turn = 0; turn < Quads::TURNS; turn++) {
            Row row = Quads::row(rows, first, turn);
            if (row.exists) *(float4 *)(out + (uint64_t)row.index * SIZE_N) = slab.quad(turn * Quads::DOWN);
        }
    }
}
