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

#endif

#ifdef ENTRY_sum_pixels
#include "cu/epilogue/epilogue.cuh"
#include "cu/prologue.cuh"

// Adds the rows' sums pairwise. The total ends up in the first row.
INLINE Floats add_across_rows(Floats sum, uint32_t row) {
    __shared__ float sums[VECTOR][BLOCK_LANES * BLOCK_ROWS];
#pragma unroll
    for (uint32_t rows = BLOCK_ROWS; rows > 1; rows = (rows + 1) / 2) {
        uint32_t half = (rows + 1) / 2;
#pragma unroll
        for (int i = 0; i < VECTOR; i++)
            if (row >= half && row < rows) sums[i][threadIdx.x] = sum[i];
        __syncthreads();
        if (row + half < rows)
            sum = each_channel([&](int i) { return sum[i] + sums[i][threadIdx.x + half * BLOCK_LANES]; });
    }
    return sum;
}

extern "C" __global__ void __launch_bounds__(BLOCK_LANES *BLOCK_ROWS) sum_pixels(const CollapseArgs args) {
    grid_dependency_wait();
    constexpr uint32_t TURNS = (PIXELS + BLOCK_ROWS - 1) / BLOCK_ROWS;
    uint32_t image = gridDim.x - 1 - blockIdx.x, vector = blockIdx.y * BLOCK_LANES + threadIdx.x % BLOCK_LANES,
             row = threadIdx.x / BLOCK_LANES;
    VectorPrologue<A_PROLOGUE, IN_VECTORS, PIXELS> a(args.prologues[0], min(vector, IN_VECTORS - 1U));
    VectorPrologue<B_PROLOGUE, IN_VECTORS, PIXELS> b(args.prologues[1], min(vector, IN_VECTORS - 1U));
    Floats sum = {};
#pragma unroll(TURNS <= 8 ? TURNS : 4)
    for (uint32_t turn = 0; turn < TURNS; turn++) {
        uint32_t place = turn * BLOCK_ROWS + row,
                 pixel = image * PIXELS + min(place, PIXELS - 1U); // a branch would keep the loads apart
        Floats terms = a.read_any(args.a, pixel), factors = WITH_B ? b.read_any(args.b, pixel) : terms;
        if (PIXELS % BLOCK_ROWS == 0 || place < PIXELS)
            sum = each_channel([&](int i) { return WITH_B ? sum[i] + terms[i] * factors[i] : sum[i] + terms[i]; });
    }
    sum = add_across_rows(sum, row);
    bool filler = a.is_filler(image * PIXELS) || b.is_filler(image * PIXELS);
    if (row == 0 && vector < IN_VECTORS)
        Output(args.epilogue, vector).write(image, each_channel([&](int i) {
                                                return filler ? 0 : sum[i] * args.scale;
                                            }));
}
#endif

#ifdef ENTRY_sum_channels
#include "cu/epilogue/stream.cuh"

INLINE Floats add_terms(const Floats &sum, const CollapseArgs &args, uint32_t index) {
    Floats a = widen(load_vector(args.a, index)), b = WITH_B ? widen(load_vector(args.b, index)) : a;
    return each_channel([&](int i) { return WITH_B ? sum[i] + a[i] * b[i] : sum[i] + a[i]; });
}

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
