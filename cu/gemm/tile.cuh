// What the tiled products of both tiers share: which part of the work is this block's, and what an operand is.
//
//                  SIZE_N                    out[m][n] = sum over k of a[m][k] * b[n][k]
//            +----+----+----+
//     SIZE_M |    |tile|    |       A block makes one TILE_M x TILE_N tile of out, in steps of TILE_K along k.
//            +----+----+----+       Where tiles are too few to fill the card, SPLITS blocks share the steps of each.
//            |    |    |    |       One launch can hold several PROBLEMS of the same size.
//            +----+----+----+
//
// A matrix is anything with `Place at(row, column)`. So one main loop multiplies stored matrices, and matrices that
// exist only as a rule for finding their values in an image: that is all a convolution is.
#pragma once

#include "cu/vector.cuh"

constexpr uint32_t THREADS = 32 * WARPS_M * WARPS_N;
constexpr uint32_t THREAD_REGISTERS = 65536 / (THREADS * RESIDENT_BLOCKS);
#define TILE_BOUNDS __launch_bounds__(THREADS, RESIDENT_BLOCKS)

#if BF16
typedef uint16_t Stored;
#else
typedef float Stored;
#endif

// A thread fetches this many neighbouring values of a row at once. Runs are counted in 32 bits.
constexpr uint32_t RUN = TENSOR_CORES ? VECTOR : 4;

// Where a run lies. One that is not `real` is zero and has no valid address.
struct Place {
    const Stored *address;
    bool real;
};

// A row or a column in two parts. The second is a constant, which can then go into the instruction.
struct Line {
    uint32_t start, step;
    METHOD uint32_t number() const { return start + step; }
};

template <uint32_t COLUMNS> struct Dense {
    const void *data;
    METHOD Place at(Line row, Line column) const {
        const Stored *start = (const Stored *)data + (uint64_t)(row.start * (COLUMNS / RUN) + column.start / RUN) * RUN;
        return {start + ((uint64_t)row.step * COLUMNS + column.step), true};
    }
};

struct Tile {
    uint32_t m, n; // of its first value
    uint32_t problem, split;
};

// Blocks that run together should share operands in L2, so they go down a band of a few tiles before moving right.
INLINE Tile this_tile() {
    constexpr uint32_t DOWN = (SIZE_M - 1) / TILE_M + 1, ACROSS = (SIZE_N - 1) / TILE_N + 1, BAND = 8;
    constexpr uint32_t LAST_BAND = (DOWN - 1) % BAND + 1;
    uint32_t index = blockIdx.x / PROBLEMS, band = index / (BAND * ACROSS), within = index % (BAND * ACROSS);
    uint32_t down = within % BAND, across = within / BAND;
    if (band == DOWN / BAND) down = within % LAST_BAND, across = within / LAST_BAND;
    return {(band * BAND + down) * TILE_M, across * TILE_N, blockIdx.x % PROBLEMS, SPLITS > 1 ? blockIdx.y : 0};
}

// The values of k that this block sums over.
struct Range {
    uint32_t first, end;
};

INLINE Range this_range(uint32_t size_k) {
    uint64_t steps = (size_k + TILE_K - 1) / TILE_K;
    auto start = [&](uint32_t split) { return (uint32_t)(steps * split / SPLITS) * TILE_K; };
    return {start(this_tile().split), min(start(this_tile().split + 1), size_k)};
}

// The strip of a matrix that a block needs: EXTENT of its SIZE values of m, or of n. Each step takes a panel of the
// strip, whose rows run as the matrix's do: [m][k], or [k][m] if it is TRANSPOSED. Beyond the edges it is zero.
template <typename Matrix, bool IS_TRANSPOSED, uint32_t SIZE, uint32_t STRIP_EXTENT> struct Strip {
    static constexpr bool TRANSPOSED = IS_TRANSPOSED;
    static constexpr uint32_t EXTENT = STRIP_EXTENT;
    static constexpr uint32_t ROWS = TRANSPOSED ? TILE_K : EXTENT, COLUMNS = TRANSPOSED ? EXTENT : TILE_K;

    Matrix matrix;
    uint32_t first, end_k;

    METHOD Place at(uint32_t panel_k, Line row, Line column) const {
        Line k = TRANSPOSED ? row : column, other = TRANSPOSED ? column : row;
        k.start += panel_k, other.start += first;
        Place place = TRANSPOSED ? matrix.at(k, other) : matrix.at(other, k);
        place.real &= (k.number() < end_k) & (SIZE % EXTENT == 0 || other.number() < SIZE);
        return place;
    }
};

// The finished tile leaves through shared memory, a slab of rows at a time, so that any thread can take any values.
// The padding and the exchange of every other pair of quads keep both the writers and the readers off each other's
// banks.
constexpr uint32_t SLAB_PITCH = TILE_N + 8;
INLINE float *slab_memory(); // where the tier kept its operands

// A slab as seen from a row and a column, so that constant steps from there cost nothing. A step to the right must
// have no bit in common with the column.
struct Slab {
    float *row;
    uint32_t column;

    METHOD Slab(uint32_t row, uint32_t column)
        : row(slab_memory() + row * SLAB_PITCH), column(column ^ (column >> 3 & 4)) {}

    METHOD float *at(uint32_t down, uint32_t right) const {
        return row + (column ^ ((right ^ right >> 3) & 4)) + (down * SLAB_PITCH + (right & ~4U));
    }
    METHOD float4 quad(uint32_t down, uint32_t right = 0) const { return *(const float4 *)at(down, right); }
    METHOD Floats vector(uint32_t down) const {
        float4 a = quad(down), b = quad(down, 4);
        return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
    }
};
