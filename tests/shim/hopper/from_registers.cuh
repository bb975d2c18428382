// Stands in for cu/hopper/from_registers.cuh. A wgmma spoils its accumulators at once, and reads shared memory only
// when it is waited for: the worst that a card may do.
#pragma once

#include "cu/hopper/ptx.cuh"

INLINE void load_blocks(uint32_t (&blocks)[4], uint32_t from) {
    const Offer *rows = offer(~0U, load_shared(from));
    for (uint32_t block = 0; block < 4; block++)
        blocks[block] = ((const uint32_t *)&rows[8 * block + this_lane() / 4])[this_lane() % 4];
}

struct Products {
    struct Product {
        float (*d)[4];
        uint32_t a[4];
        uint64_t b;
        uint32_t width;
        bool mn_major, accumulate, spoils;
        float before[8][4];
    } queue[16];
    uint32_t started, finished;
    bool open, fresh; // between wgmma_begin() and wgmma_end(); before that group's first wgmma
};

static Products all_products[1024];

template <uint32_t COUNT, uint32_t STEPS> INLINE void wgmma_begin(float (&)[COUNT][4], uint32_t (&)[STEPS][4]) {
    all_products[threadIdx.x].open = all_products[threadIdx.x].fresh = true;
}

INLINE void wgmma_end() { all_products[threadIdx.x].open = false; }

template <bool MN_MAJOR, uint32_t COUNT>
INLINE void wgmma_from_registers(float (&d)[COUNT][4], const uint32_t (&a)[4], uint64_t b, uint32_t accumulate) {
    Products &mine = all_products[threadIdx.x];
    if (!mine.open || mine.started - mine.finished == 16) __trap();
    Products::Product &product = mine.queue[mine.started++ % 16];
    product = {d, {a[0], a[1], a[2], a[3]}, b, 8 * COUNT, MN_MAJOR, accumulate != 0, mine.fresh};
    __builtin_memcpy(product.before, d, sizeof d);
    __builtin_memset(d, 0xff, sizeof d);
    mine.fresh = false;
}

// Lane 0 reads b for its warp.
static void multiply(const Products::Product &product) {
    static float b_of_warp[32][16][CHUNK];
    auto &b = b_of_warp[threadIdx.x / 32];
    __syncwarp();
    for (uint32_t cell = 0; this_lane() == 0 && cell < 2 * product.width; cell++) {
        uint32_t across = product.mn_major ? product.width / VECTOR : 2, row = cell / across, first = cell % across * 8;
        uint32_t address = ((product.b & 0x3fff) << 4) + row * ROW_BYTES + 2 * first;
        Floats values = widen(load_shared(address ^ address / ROW_BYTES % 8 * 16));
        for (uint32_t i = 0; i < VECTOR; i++) (product.mn_major ? b[row][first + i] : b[first + i][row]) = values[i];
    }
    const Offer *quad = offer(~0U, product.a) + this_lane() / 4 * 4;
    for (uint32_t j = 0; j < product.width / 8; j++)
        for (uint32_t i = 0; i < 4; i++) {
            uint32_t column = 8 * j + this_lane() % 4 * 2 + i % 2;
            float sum = !product.accumulate ? 0 : product.spoils ? product.before[j][i] : product.d[j][i];
            for (uint32_t k = 0; k < 16; k += 2) {
                uint32_t pair = ((const uint32_t *)&quad[k / 2 % 4])[k / 8 * 2 + i / 2];
                sum += low_bf16(pair) * b[k][column] + high_bf16(pair) * b[k + 1][column];
            }
            product.d[j][i] = sum;
        }
}

template <uint32_t COUNT> INLINE void wgmma_wait(float (&)[COUNT][4]) {
    Products &mine = all_products[threadIdx.x];
    while (mine.finished < mine.started) multiply(mine.queue[mine.finished++ % 16]);
}
