// Convolution on the portable and mma tiers: the products of cu/gemm, with the matrices of gather.cuh.
#include "cu/conv/conv.h"
#include "cu/conv/gather.cuh"

#ifdef ENTRY_conv_forward
#include "cu/gemm/to_epilogue.cuh"

extern "C" __global__ void TILE_BOUNDS conv_forward(const ConvArgs args) {
    grid_dependency_wait();
    auto order = [](uint32_t row) { return WITH_POOL ? window_pixel<(Y_W + 1) / 2>(row / 4, row % 4) : row; };
    Patches<decltype(order)> patches = {args.in, bundle_of_y(this_tile().n), order};
    to_epilogue(multiply<false, false>(patches, Dense<SIZE_K>{args.weights}), args.epilogue);
}
#endif

#ifdef ENTRY_conv_data_gradient
#include "cu/gemm/to_epilogue.cuh"

extern "C" __global__ void TILE_BOUNDS conv_data_gradient(const ConvArgs args) {
    grid_dependency_wait();
    uint32_t problem = this_tile().problem, bundle = bundle_of_x(this_tile().n);
    Phase phase = {{problem / STRIDE_W}, {problem % STRIDE_W}};
    Product product = multiply<false, true>(BackPatches{args.in, phase, bundle},
                                            BackWeights{args.weights, phase, bundle}, phase.size_k());
    to_epilogue(product, args.epilogue, PhaseRows{phase});
}
#endif

#ifdef ENTRY_conv_weight_gradient
#include "cu/gemm/to_floats.cuh"

extern "C" __global__ void TILE_BOUNDS conv_weight_gradient(const ConvWeightsArgs args) {
    grid_dependency_wait();
    auto order = [](uint32_t row) { return row; };
    Patches<decltype(order)> patches = {args.x, bundle_of_y(this_tile().m), order};
    to_floats(multiply<true, true>(Dense<Y_C>{args.dy}, patches), args.gradient);
}
#endif
