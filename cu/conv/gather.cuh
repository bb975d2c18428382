// A convolution is a matrix product in which one matrix is never stored: its rows are the patches of the image under
// the window, and each value is fetched from the image when a tile needs it.
//
//                        m             n               k               a              b
//     forward            pixel of y    channel of y    tap, x.c        Patches        weights
//     data gradient      pixel of x    channel of x    tap, y.c        BackPatches    BackWeights
//     weight gradient    channel of y  tap, x.c        pixel of y      dy             Patches
//
// With groups, a tile lies within one bundle (conv.h), and k or n runs over that bundle's channels only.
//
// Every size is a constant, so the divisions here cost a multiplication, and the compiler moves whatever does not
// depend on k out of the main loop.
#pragma once

#include "cu/gemm/multiply.cuh"

// A pixel of a batch of H x W images, from its number.
template <uint32_t H, uint32_t W> struct Pixel {
    uint32_t image, y, x;
    METHOD explicit Pixel(uint32_t number) : image(number / W / H), y(number / W % H), x(number % W) {}
};

// The channel of pixel (y + down, x + right) in a batch of H x W x C images. The padding around an image is zero.
template <uint32_t H, uint32_t W, uint32_t C>
INLINE Place neighbour(const void *images, uint32_t image, uint32_t y, uint32_t x, uint32_t down, uint32_t right,
                       uint32_t channel) {
    uint32_t pixel = ((image * H + y) * W + x) + (down * W + right);
    bool real = (y + down < H) & (x + right < W); // what lies before 0 has wrapped round to a large number
    return {(const Stored *)images + (uint64_t)(pixel * (C / RUN) + channel / RUN) * RUN, real};
}

constexpr bool BUNDLED = BUNDLE_Y < Y_C;
INLINE uint32_t bundle_of_x(uint32_t channel) { return BUNDLED ? channel / BUNDLE_X : 0; }
INLINE uint32_t bundle_of_y(uint32_t channel) { return BUNDLED ? channel / BUNDLE_Y : 0; }

// [pixel of y][tap, channel of x]. `pixel_of` gives the order of the rows.
template <typename Order> struct Patches {
    const void *x;
    uint32_t bundle;
    Order pixel_of; // last, because NVRTC 13.0 reads a member after this empty one from the kernel's arguments

    METHOD Place at(Line row, Line column) const {
        Pixel<Y_H, Y_W> out(pixel_of(row.number()));
        uint32_t tap = column.number() / BUNDLE_X, channel = bundle * BUNDLE_X + column.number() % BUNDLE_X;
        Place place = neighbour<X_H, X_W, X_C>(x, out.image, out.y * STRIDE_H - PAD_H, out.x * STRIDE_W - PAD_W,
                                               tap / WINDOW_W * DILATION_H, tap % WINDOW_W * DILATION_W, channel);
        place.real &= X_C % BUNDLE_X == 0 || channel < X_C;
        return place;
    }
};

constexpr METHOD uint32_t tap_period(uint32_t stride, uint32_t dilation) {
    uint32_t taps = 1;
    while (taps * dilation % stride) taps++;
    return taps;
}

// With a stride, a pixel of x lies under only some of the taps, and its phase, (y % STRIDE, x % STRIDE), says which.
// So the data gradient is one problem for each phase, over cells of STRIDE x STRIDE pixels, and multiplies no zeros.
// For a window of 3, stride 2 and padding 1, along one axis:
//
//     dx[2 cell]     = dy[cell] w[1]
//     dx[2 cell + 1] = dy[cell + 1] w[0] + dy[cell] w[2]
template <uint32_t WINDOW, uint32_t STRIDE, uint32_t PAD, uint32_t DILATION> struct Axis {
    // A phase has every PERIOD-th tap, or none. Without dilation that is the stride.
    static constexpr uint32_t PERIOD = tap_period(STRIDE, DILATION);
    static constexpr uint32_t MOST_TAPS = (WINDOW + PERIOD - 1) / PERIOD;
    uint32_t phase;

    METHOD uint32_t first_tap() const {
        if (DILATION == 1) return (phase + PAD) % STRIDE;
        uint32_t first = WINDOW;
        for (uint32_t tap = 0; tap < PERIOD && tap < WINDOW; tap++)
            if (tap * DILATION % STRIDE == (phase + PAD) % STRIDE) first = tap;
        return first;
    }

    METHOD uint32_t taps() const { return (WINDOW + PERIOD - 1 - first_tap()) / PERIOD; }
    METHOD uint32_t tap(uint32_t i) const { return first_tap() + i * PERIOD; }

    // From the cell to its pixel of dy.
    METHOD uint32_t shift(uint32_t i) const {
        return (phase + PAD) / STRIDE - first_tap() * DILATION / STRIDE - i * (PERIOD * DILATION / STRIDE);
    }

    // count / taps(), which is one of two constants.
    METHOD uint32_t divide(uint32_t count) const {
        return taps() == MOST_TAPS ? count / MOST_TAPS : count / (MOST_TAPS > 1 ? MOST_TAPS - 1 : 1);
    }
};

using Cell = Pixel<(X_H + STRIDE_H - 1) / STRIDE_H, (X_W + STRIDE_W - 1) / STRIDE_W>;

struct Phase {
    Axis<WINDOW_H, STRIDE_H, PAD_H, DILATION_H> y;
    Axis<WINDOW_W, STRIDE_W, PAD_W, DILATION_W> x;

    // A value of k: the i-th of this phase's taps down and the j-th across, and a channel of y.
    struct Term {
        uint32_t i, j, channel;
        METHOD bool exists() const { return Y_C % BUNDLE_Y == 0 || channel < Y_C; }
    };

    METHOD uint32_t size_k() const { return y.taps() * x.taps() * BUNDLE_Y; }
    METHOD Term term(uint32_t k, uint32_t bundle) const {
        uint32_t tap = k / BUNDLE_Y, i = x.divide(tap);
        return {i, tap - i * x.taps(), bundle * BUNDLE_Y + k % BUNDLE_Y};
    }
};

// [cell][term]
struct BackPatches {
    const void *dy;
    Phase phase;
    uint32_t bundle;

    METHOD Place at(Line row, Line column) const {
        Cell cell(row.number());
        Phase::Term term = phase.term(column.number(), bundle);
        Place place = neighbour<Y_H, Y_W, Y_C>(dy, cell.image, cell.y, cell.x, phase.y.shift(term.i),
                                               phase.x.shift(term.j), term.channel);
        place.real &= term.exists();
        return place;
    }
};

// [term][channel of x], read from the weights as the forward pass keeps them.
struct BackWeights {
    const void *weights;
    Phase phase;
    uint32_t bundle;

    METHOD Place at(Line row, Line column) const {
        Phase::Term term = phase.term(row.number(), bundle);
        uint32_t tap = phase.y.tap(term.i) * WINDOW_W + phase.x.tap(term.j);
        column.start -= bundle * BUNDLE_X;
        Place place = Dense<BUNDLE_X>{weights}.at({term.channel * (WINDOW_H * WINDOW_W) + tap, 0}, column);
        place.real = term.exists();
        return place;
    }
};

// The pixel of x that a cell has in a phase. The last cells may hang over the edge.
struct PhaseRows {
    static constexpr uint32_t COUNT = IMAGES * X_H * X_W;
    Phase phase;

    METHOD Row operator()(uint32_t row) const {
        if (STRIDE_H == 1 && STRIDE_W == 1) return SameRows{}(row);
        Cell cell(row);
        uint32_t y = cell.y * STRIDE_H + phase.y.phase, x = cell.x * STRIDE_W + phase.x.phase;
        return {(cell.image * X_H + y) * X_W + x, row < SIZE_M && y < X_H && x < X_W};
    }
};
