// Stands in for cu/gemm/ptx.cuh: the same instructions, written out from their description in the PTX manual.
#pragma once

#include "cu/vector.cuh"

INLINE uint4 *dynamic_shared() { return (uint4 *)world->dynamic_shared; }

// A copy spoils its destination at once and arrives only when it is waited for: the worst that a card may do.
struct Copies {
    static constexpr uint32_t CAPACITY = 256;
    struct Copy {
        void *to;
        const void *from;
        uint32_t bytes, group;
    } queue[CAPACITY];
    uint32_t started, arrived, groups;
};

static Copies all_copies[1024];

template <int BYTES> INLINE void copy_async(void *to_shared, const void *from, bool real) {
    static const uint4 zeros = {};
    Copies &copies = all_copies[threadIdx.x];
    if ((uint64_t)to_shared % BYTES || (uint64_t)from % BYTES) __trap();
    if (copies.started - copies.arrived == Copies::CAPACITY) __trap();
    copies.queue[copies.started++ % Copies::CAPACITY] = {to_shared, real ? from : &zeros, BYTES, copies.groups};
    __builtin_memset(to_shared, 0xff, BYTES);
}

INLINE void copies_commit() { all_copies[threadIdx.x].groups++; }

template <int PENDING> INLINE void copies_wait() {
    for (Copies &copies = all_copies[threadIdx.x]; copies.arrived < copies.started; copies.arrived++) {
        const Copies::Copy &copy = copies.queue[copies.arrived % Copies::CAPACITY];
        if (copy.group + PENDING >= copies.groups) break;
        __builtin_memcpy(copy.to, copy.from, copy.bytes);
    }
}

struct Fragment {
    uint32_t blocks[4];
};

template <bool TRANSPOSE> INLINE Fragment load_fragment(const uint4 *shared_row) {
    const Offer *rows = offer(~0U, *shared_row);
    uint32_t row = this_lane() / 4, column = this_lane() % 4 * 2;
    Fragment fragment;
    for (uint32_t block = 0; block < 4; block++) {
        auto value = [&](uint32_t r, uint32_t c) -> uint32_t {
            return ((const uint16_t *)&rows[8 * block + (TRANSPOSE ? c : r)])[TRANSPOSE ? r : c];
        };
        fragment.blocks[block] = value(row, column) | value(row, column + 1) << 16;
    }
    return fragment;
}

static void multiply_add(float (&sums)[4], const Fragment &a, const Fragment &b, int half) {
    struct Held {
        Fragment a, b;
    };
    const Held *lanes = (const Held *)offer(~0U, Held{a, b});
    for (uint32_t i = 0; i < 4; i++) {
        uint32_t row = this_lane() / 4, column = this_lane() % 4 * 2 + i % 2;
        for (uint32_t pair = 0; pair < 8; pair++) {
            uint32_t from_a = lanes[4 * row + pair % 4].a.blocks[pair / 4 * 2 + i / 2];
            uint32_t from_b = lanes[4 * column + pair % 4].b.blocks[2 * half + pair / 4];
            sums[i] += low_bf16(from_a) * low_bf16(from_b) + high_bf16(from_a) * high_bf16(from_b);
        }
    }
}
