#include "cu/channels.h"

#ifdef ENTRY_join
#include "cu/epilogue/stream.cuh"

// Where one channel of the result lies: at `first` in the first pixel of its source, or nowhere if it is padding.
struct Source {
    const char *first;
    uint32_t pitch_bytes;

    METHOD Source() : first(nullptr), pitch_bytes(0) {}
    METHOD Source(const JoinArgs &args, int32_t channel) : Source() {
        constexpr uint32_t BYTES = sizeof(Vector) / VECTOR;
#pragma unroll
        for (int i = 0; i < RANGES; channel -= args.ranges[i++].count) {
            if (channel < 0 || channel >= args.ranges[i].count) continue;
            first = (const char *)args.ranges[i].tensor + (args.ranges[i].first + channel) * BYTES;
            pitch_bytes = args.ranges[i].pitch * BYTES;
        }
    }

    METHOD const void *at(uint32_t pixel) const { return first + (uint64_t)pixel * pitch_bytes; }
    METHOD float value(uint32_t pixel) const {
        if (!first) return 0;
        return BF16 ? low_bf16(*(const uint16_t *)at(pixel)) : *(const float *)at(pixel);
    }
};

extern "C" __global__ void STREAM_BOUNDS join(const JoinArgs args) {
    grid_dependency_wait();
    Source sources[VECTOR];
#pragma unroll
    for (int i = 0; i < (WHOLE_VECTORS ? 1 : VECTOR); i++) sources[i] = Source(args, stream_vector() * VECTOR + i);
    stream_through(args.epilogue, [&](uint32_t pixel) {
        if (WHOLE_VECTORS) return widen(load_vector(sources[0].at(pixel), 0));
        return each_channel([&](int i) { return sources[i].value(pixel); });
    });
}

#else
#include "cu/epilogue/epilogue.cuh"

INLINE Floats add_terms(const Floats &sum, const CollapseArgs &args, uint32_t index) {
    Floats a = widen(load_vector(args.a, index)), b = WITH_B ? widen(load_vector(args.b, index)) : a;
    return each_channel([&](int i) { return WITH_B ? sum[i] + a[i] * b[i] : sum[i] + a[i]; });
}
#endif

#ifdef ENTRY_sum_pixels
extern "C" __global__ void __launch_bounds__(BLOCK_LANES *BLOCK_ROWS) sum_pixels(const CollapseArgs args) {
    grid_dependency_wait();
    uint32_t image = blockIdx.x, vector = blockIdx.y * BLOCK_LANES + threadIdx.x % BLOCK_LANES,
             row = threadIdx.x / BLOCK_LANES;
    Floats sum = {};
#pragma unroll 4
    for (uint32_t pixel = row; pixel < PIXELS; pixel += BLOCK_ROWS)
        sum = add_terms(sum, args, (image * PIXELS + pixel) * IN_VECTORS + min(vector, IN_VECTORS - 1U));

    __shared__ Floats sums[BLOCK_LANES * BLOCK_ROWS];
    sums[threadIdx.x] = sum;
    __syncthreads();
    if (row > 0 || vector >= IN_VECTORS) return;
    for (uint32_t other = 1; other < BLOCK_ROWS; other++)
        sum = each_channel([&](int i) { return sum[i] + sums[other * BLOCK_LANES + threadIdx.x][i]; });
    Output(args.epilogue, vector).write(image, sum);
}
#endif

#ifdef ENTRY_sum_channels
#include "cu/epilogue/stream.cuh"

extern "C" __global__ void STREAM_BOUNDS sum_channels(const CollapseArgs args) {
    grid_dependency_wait();
    stream_through(args.epilogue, [&](uint32_t pixel) {
        Floats sum = {}, result = {};
#pragma unroll 4
        for (uint32_t vector = 0; vector < IN_VECTORS; vector++)
            sum = add_terms(sum, args, pixel * IN_VECTORS + vector);
#pragma unroll
        for (int i = 0; i < VECTOR; i++) result[0] += sum[i];
        return result;
    });
}
#endif
