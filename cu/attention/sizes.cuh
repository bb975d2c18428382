// What the attention kernels of all tiers speak of.
#pragma once

#include "cu/attention/attention.h"
#include "cu/vector.cuh"

// Products go sixteen columns at a time, so a head is padded with zeros to DEPTH.
constexpr uint32_t DEPTH = (HEAD_SIZE + 15) / 16 * 16, HEAD_VECTORS = HEAD_SIZE / VECTOR;
constexpr uint32_t TILES = (TOKENS + TILE - 1) / TILE;

// The WARPS warps of a block own sixteen tokens each, and a head takes GROUPS such blocks.
constexpr uint32_t GROUPS = (TOKENS + 16 * WARPS - 1) / (16 * WARPS);

// The power of two of lanes that take one token's head, a vector each.
constexpr uint32_t HEAD_LANES = HEAD_VECTORS > 8 ? 16 : HEAD_VECTORS > 4 ? 8 : 4;

// The first three are in the order of qkv. The last is dy.
enum Part : uint32_t { QUERIES, KEYS, VALUES, GRADIENTS };

// One warp's share of the work: the tokens from `first` on, of one head. Warps that multiply together (TOGETHER of
// them) are idle only if none has a token.
struct Job {
    uint32_t image, head, first;
    METHOD bool active() const { return first / (16 * TOGETHER) * (16 * TOGETHER) < TOKENS; }
    METHOD uint32_t statistic(uint32_t token) const { return (image * HEADS + head) * TOKENS + token; }
};

// A warp's 16 x WIDTH matrix in fp32, laid out as tensor cores leave it: lane l has columns 8j + 2 (l % 4) and the
// next, of row l / 4 in at[j][0..1] and of row l / 4 + 8 in at[j][2..3]. So each row lies in a quad of four lanes.
template <uint32_t WIDTH> struct Matrix {
    float at[WIDTH / 8][4];

    // Calls visit(value, 0 or 1 for its row, j, 0 or 1 for its column) for this thread's values.
    template <typename Visit> METHOD void each(Visit visit) {
#pragma unroll
        for (uint32_t j = 0; j < WIDTH / 8; j++)
#pragma unroll
            for (uint32_t i = 0; i < 4; i++) visit(at[j][i], i / 2, j, i % 2);
    }
};

INLINE uint32_t lane() { return threadIdx.x % 32; }
INLINE uint32_t own_row(uint32_t row) { return lane() / 4 + 8 * row; }
INLINE uint32_t own_column(uint32_t j, uint32_t column) { return 8 * j + lane() % 4 * 2 + column; }

#if TENSOR_CORES

// The left operand of a product. Its layout is that of a Matrix, rounded, so scores never leave their registers.
template <uint32_t WIDTH> struct Rows { uint32_t at[WIDTH / 16][4]; };

template <uint32_t WIDTH> INLINE Rows<WIDTH> as_rows(const Matrix<WIDTH> &matrix) {
    Rows<WIDTH> rows;
#pragma unroll
    for (uint32_t i = 0; i < WIDTH / 4; i++)
        rows.at[i / 4][i % 4] = pack_bf16(matrix.at[i / 2][i % 2 * 2], matrix.at[i / 2][i % 2 * 2 + 1]);
    return rows;
}

#else

template <uint32_t WIDTH> using Rows = Matrix<WIDTH>;
template <uint32_t WIDTH> INLINE Rows<WIDTH> as_rows(const Matrix<WIDTH> &matrix) { return matrix; }

#endif

// The same tokens of two parts.
template <typename Type> struct Pair { Type first, second; };
