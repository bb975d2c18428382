// Any convolution on Hopper: the GEMM kernels of cu/hopper/, with TMA gathering the rows of the im2col matrix.
// TMA walks a grid of GRID_H x GRID_W stops on each image, starting at (FIRST_Y, FIRST_X).
#include "cu/epilogue/epilogue.h"
#include "cu/hopper/ptx.cuh"

constexpr int STRIDE = STRIDE_H; // the same along both axes

struct Stop {
    int n, y, x;
    METHOD explicit Stop(uint32_t index)
        : n(index / (GRID_H * GRID_W)), y(index / GRID_W % GRID_H), x(index % GRID_W) {}
};

// A stop for every output pixel, STRIDE apart, and every tap adds to it.
struct Patches {
    Stop first;
    METHOD Patches(uint32_t first_row, uint32_t) : first(first_row) {}
    static constexpr METHOD uint32_t taps(uint32_t) { return WINDOW_H * WINDOW_W; }
    METHOD uint32_t weight_tap(uint32_t tap) const { return tap; }
    METHOD void load(uint32_t to, const TensorMap &map, uint32_t barrier, uint32_t tap, uint32_t chunk) const {
        tma_load_im2col(to, map, barrier, chunk * CHUNK, first.x * STRIDE + FIRST_X, first.y * STRIDE + FIRST_Y,
                        first.n, tap % WINDOW_W * DILATION_W, tap / WINDOW_W * DILATION_H);
    }
};

#ifdef ENTRY_conv_forward
#include "cu/hopper/product.cuh"

extern "C" __global__ void JOB_BOUNDS conv_forward(const Epilogue epilogue, TENSOR_MAP x, TENSOR_MAP weights) {
    prefetch_maps(x, weights);
    grid_dependency_wait();
    product<Patches, Consecutive>(epilogue, x, weights);
}
#endif

#ifdef ENTRY_conv_weight_gradient
#include "cu/hopper/outer.cuh"

extern "C" __global__ void OUTER_BOUNDS conv_weight_gradient(float *partials, TENSOR_MAP x, TENSOR_MAP dy) {
    prefetch_maps(x, dy);
    grid_dependency_wait();
    outer_product<Patches>(partials, x, dy);
}
#endif

#ifdef ENTRY_conv_data_gradient
#include "cu/hopper/product.cuh"

// Input line STRIDE * y + parity is reached by the taps r = (parity + PAD) % STRIDE + STRIDE * i, from output line
// y + (parity + PAD) / STRIDE - i. So each of the STRIDE x STRIDE parities, a phase, is a stride-1 convolution of dy
// with some of the taps, and no zero is ever multiplied. For 3x3 at stride 2 the phases have 1, 2, 2 and 4 taps.
// Only a window of stride 1 may be dilated.
template <uint32_t WINDOW, int PAD, int DILATION, int FIRST> struct Axis {
    int reach;
    constexpr METHOD explicit Axis(uint32_t parity) : reach(parity + PAD) {}
    constexpr METHOD uint32_t taps() const { return (WINDOW + STRIDE - 1 - reach % STRIDE) / STRIDE; }
    METHOD uint32_t weight_tap(uint32_t i) const { return reach % STRIDE + STRIDE * i; }
    METHOD int offset(int i) const { return reach / STRIDE - i * DILATION - FIRST; }
};

struct ReversePatches {
    typedef Axis<WINDOW_H, PAD_H, DILATION_H, FIRST_Y> Down;
    typedef Axis<WINDOW_W, PAD_W, DILATION_W, FIRST_X> Across;
    Stop first;
    Down down;
    Across across;
    METHOD ReversePatches(uint32_t first_row, uint32_t phase)
        : first(first_row), down(phase / STRIDE), across(phase % STRIDE) {}
    static constexpr METHOD uint32_t taps(uint32_t phase) {
        return Down(phase / STRIDE).taps() * Across(phase % STRIDE).taps();
    }
    METHOD uint32_t weight_tap(uint32_t tap) const {
        return down.weight_tap(tap / across.taps()) * WINDOW_W + across.weight_tap(tap % across.taps());
    }
    METHOD void load(uint32_t to, const TensorMap &map, uint32_t barrier, uint32_t tap, uint32_t chunk) const {
        tma_load_im2col(to, map, barrier, chunk * CHUNK, first.x + FIRST_X, first.y + FIRST_Y, first.n,
                        across.offset(tap % across.taps()), down.offset(tap / across.taps()));
    }
};

struct Interleaved {
    static constexpr bool WHOLE = Consecutive::WHOLE && X_H % STRIDE == 0 && EPILOGUE_W % STRIDE == 0;
    uint32_t first, phase;
    METHOD Interleaved(uint32_t tile, uint32_t phase) : first(tile * WGMMA_N), phase(phase) {}
    METHOD uint32_t pixel(uint32_t slot) const {
        if (STRIDE == 1) return Consecutive(first / WGMMA_N, 0).pixel(slot);
        Stop stop(first + slot);
        uint32_t y = stop.y * STRIDE + phase / STRIDE, x = stop.x * STRIDE + phase % STRIDE;
        return first + slot < PIXELS && y < X_H && x < EPILOGUE_W ? (stop.n * X_H + y) * EPILOGUE_W + x : NO_PIXEL;
    }
};

extern "C" __global__ void JOB_BOUNDS conv_data_gradient(const Epilogue epilogue, TENSOR_MAP dy, TENSOR_MAP weights) {
    prefetch_maps(dy, weights);
    grid_dependency_wait();
    product<ReversePatches, Interleaved>(epilogue, dy, weights);
}
#endif
