// Fills a stretch of one image per block. One thread works out which image that is and how it is augmented; then each
// makes DEPTH vectors, loading for all of them before it stores any, so that the loads are in flight together.
//
// Constants: BF16, CHANNELS, HEIGHT, WIDTH, CHANNEL_PITCH, IMAGE_PITCH, AUGMENT, THREADS, DEPTH.
#include "cu/input_view.h"
#include "cu/vector.cuh"

constexpr uint32_t PIXELS = HEIGHT * WIDTH, IMAGE_VECTORS = IMAGE_PITCH / VECTOR;
constexpr uint32_t BLOCKS_PER_IMAGE = (IMAGE_VECTORS + THREADS * DEPTH - 1) / (THREADS * DEPTH);

// Sets floats[at] onwards to `most` values of the image from number `value` on, as far as one pixel has them.
INLINE void fill(Floats &floats, int at, int most, const ImageView &view, const LevelMap *maps, uint32_t value) {
    const ImageShape shape = {CHANNELS, HEIGHT, WIDTH};
    uint32_t pixel = value / CHANNEL_PITCH;
    int channel = value % CHANNEL_PITCH, count = CHANNELS - channel < most ? CHANNELS - channel : most;
    if (pixel >= PIXELS) return;
    float levels[VECTOR];
    view_pixel(&view, shape, AUGMENT, pixel, channel, count, levels);
#pragma unroll
    for (int i = 0; i < most; i++)
        if (i < count) floats[at + i] = level_normalize(maps, shape, channel + i, levels[i]);
}

INLINE Vector make_vector(const ImageView &view, const LevelMap *maps, uint32_t index) {
    constexpr int RUN = CHANNEL_PITCH % VECTOR == 0 ? VECTOR : 1; // values known to belong to one pixel
    Floats floats = {};
#pragma unroll
    for (int at = 0; at < VECTOR; at += RUN) fill(floats, at, RUN, view, maps, index * VECTOR + at);
    return narrow(floats);
}

extern "C" __global__ void __launch_bounds__(THREADS) input_fill(const InputArgs args) {
    grid_dependency_wait();
    __shared__ ImageView chosen;
    __shared__ LevelMap maps[NORMALIZED_CHANNELS];
    const int row = blockIdx.x / BLOCKS_PER_IMAGE;
    const uint32_t first = blockIdx.x % BLOCKS_PER_IMAGE * THREADS * DEPTH + threadIdx.x;
    const bool filler = row >= args.step->samples;

    if (threadIdx.x == 0 && !filler) view_choose(&chosen, &args, AUGMENT, row);
#pragma unroll
    for (int i = 0; i < NORMALIZED_CHANNELS; i++)
        if (i < CHANNELS && threadIdx.x == THREADS - 1) maps[i] = level_map(&args.normalization, i);
    __syncthreads();

    Vector vectors[DEPTH] = {};
    if (!filler) {
#pragma unroll
        for (int i = 0; i < DEPTH; i++) vectors[i] = make_vector(chosen, maps, first + i * THREADS);
    }
#pragma unroll
    for (int i = 0; i < DEPTH; i++)
        if (first + i * THREADS < IMAGE_VECTORS)
            store_vector(args.out, row * IMAGE_VECTORS + first + i * THREADS, vectors[i]);
    if (first == 0) args.out_labels[row] = filler ? 0 : args.labels[chosen.slot];
}
