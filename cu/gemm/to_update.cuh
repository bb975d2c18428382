// A product that is a gradient and ends in the optimizer's step, so that it never reaches memory. The time goes into
// moving the parameters: a warp takes 512 successive bytes of each array, for several rows at once.
#pragma once

#include "cu/gemm/multiply.cuh"
#include "cu/update.cuh"

INLINE void to_update(const Product &product, const Update &update) {
    using Quads = Cover<4>;
    constexpr uint32_t MOST_AHEAD = THREAD_REGISTERS > 160 ? 8 : 4;
    constexpr uint32_t AHEAD = MOST_AHEAD < Quads::TURNS ? MOST_AHEAD : Quads::TURNS;
    UpdateRule rule = update_rule(&update);
    auto first_parameter = [](Row row) { return row.exists ? (int64_t)row.index * SIZE_N + Quads::column() : 0; };
#pragma unroll
    for (uint32_t first = 0; first < TILE_M; first += SLAB_ROWS) {
        product.lay_out(first);
        Slab slab(Quads::top(), Quads::left());
#pragma unroll 1
        for (uint32_t turn = 0; turn < Quads::TURNS; turn += AHEAD) {
            Row rows[AHEAD];
            Parameters<4> parameters[AHEAD];
#pragma unroll
            for (uint32_t i = 0; i < AHEAD; i++) {
                rows[i] = Quads::row(SameRows{}, first, turn + i);
                parameters[i] = load_parameters<4>(update, first_parameter(rows[i]));
            }
#pragma unroll
            for (uint32_t i = 0; i < AHEAD; i++) {
                if (!rows[i].exists) continue;
                float4 quad = slab.quad((turn + i) * Quads::DOWN);
                float gradient[4] = {quad.x, quad.y, quad.z, quad.w};
                update_parameters(update, rule, first_parameter(rows[i]), parameters[i], gradient);
            }
        }
    }
}
