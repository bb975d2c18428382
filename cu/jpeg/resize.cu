// From the planes of Y, Cb and Cr to the resized image, in the two passes of cu/resize.h. The full-size image in colour
// is only ever in shared memory, a few rows at a time. Between the passes a pixel takes a word, a byte a channel.
//
// Constants: THREADS, CHANNELS. Each row of the grid is a file.
#include "cu/dependency.cuh"
#include "cu/jpeg/pixels.h"

enum Axis { ACROSS, DOWN };

SHARED_INLINE int32_t *firsts_of(const JpegJob &job, Axis axis) { return (int32_t *)(job.work + job.firsts_at[axis]); }
SHARED_INLINE Weight *weights_of(const JpegJob &job, Axis axis) { return (Weight *)(job.work + job.weights_at[axis]); }
SHARED_INLINE uint32_t *narrowed_of(const JpegJob &job) { return (uint32_t *)(job.work + job.narrowed_at); }

// The weighted sum of a filter's pixels, which lie `stride` apart.
template <bool FIXED>
SHARED_INLINE uint32_t sum_pixels(const uint32_t *pixels, uint32_t stride, const Weight *weights, int32_t taps) {
    Weight sums[CHANNELS] = {};
    for (int32_t tap = 0; tap < taps; tap++, pixels += stride)
        for (int c = 0; c < CHANNELS; c++) {
            const int32_t level = *pixels >> 8 * c & 255;
            if (FIXED) sums[c].fixed += weights[tap].fixed * level;
            else sums[c].real += unfused_product(weights[tap].real, (float)level);
        }
    uint32_t result = 0;
    for (int c = 0; c < CHANNELS; c++)
        result |= (FIXED ? filter_round_fixed(sums[c].fixed) : filter_round(sums[c].real)) << 8 * c;
    return result;
}

SHARED_INLINE uint32_t filter_pixel(const uint32_t *pixels, uint32_t stride, const Weight *weights,
                                    const Filter &filter) {
    return filter.fixed_point ? sum_pixels<true>(pixels, stride, weights, filter.taps)
                              : sum_pixels<false>(pixels, stride, weights, filter.taps);
}

#ifdef ENTRY_jpeg_filters
extern "C" __global__ void __launch_bounds__(THREADS) jpeg_filters(const JpegArgs args) {
    grid_dependency_wait();
    __shared__ JpegJob job;
    if (!job_load(job, args, blockIdx.y)) return;
    const Axis axis = blockIdx.x ? DOWN : ACROSS;
    const Filter filter = axis == DOWN ? job.resize.down : job.resize.across;
    for (int32_t i = threadIdx.x; i < filter.kept; i += THREADS)
        firsts_of(job, axis)[i] = filter_weights(filter, i, weights_of(job, axis) + i * filter.taps);
}
#endif

#ifdef ENTRY_jpeg_across
extern "C" __global__ void __launch_bounds__(THREADS) jpeg_across(const JpegArgs args) {
    grid_dependency_wait();
    __shared__ JpegJob job;
    __shared__ uint32_t pixels[JPEG_MAX_WIDTH];
    if (!job_load(job, args, blockIdx.y) || args.verdicts[blockIdx.y].bad_scan) return;

    // Only what lies under the filters is converted.
    const Filter across = job.resize.across, down = job.resize.down;
    const int32_t *firsts = firsts_of(job, ACROSS), *first_rows = firsts_of(job, DOWN);
    const int32_t left = firsts[0], width = firsts[across.kept - 1] + across.taps - left;
    const int32_t top = first_rows[0], bottom = first_rows[down.kept - 1] + down.taps;
    const int32_t share = (bottom - top + gridDim.x - 1) / gridDim.x, most_rows = min(share, JPEG_MAX_WIDTH / width);

    for (int32_t y = top + blockIdx.x * most_rows; y < bottom; y += gridDim.x * most_rows) {
        const int32_t rows = min(most_rows, bottom - y);
        for (int32_t x = threadIdx.x; x < width; x += THREADS)
            for (int32_t row = 0; row < rows; row++)
                pixels[row * width + x] = upright_pixel(&job, CHANNELS, y + row, left + x);
        __syncthreads();
        for (int32_t x = threadIdx.x; x < across.kept; x += THREADS) {
            const uint32_t *from = pixels + firsts[x] - left;
            const Weight *weights = weights_of(job, ACROSS) + x * across.taps;
            for (int32_t row = 0; row < rows; row++)
                narrowed_of(job)[(y + row) * across.kept + x] = filter_pixel(from + row * width, 1, weights, across);
        }
        __syncthreads();
    }
}
#endif

#ifdef ENTRY_jpeg_down
extern "C" __global__ void __launch_bounds__(THREADS) jpeg_down(const JpegArgs args) {
    grid_dependency_wait();
    __shared__ JpegJob job;
    if (!job_load(job, args, blockIdx.y) || args.verdicts[blockIdx.y].bad_scan) return;

    const Filter down = job.resize.down;
    const Extent canvas = job.resize.canvas;
    const uint32_t width = job.resize.across.kept, top = (canvas.h - down.kept) / 2, left = (canvas.w - width) / 2;
    const uint32_t warp = (blockIdx.x * THREADS + threadIdx.x) / 32, warps = gridDim.x * THREADS / 32;
    for (uint32_t y = warp; y < (uint32_t)canvas.h; y += warps) {
        const bool inside = y - top < (uint32_t)down.kept;
        const uint32_t *from = narrowed_of(job) + (inside ? firsts_of(job, DOWN)[y - top] * width : 0);
        const Weight *weights = weights_of(job, DOWN) + (inside ? (y - top) * down.taps : 0);
        uint8_t *out = job.out + y * canvas.w * CHANNELS;
        for (uint32_t x = threadIdx.x % 32; x < (uint32_t)canvas.w; x += 32) {
            uint32_t pixel = inside && x - left < width ? filter_pixel(from + (x - left), width, weights, down) : 0;
            for (int c = 0; c < CHANNELS; c++) out[x * CHANNELS + c] = (uint8_t)(pixel >> 8 * c);
        }
    }
}
#endif
