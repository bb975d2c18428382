// Between the weights of groups and those of bundles (grouped.c). A thread writes one vector of one tap of a filter.
#include "cu/conv/conv.h"
#include "cu/vector.cuh"

constexpr uint32_t TAPS = WINDOW_H * WINDOW_W, TAP_VALUES = (GROUP_X + VECTOR - 1) / VECTOR * VECTOR;

// Where a filter's group starts within its bundle.
INLINE uint32_t group_start(uint32_t filter) { return filter % BUNDLE_Y / GROUP_Y * GROUP_X; }

// Copies each tap's GROUP_X values from rows of FROM values to rows of TO values, and fills the rest with zeros.
template <uint32_t FROM, uint32_t TO, bool TO_BUNDLES> INLINE void copy_taps(const BundleArgs &args) {
    uint32_t vector = blockIdx.x * THREADS + threadIdx.x, row = vector / (TO / VECTOR), filter = row / TAPS;
    if (filter >= Y_C) return;
    uint32_t from_start = TO_BUNDLES ? 0 : group_start(filter), to_start = TO_BUNDLES ? group_start(filter) : 0;
    Floats values;
#pragma unroll
    for (uint32_t i = 0; i < VECTOR; i++) {
        uint32_t channel = vector % (TO / VECTOR) * VECTOR + i - to_start;
        bool real = channel < GROUP_X && filter < GROUPS * GROUP_Y;
        values[i] = real ? load_value(args.from, row * FROM + from_start + channel) : 0;
    }
    store_vector(args.to, vector, narrow(values));
}

#ifdef ENTRY_bundle_weights
extern "C" __global__ void __launch_bounds__(THREADS) bundle_weights(const BundleArgs args) {
    grid_dependency_wait();
    copy_taps<TAP_VALUES, BUNDLE_X, true>(args);
}
#endif

#ifdef ENTRY_unbundle_gradient
extern "C" __global__ void __launch_bounds__(THREADS) unbundle_gradient(const BundleArgs args) {
    grid_dependency_wait();
    copy_taps<BUNDLE_X, TAP_VALUES, false>(args);
}
#endif
