// The simplest operand of product.cuh and outer.cuh: the rows of a stored matrix, multiplied as they arrive.
#pragma once

#include "cu/hopper/ptx.cuh"

// Two matrices side by side. Each starts a chunk of its own, and TMA fills the head's last one with zeros.
template <uint32_t HEAD_COLUMNS> struct HeadAndTail {
    static constexpr uint32_t HEAD_CHUNKS = (HEAD_COLUMNS + CHUNK - 1) / CHUNK;
    const TensorMap &head, &tail;
};

// Where in the sum a chunk starts.
INLINE uint32_t chunk_start(const TensorMap &, uint32_t chunk) { return chunk * CHUNK; }
template <uint32_t COLUMNS> INLINE uint32_t chunk_start(const HeadAndTail<COLUMNS> &maps, uint32_t chunk) {
    return chunk < maps.HEAD_CHUNKS ? chunk * CHUNK : COLUMNS + (chunk - maps.HEAD_CHUNKS) * CHUNK;
}

struct MatrixRows {
    uint32_t first;
    METHOD MatrixRows(uint32_t first_row, uint32_t) : first(first_row) {}
    static constexpr METHOD uint32_t taps(uint32_t) { return 1; }
    METHOD uint32_t weight_tap(uint32_t) const { return 0; }
    METHOD void load(uint32_t to, const TensorMap &map, uint32_t barrier, uint32_t, uint32_t chunk) const {
        tma_load_rows(to, map, barrier, chunk * CHUNK, first);
    }
    template <uint32_t COLUMNS>
    METHOD void load(uint32_t to, const HeadAndTail<COLUMNS> &maps, uint32_t barrier, uint32_t, uint32_t chunk) const {
        if (chunk < maps.HEAD_CHUNKS) load(to, maps.head, barrier, 0, chunk);
        else load(to, maps.tail, barrier, 0, chunk - maps.HEAD_CHUNKS);
    }
};

// What the consumers do to a tile of pixels before they multiply it. cu/conv/pointwise.cu has the other kind.
struct NoRewriter {
    METHOD void expect(uint32_t) {}
    METHOD void rewrite(uint32_t, uint32_t) const {}
    METHOD NoRewriter operator()() const { return {}; }
};
