// Fills a part of one image per block. One thread works out which image that is and how it is augmented; then each
// makes DEPTH vectors, loading for all of them before it stores any, so that the loads are in flight together.
//
// Constants: BF16, CHANNELS, HEIGHT, WIDTH, CHANNEL_PITCH, IMAGE_PITCH, AUGMENT, MIXES, THREADS, DEPTH.
#include "cu/input_view.h"
#include "cu/vector.cuh"

constexpr uint32_t PIXELS = HEIGHT * WIDTH, IMAGE_VECTORS = IMAGE_PITCH / VECTOR, VIEWS = MIXES ? 2 : 1;
constexpr uint32_t BLOCKS_PER_IMAGE = (IMAGE_VECTORS + THREADS * DEPTH - 1) / (THREADS * DEPTH);

// What the threads of a block share.
struct Choices {
    ImageView views[VIEWS];
    Mix mix;
    LevelMap maps[NORMALIZED_CHANNELS];
    uint32_t grey_sums[VIEWS];
};

// Different warps make the choices at the same time.
INLINE void choose(Choices &choices, const InputArgs &args, int row) {
    const ImageShape shape = {CHANNELS, HEIGHT, WIDTH};
    const uint32_t warp = threadIdx.x / 32;
    const bool leads = threadIdx.x % 32 == 0;
    if (leads && warp < VIEWS) {
        view_choose(&choices.views[warp], &args, AUGMENT, warp ? view_partner(args.step, row) : row);
        choices.grey_sums[warp] = 0;
    }
    if (MIXES && leads && warp == VIEWS) choices.mix = draw_mix(args.step, args.mixing, shape);
#pragma unroll
    for (int i = 0; i < NORMALIZED_CHANNELS; i++)
        if (i < CHANNELS && threadIdx.x == THREADS - 1) choices.maps[i] = level_map(&args.normalization, i);
    __syncthreads();
}

// Contrast is measured from the mean grey of the whole view, which every block of an image works out for itself.
INLINE void measure_grey(Choices &choices) {
    const ImageShape shape = {CHANNELS, HEIGHT, WIDTH};
    for (uint32_t i = threadIdx.x; i < VIEWS * GREY_SAMPLES; i += THREADS)
        atomicAdd(&choices.grey_sums[i / GREY_SAMPLES],
                  view_grey_sample(&choices.views[i / GREY_SAMPLES], shape, AUGMENT, i % GREY_SAMPLES));
    __syncthreads();
    if (threadIdx.x < VIEWS)
        choices.views[threadIdx.x].mean_grey = mean_of_grey_samples(choices.grey_sums[threadIdx.x]);
    __syncthreads();
}

// Sets floats[at] onwards to `most` values of the image from number `value` on, as far as one pixel has them.
INLINE void fill(Floats &floats, int at, int most, const Choices &choices, uint32_t value) {
    const ImageShape shape = {CHANNELS, HEIGHT, WIDTH};
    uint32_t pixel = value / CHANNEL_PITCH;
    int channel = value % CHANNEL_PITCH, count = CHANNELS - channel < most ? CHANNELS - channel : most;
    if (pixel >= PIXELS) return;
    float values[VECTOR];
    row_values(choices.views, MIXES ? &choices.mix : nullptr, choices.maps, shape, AUGMENT, pixel, channel, count,
               values);
#pragma unroll
    for (int i = 0; i < most; i++)
        if (i < count) floats[at + i] = values[i];
}

INLINE Vector make_vector(const Choices &choices, uint32_t index) {
    constexpr int RUN = CHANNEL_PITCH % VECTOR == 0 ? VECTOR : 1; // values known to belong to one pixel
    Floats floats = {};
#pragma unroll
    for (int at = 0; at < VECTOR; at += RUN) fill(floats, at, RUN, choices, index * VECTOR + at);
    return narrow(floats);
}

extern "C" __global__ void __launch_bounds__(THREADS) input_fill(const InputArgs args) {
    grid_dependency_wait();
    __shared__ Choices choices;
    const int row = blockIdx.x / BLOCKS_PER_IMAGE;
    const uint32_t first = blockIdx.x % BLOCKS_PER_IMAGE * THREADS * DEPTH + threadIdx.x;
    const bool filler = row >= args.step->samples;

    Vector vectors[DEPTH] = {};
    if (!filler) {
        choose(choices, args, row);
        if (AUGMENT & AUGMENT_COLOR) measure_grey(choices);
#pragma unroll
        for (int i = 0; i < DEPTH; i++) vectors[i] = make_vector(choices, first + i * THREADS);
    }
#pragma unroll
    for (int i = 0; i < DEPTH; i++)
        if (first + i * THREADS < IMAGE_VECTORS)
            store_vector(args.out, row * IMAGE_VECTORS + first + i * THREADS, vectors[i]);
    if (first > 0) return;
    args.out_labels[row] = filler ? 0 : choices.views[0].label;
    if (MIXES)
        args.out_mixed[row] = filler ? MixedLabel{} : MixedLabel{choices.views[VIEWS - 1].label, choices.mix.share};
}
