// The simplest operand of product.cuh and outer.cuh: the rows of a stored matrix, multiplied as they arrive.
#pragma once

#include "cu/hopper/ptx.cuh"

struct MatrixRows {
    uint32_t first;
    METHOD MatrixRows(uint32_t first_row, uint32_t) : first(first_row) {}
    static constexpr METHOD uint32_t taps(uint32_t) { return 1; }
    METHOD uint32_t weight_tap(uint32_t) const { return 0; }
    METHOD void load(uint32_t to, const TensorMap &map, uint32_t barrier, uint32_t, uint32_t chunk) const {
        tma_load_rows(to, map, barrier, chunk * CHUNK, first);
    }
};

// What the consumers do to a tile of pixels before they multiply it. cu/conv/pointwise.cu has the other kind.
struct NoRewriter {
    METHOD void expect(uint32_t) {}
    METHOD void rewrite(uint32_t, uint32_t) const {}
    METHOD NoRewriter operator()() const { return {}; }
};
