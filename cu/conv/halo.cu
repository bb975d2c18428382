// Stride-1 convolution on Hopper with each input pixel loaded once for all taps (halo.cuh): the fastest kernel here.
//
// The data gradient is the same kernel: it reads the same weights MN-major, with the taps reversed. Pixels and weights
// come through rings of their own, each fed by one thread. Weights that fit their ring whole are loaded only once.
#include "cu/conv/halo.cuh"
#include "cu/hopper/finish.cuh"
#include "cu/hopper/ring.cuh"

constexpr uint32_t TAPS = WINDOW_H * WINDOW_W;
constexpr bool RESIDENT = WEIGHT_STAGES == TAPS * CHUNKS && BAND == JOB_COLUMNS && BLOCKS % BAND == 0;

typedef Ring<PIXEL_STAGES, HALO_BUFFER_BYTES> PixelRing;
typedef Ring<WEIGHT_STAGES, JOB_CHANNELS * ROW_BYTES> WeightRing;
static_assert(PixelRing::DATA_BYTES + WeightRing::DATA_BYTES + STAGING_BYTES <= TILES_BYTES, "too many stages");
static_assert(PixelRing::BARRIER_BYTES + WeightRing::BARRIER_BYTES <= BARRIERS_BYTES, "too many barriers");

// With pooling this is a tile of half the size in an image of half the size.
struct TilePlace {
    static constexpr uint32_t SHRINK = WITH_POOL ? 2 : 1, LINE = 8 / SHRINK, H = IMAGE_H / SHRINK, W = IMAGE_W / SHRINK;
    static constexpr bool WHOLE = JOB_ROWS * JOB_TILES * WGMMA_N == (uint64_t)BATCH * IMAGE_H * IMAGE_W;
    Tile tile;
    METHOD TilePlace(uint32_t index, uint32_t) : tile(index) {}

    METHOD uint32_t pixel(uint32_t slot) const {
        uint32_t n = tile.n + slot % TILE_N, x = tile.x / SHRINK + slot % LINE / TILE_N,
                 y = tile.y / SHRINK + slot / LINE;
        return WHOLE || (n < BATCH && y < H && x < W) ? (n * H + y) * W + x : NO_PIXEL;
    }

    static METHOD uint32_t window_row(uint32_t slot, uint32_t place) {
        uint32_t y = slot / LINE * 2 + place / 2, x = slot % LINE / TILE_N * 2 + place % 2;
        return y * 8 + x * TILE_N + slot % TILE_N;
    }
};

INLINE void produce_pixels(PixelRing ring, const TensorMap &map) {
    uint32_t item = 0;
    for (uint32_t index = 0; index < Job::count(); index++)
#pragma unroll 1
        for (uint32_t chunk = 0; chunk < CHUNKS; chunk++)
            for (uint32_t i = 0; i < JOB_TILES; i++, item++) {
                ring.reserve(item, HALO_BYTES);
                Job job(index);
                Tile(job.tile_of(i))
                    .load_halo(ring.buffer(item), map, ring.full(item), (job.first_chunk() + chunk) * CHUNK);
            }
}

INLINE void produce_weights(WeightRing ring, const TensorMap &map) {
    uint32_t item = 0;
    for (uint32_t index = 0; index < (RESIDENT ? 1 : Job::count()); index++)
        for (uint32_t chunk = 0; chunk < CHUNKS; chunk++)
#pragma unroll 1
            for (uint32_t tap = 0; tap < TAPS; tap++, item++) {
                ring.reserve(item, JOB_CHANNELS * ROW_BYTES);
                load_weights(ring.buffer(item), map, ring.full(item), Job(index), A_MN_MAJOR ? TAPS - 1 - tap : tap,
                             chunk * CHUNK);
            }
}

// One tap is always in flight, so buffers go back to the producers one tap late.
INLINE void consume(PixelRing pixels, WeightRing weights, const Epilogue &epilogue, uint32_t staging,
                    uint32_t consumer) {
    Finisher<TilePlace, TAPS / 2 * CHUNKS> finisher(epilogue, staging, consumer);
    uint32_t pixel_item = WIDE ? 0 : consumer, weight_item = 0, weights_at = WIDE ? consumer * SQUARE_BYTES : 0;
    Accumulators sums = {};
    for (uint32_t index = 0; index < Job::count(); index++) {
        finisher.expect(Job(index));
        if (RESIDENT) weight_item = 0;
#pragma unroll 1
        for (uint32_t chunk = 0; chunk < CHUNKS; chunk++, pixel_item += JOB_TILES) {
            pixels.wait(pixel_item);
#pragma unroll
            for (uint32_t tap = 0; tap < TAPS; tap++, weight_item++) {
                bool started = chunk || tap;
                uint32_t window = pixels.buffer(pixel_item) + tap_offset(tap / WINDOW_W, tap % WINDOW_W);
                if (!RESIDENT || index == 0) weights.wait(weight_item);
                multiply_chunk(sums, descriptor(weights.buffer(weight_item) + weights_at),
                               descriptor(window, PITCH * ROW_BYTES), started);
                wgmma_wait_previous();
                if (started && !RESIDENT) weights.release(weight_item - 1);
                if (started && tap == 0) pixels.release(pixel_item - JOB_TILES);
                if (tap % 2) finisher.advance();
            }
        }
        wgmma_wait_all(sums);
        if (!RESIDENT) weights.release(weight_item - 1);
        pixels.release(pixel_item - JOB_TILES);
        finisher.take(Job(index), sums);
    }
    finisher.end();
}

extern "C" __global__ void JOB_BOUNDS conv_halo(const Epilogue epilogue, TENSOR_MAP in, TENSOR_MAP filter) {
    prefetch_maps(in, filter);
    grid_dependency_wait();
    uint32_t staging = shared_base() + PixelRing::DATA_BYTES + WeightRing::DATA_BYTES;
    PixelRing pixels = {shared_base(), staging + STAGING_BYTES};
    WeightRing weights = {pixels.data + PixelRing::DATA_BYTES, pixels.barriers + PixelRing::BARRIER_BYTES};
    if (threadIdx.x == 0) pixels.init(WIDE ? 2 : 1);
    if (threadIdx.x == 32) weights.init(2);
    run_roles([&](uint32_t consumer) { consume(pixels, weights, epilogue, staging, consumer); },
              [&](uint32_t warp) {
                  if (warp == 0) produce_pixels(pixels, in);
                  if (warp == 1) produce_weights(weights, filter);
              });
}
