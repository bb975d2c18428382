// How persistent blocks share out an activation tensor, and how a block's three warpgroups share a job: one loads
// operands with TMA, and two consume them with wgmma.
//
// Weights are wgmma's A (64 output channels) and a tile of WGMMA_N pixels is its B, so a layer of 64 channels runs
// the same wide instruction as any other. WIDE: the consumers share a tile and take 64 channels each. Otherwise they
// share 64 channels and take a tile each.
#pragma once

#include "cu/hopper/operands.cuh"

constexpr uint32_t JOB_CHANNELS = WIDE ? 2 * CHUNK : CHUNK, JOB_TILES = WIDE ? 1 : 2;
constexpr uint32_t CONSUMER_REGISTERS = 216, PRODUCER_REGISTERS = 48;
#define JOB_BOUNDS HOPPER_BOUNDS(3 * 128, 160) CLUSTER_DIMS

// Neighbouring blocks take the same pixels for BAND different groups of channels, so that they come from L2.
// A block takes all PHASES of its pixels, one after another (a strided data gradient has several).
//
// In a round, each of BLOCKS blocks takes a job. Blocks that wait for memory drift apart, so a kernel that is bound by
// it runs as several WAVES of blocks, which the card hands to whichever SM is free. Each wave has fewer rounds than the
// last, so that all SMs end together. Unlike with a shared counter, every block still sums the same tiles in every run.
struct Job {
    uint32_t channel, tile, phase;

    static METHOD uint32_t wave() { return WAVES > 1 ? blockIdx.y : 0; }
    static METHOD uint32_t first_round(uint32_t wave) {
        uint32_t rounds = (JOB_ROWS * JOB_COLUMNS - blockIdx.x + BLOCKS - 1) / BLOCKS;
        return wave ? rounds - rounds * (WAVES - wave) * (WAVES - wave) / (WAVES * WAVES) : 0;
    }
    static METHOD uint32_t count() { return (first_round(wave() + 1) - first_round(wave())) * PHASES; }

    METHOD explicit Job(uint32_t index) : phase(index % PHASES) {
        uint32_t place = blockIdx.x + (first_round(wave()) + index / PHASES) * BLOCKS;
        channel = ((BAND == JOB_COLUMNS ? 0 : place / (BAND * JOB_ROWS) * BAND) + place % BAND) * JOB_CHANNELS;
        tile = place / BAND % JOB_ROWS * JOB_TILES;
    }

    METHOD uint32_t channel_of(uint32_t consumer) const { return channel + (WIDE ? consumer * CHUNK : 0); }
    METHOD uint32_t first_chunk() const { return bundle_of(channel) * CHUNKS; }
    METHOD uint32_t tile_of(uint32_t consumer) const { return tile + (WIDE ? 0 : consumer); }
};

// One tap of a job's weights, for the chunk of the sum that begins at `start`. The map is {inputs, taps, outputs} of
// the layer. Its data gradient sums over the outputs, and reads the same squares MN-major. With groups, the inputs are
// counted within their bundle.
INLINE void load_weights(uint32_t to, const TensorMap &map, uint32_t barrier, Job job, uint32_t tap, uint32_t start) {
#pragma unroll
    for (uint32_t i = 0; i < JOB_CHANNELS / CHUNK; i++) {
        uint32_t made = job.channel_of(i), summed = start;
        if (A_MN_MAJOR) made -= bundle_of(job.channel) * BUNDLE_MADE, summed += job.first_chunk() * CHUNK;
        tma_load(to + i * SQUARE_BYTES, map, barrier, A_MN_MAJOR ? made : summed, tap, A_MN_MAJOR ? summed : made);
    }
}

// Calls consume(0 or 1) in all threads of two warpgroups, and produce(0 to 3) in one thread of each other warp.
// Some thread must have initialised the barriers.
template <typename Consume, typename Produce> INLINE void run_roles(Consume consume, Produce produce) {
    uint32_t warp = warp_index();
    cluster_sync();
    if (warp < 8) {
        claim_registers<CONSUMER_REGISTERS>();
        consume(warp / 4);
    } else {
        give_up_registers<PRODUCER_REGISTERS>();
        if (threadIdx.x % 32 == 0) produce(warp % 4);
        __syncwarp();
    }
    if (CLUSTER > 1) cluster_sync(); // the other block may still be signalling this one's barriers
}
