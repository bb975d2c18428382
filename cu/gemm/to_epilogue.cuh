// A product that ends in the epilogue. A row of the result is a pixel, or ROW_PIXELS of them if it is a whole image.
// To pool, the product's rows must come in the order of the windows, four by four.
#pragma once

#include "cu/epilogue/epilogue.cuh"
#include "cu/gemm/to_floats.cuh"

using Vectors = Cover<VECTOR>;
constexpr uint32_t ROW_PIXELS = SIZE_N / EPILOGUE_C;

// Operands are fetched for several pixels before the first is finished: as many as about 40 registers hold.
constexpr uint32_t OPERAND_WORDS = Output::OPERAND_REGISTERS;
constexpr uint32_t MOST_AHEAD = OPERAND_WORDS <= 4 ? 8 : OPERAND_WORDS <= 8 ? 4 : OPERAND_WORDS <= 16 ? 2 : 1;
constexpr uint32_t AHEAD = MOST_AHEAD < Vectors::TURNS ? MOST_AHEAD : Vectors::TURNS;

template <typename Rows>
INLINE void finish_pixels(Output &output, const Product &product, uint32_t first, Rows rows, uint32_t pixel_in_row) {
    product.lay_out(first);
    Slab slab(Vectors::top(), Vectors::left());
#pragma unroll 1
    for (uint32_t turn = 0; turn < Vectors::TURNS; turn += AHEAD) {
        Row pixels[AHEAD];
        Output::Operands operands[AHEAD];
#pragma unroll
        for (uint32_t i = 0; i < AHEAD; i++) {
            pixels[i] = Vectors::row(rows, first, turn + i);
            pixels[i].index = pixels[i].index * ROW_PIXELS + pixel_in_row;
            operands[i] = output.fetch(pixels[i].exists ? pixels[i].index : 0);
        }
#pragma unroll
        for (uint32_t i = 0; i < AHEAD; i++)
            if (pixels[i].exists)
                output.finish(pixels[i].index, output.round(slab.vector((turn + i) * Vectors::DOWN)), operands[i]);
    }
}

INLINE void finish_windows(Output &output, const Product &product, uint32_t first) {
    product.lay_out(first);
    for (uint32_t row = 4 * Vectors::top(); row < SLAB_ROWS; row += 4 * Vectors::DOWN) {
        uint32_t pooled = (this_tile().m + first + row) / 4;
        if (pooled >= SIZE_M / 4 || !Vectors::has_column()) return;
        Slab slab(row, Vectors::left());
        Output::Operands operands = output.fetch(pooled);
        Vector window[4];
#pragma unroll
        for (uint32_t place = 0; place < 4; place++) window[place] = output.round(slab.vector(place));
        output.finish(pooled, output.pool(pooled, window), operands);
    }
}

// Adds up what the threads have summed, and writes it as this tile's share of a row of partial sums.
INLINE void store_column_sums(float *partial_rows, const Floats &mine) {
    Tile tile = this_tile();
    float *all = slab_memory(); // [Vectors::DOWN][TILE_N]
    __syncthreads();
    store_floats(all, threadIdx.x, mine);
    __syncthreads();
    for (uint32_t column = threadIdx.x; column < TILE_N && tile.n + column < SIZE_N; column += THREADS) {
        float sum = 0;
#pragma unroll
        for (uint32_t row = 0; row < Vectors::DOWN; row++) sum += all[row * TILE_N + column];
        partial_rows[(uint64_t)(tile.m / TILE_M * PROBLEMS + tile.problem) * SIZE_N + tile.n + column] = sum;
    }
}

// The parts of a split sum go to epilogue.out instead, where a later launch adds them and runs the real epilogue.
template <typename Rows = SameRows>
INLINE void to_epilogue(const Product &product, const Epilogue &epilogue, Rows rows = {}) {
    if (SPLITS > 1) return to_floats(product, (float *)epilogue.out, rows);
    uint32_t column = Vectors::has_column() ? Vectors::column() : 0;
    uint32_t pixel_in_row = ROW_PIXELS > 1 ? column / EPILOGUE_C : 0;
    Output output(epilogue, (column - pixel_in_row * EPILOGUE_C) / VECTOR);
#pragma unroll
    for (uint32_t first = 0; first < TILE_M; first += SLAB_ROWS) {
        if (WITH_POOL) finish_windows(output, product, first);
        else finish_pixels(output, product, first, rows, pixel_in_row);
    }
    if (WITH_SUMS) store_column_sums(epilogue.sums, output.sums);
    if (WITH_PRODUCTS) store_column_sums(epilogue.products, output.products);
}
