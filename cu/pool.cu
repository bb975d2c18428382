// Both directions gather. Forward, a thread reads the window of its pixel of y. Backward, it reads the pixels of dy
// whose windows cover its pixel of x, so no two threads ever add to the same value.
//
// Places beyond the edge are read from the nearest pixel inside and then ignored: with no branch between them, all
// loads of a window are in flight together.
#include "cu/epilogue/stream.cuh"
#include "cu/pool.h"

constexpr int PLACES = WINDOW_H * WINDOW_W;

// How far the last windows reach beyond the image.
constexpr int OVER_H = (Y_H - 1) * STRIDE_H - PAD_H + WINDOW_H - X_H,
              OVER_W = (Y_W - 1) * STRIDE_W - PAD_W + WINDOW_W - X_W;
constexpr bool ALL_INSIDE = PAD_H == 0 && PAD_W == 0 && OVER_H <= 0 && OVER_W <= 0;

struct Position {
    int image, row, column;
};

template <uint32_t H, uint32_t W> INLINE Position position_of(uint32_t pixel) {
    return {(int)(pixel / (H * W)), (int)(pixel / W % H), (int)(pixel % W)};
}

template <int H, int W> INLINE uint32_t nearest_pixel(int image, int row, int column) {
    return (image * H + min(max(row, 0), H - 1)) * W + min(max(column, 0), W - 1);
}

// A vector's choices are eight bytes.
INLINE uint2 *choices_of(const PoolArgs &args, uint32_t y_pixel) {
    return (uint2 *)args.choices + (y_pixel * PIXEL_VECTORS + stream_vector());
}

INLINE Floats divide_by_window(Floats sums) {
#pragma unroll
    for (int i = 0; i < VECTOR; i++) sums[i] *= 1.0F / PLACES;
    return sums;
}

// Makes up for the taps that do not count in an average at the edge.
INLINE Floats rescale(Floats values, int top, int left) {
    if (SKIPS_PADDING ? ALL_INSIDE : OVER_H <= PAD_H && OVER_W <= PAD_W) return values;
    int taps = pool_counted_taps(top, WINDOW_H, X_H, SKIPS_PADDING ? 0 : PAD_H) *
               pool_counted_taps(left, WINDOW_W, X_W, SKIPS_PADDING ? 0 : PAD_W);
#pragma unroll
    for (int i = 0; i < VECTOR; i++) values[i] *= (float)PLACES / (float)taps;
    return values;
}

#ifdef ENTRY_pool_forward

INLINE Floats average(const PoolArgs &args, Position corner) {
    Floats sums = {};
#pragma unroll(PLACES <= 16 ? PLACES : 8)
    for (int place = 0; place < PLACES; place++) {
        int row = corner.row + place / WINDOW_W, column = corner.column + place % WINDOW_W;
        bool inside = ALL_INSIDE || ((uint32_t)row < X_H && (uint32_t)column < X_W);
        Floats x = read(args.in, nearest_pixel<X_H, X_W>(corner.image, row, column));
#pragma unroll
        for (int i = 0; i < VECTOR; i++) sums[i] += inside ? x[i] : 0;
    }
    return divide_by_window(rescale(sums, corner.row, corner.column));
}

// A pixel of the window, with its place in it. For a place in the padding that is the nearest pixel inside, which then
// merely takes part twice.
struct Candidate {
    Vector value;
    uint32_t place;
    METHOD Candidate(const PoolArgs &args, const Vector &signs, Position corner, int wanted) {
        int row = corner.row + wanted / WINDOW_W, column = corner.column + wanted % WINDOW_W;
        if (!ALL_INSIDE) row = min(max(row, 0), X_H - 1), column = min(max(column, 0), X_W - 1);
        value = load_vector(args.in, ((corner.image * X_H + row) * X_W + column) * PIXEL_VECTORS + stream_vector());
        if (WITH_SIGNS) value = times_signs(value, signs);
        place = (row - corner.row) * WINDOW_W + column - corner.column;
    }
};

// Asked for the same pixel twice, it stores the same choices twice.
INLINE Floats maximum(const PoolArgs &args, const Vector &signs, Position corner, uint32_t pixel) {
    Candidate first(args, signs, corner, 0);
    Maximum maximum(first.value, first.place);
#pragma unroll(PLACES <= 16 ? PLACES : 8)
    for (int place = 1; place < PLACES; place++) {
        Candidate rival(args, signs, corner, place);
        maximum.challenge(rival.value, rival.place);
    }
    auto four_bytes = [&](int i) {
        uint32_t low = maximum.place_pair(i), high = maximum.place_pair(i + 1);
        return ((low | low >> 8) & 0xffff) | (high | high >> 8) << 16;
    };
    if (KEEP_CHOICES) *choices_of(args, pixel) = make_uint2(four_bytes(0), four_bytes(2));
    return widen(WITH_SIGNS ? times_signs(maximum.value(), signs) : maximum.value());
}

extern "C" __global__ void STREAM_BOUNDS pool_forward(const PoolArgs args) {
    grid_dependency_wait();
    Vector signs = WITH_SIGNS ? narrow(load_floats(args.signs, stream_vector())) : Vector{};
    stream_through(args.epilogue, [&](uint32_t pixel) {
        Position y = position_of<Y_H, Y_W>(pixel);
        Position corner = {y.image, y.row * STRIDE_H - PAD_H, y.column * STRIDE_W - PAD_W};
        return AVERAGE ? average(args, corner) : maximum(args, signs, corner, pixel);
    });
}

#endif

#if defined(ENTRY_pool_backward) || defined(ENTRY_pool_backward_cells)

// One window's dy, and where it goes.
struct Share {
    Floats dy;
    uint2 choices;

    METHOD void load(const PoolArgs &args, int image, int row, int column) {
        uint32_t pixel = nearest_pixel<Y_H, Y_W>(image, row, column);
        dy = read(args.in, pixel);
        if (AVERAGE) dy = rescale(dy, row * STRIDE_H - PAD_H, column * STRIDE_W - PAD_W);
        else choices = *choices_of(args, pixel);
    }

    // Adds to the channels for which `place` counted.
    METHOD void add_to(Floats &dx, uint32_t place, bool covers) const {
        uint32_t differences[2] = {0, 0};
        if (!AVERAGE) differences[0] = choices.x ^ place * 0x01010101, differences[1] = choices.y ^ place * 0x01010101;
        if (!covers) differences[0] = differences[1] = ~0U;
#pragma unroll
        for (int i = 0; i < VECTOR; i++)
            if ((differences[i / 4] & 0xffU << 8 * (i % 4)) == 0) dx[i] += dy[i];
    }
};

#endif

#ifdef ENTRY_pool_backward

// The windows that may cover a pixel are the last COVER_H x COVER_W that start at or before it.
INLINE Floats gather(const PoolArgs &args, Position x) {
    constexpr int COVERS = COVER_H * COVER_W;
    int top = min((x.row + PAD_H) / STRIDE_H, Y_H - 1) - (COVER_H - 1);
    int left = min((x.column + PAD_W) / STRIDE_W, Y_W - 1) - (COVER_W - 1);
    Floats dx = {};
#pragma unroll(COVERS <= 9 ? COVERS : 4)
    for (int window = 0; window < COVERS; window++) {
        int row = top + window / COVER_W, column = left + window % COVER_W;
        int place_row = x.row + PAD_H - row * STRIDE_H, place_column = x.column + PAD_W - column * STRIDE_W;
        bool covers = row >= 0 && column >= 0 && place_row < WINDOW_H && place_column < WINDOW_W;
        Share share;
        share.load(args, x.image, row, column);
        share.add_to(dx, place_row * WINDOW_W + place_column, covers);
    }
    return AVERAGE ? divide_by_window(dx) : dx;
}

extern "C" __global__ void STREAM_BOUNDS pool_backward(const PoolArgs args) {
    grid_dependency_wait();
    stream_through(args.epilogue, [&](uint32_t pixel) { return gather(args, position_of<X_H, X_W>(pixel)); });
}

#endif

#ifdef ENTRY_pool_backward_cells

// The usual overlapping maximum, 3x3 at stride 2, would be bound by instructions that way. But the four pixels of a
// 2x2 cell of the padded image lie under the same four windows, at places known when compiling. So a thread takes a
// cell.
constexpr uint32_t CELLS_H = (X_H + PAD_H + 1) / 2, CELLS_W = (X_W + PAD_W + 1) / 2;

INLINE void finish_cell(const PoolArgs &args, Output &output, Position cell) {
    Share shares[4];
    Output::Operands operands[4];
    auto x_of = [&](int i) {
        return Position{cell.image, 2 * cell.row + i / 2 - PAD_H, 2 * cell.column + i % 2 - PAD_W};
    };
    auto pixel_of = [&](int i) { return nearest_pixel<X_H, X_W>(cell.image, x_of(i).row, x_of(i).column); };
#pragma unroll
    for (int i = 0; i < 4; i++) {
        shares[i].load(args, cell.image, cell.row - 1 + i / 2, cell.column - 1 + i % 2);
        operands[i] = output.fetch(pixel_of(i));
    }
#pragma unroll
    for (int i = 0; i < 4; i++) {
        Floats dx = {};
#pragma unroll
        for (int window = 0; window < 4; window++) {
            int place_row = i / 2 + 2 - window / 2 * 2, place_column = i % 2 + 2 - window % 2 * 2;
            uint32_t row = cell.row - 1 + window / 2, column = cell.column - 1 + window % 2;
            if (place_row < WINDOW_H && place_column < WINDOW_W)
                shares[window].add_to(dx, place_row * WINDOW_W + place_column, row < Y_H && column < Y_W);
        }
        if ((uint32_t)x_of(i).row < X_H && (uint32_t)x_of(i).column < X_W)
            output.finish(pixel_of(i), output.round(dx), operands[i]);
    }
}

extern "C" __global__ void STREAM_BOUNDS pool_backward_cells(const PoolArgs args) {
    grid_dependency_wait();
    uint32_t cells = stream_has_vector() ? args.x.n * CELLS_H * CELLS_W : 0;
    Output output(args.epilogue, stream_vector());
    for (uint32_t cell = blockIdx.x * STREAM_ROWS + threadIdx.x / STREAM_LANES; cell < cells;
         cell += gridDim.x * STREAM_ROWS)
        finish_cell(args, output, position_of<CELLS_H, CELLS_W>(cell));
    if (WITH_SUMS) output.store_block_sums<STREAM_LANES, STREAM_THREADS>(blockIdx.x, stream_has_vector());
}

#endif
