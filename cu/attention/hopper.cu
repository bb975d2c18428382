// Attention on Hopper: what flash.cuh asks of a tier, by warp specialisation.
//
// A block stays on its SM and takes job after job. One thread has TMA load pairs of tiles into a ring, as far ahead as
// there is room, and so into the next job. Each of the CONSUMERS warpgroups keeps 64 tokens. They do not wait for each
// other, so the tensor cores work for one while another takes its exponentials.
#include "cu/attention/sizes.cuh"
#include "cu/hopper/descriptor.cuh"
#include "cu/hopper/from_registers.cuh"
#include "cu/hopper/ring.cuh"

constexpr uint32_t CONSUMERS = WARPS / 4;
static_assert(TILE == CHUNK && DEPTH <= CHUNK, "a tile is one square");

typedef Ring<STAGES, 2 * SQUARE_BYTES> PairRing;

struct Tile {
    uint32_t address;
};

template <uint32_t WIDTH> INLINE void start_scores(Matrix<WIDTH> &out, Rows<DEPTH> &rows, Tile tile) {
    wgmma_begin(out.at, rows.at);
#pragma unroll
    for (uint32_t k = 0; k < DEPTH / 16; k++)
        wgmma_from_registers<false>(out.at, rows.at[k], from_step(descriptor(tile.address), 16 * k, false), k > 0);
    wgmma_end();
}

template <uint32_t WIDTH> INLINE void start_mix(Matrix<DEPTH> &out, Rows<WIDTH> rows, Tile tile) {
    wgmma_begin(out.at, rows.at);
#pragma unroll
    for (uint32_t k = 0; k < WIDTH / 16; k++)
        wgmma_from_registers<true>(out.at, rows.at[k], from_step(descriptor(tile.address), 16 * k, true), true);
    wgmma_end();
}

template <uint32_t WIDTH> INLINE void finish(Matrix<WIDTH> &out) { wgmma_wait(out.at); }

// Every warp waits for every item, whether it reads it or not, and releases it two items later.
class Feed {
  public:
    METHOD Feed(PairRing ring, uint32_t warp) : ring(ring), warp(warp) {}

    template <Part A, Part B> METHOD Pair<Rows<DEPTH>> keep(Job) {
        Pair<Rows<DEPTH>> kept = {};
#pragma unroll
        for (uint32_t consumer = 0; consumer < CONSUMERS; consumer++) {
            Pair<Tile> tiles = next();
            if (consumer == warp / 4) kept.first = rows(tiles.first);
            if (consumer == warp / 4 && A != B) kept.second = rows(tiles.second);
        }
        return kept;
    }

    template <Part A, Part B> METHOD void begin(Job) {}

    METHOD Pair<Tile> next() {
        __syncwarp();
        if (lane() == 0 && item >= 2) barrier_arrive(ring.empty(item - 2), 0);
        ring.wait(item);
        uint32_t buffer = ring.buffer(item++);
        return {{buffer}, {buffer + SQUARE_BYTES}};
    }

  private:
    PairRing ring;
    uint32_t warp, item = 0;

    METHOD Rows<DEPTH> rows(Tile tile) const {
        uint32_t row = tile.address + (warp % 4 * 16 + lane() % 16) * ROW_BYTES;
        Rows<DEPTH> kept;
#pragma unroll
        for (uint32_t k = 0; k < DEPTH / 16; k++)
            load_blocks(kept.at[k], row + ((2 * k + lane() / 16) ^ lane() % 8) * 16);
        return kept;
    }
};

#include "cu/attention/flash.cuh"

// Loads what a Feed hands out, in the same order. Both maps are {head size, heads, tokens, images}.
struct Producer {
    PairRing ring;
    const TensorMap &qkv, &dy;
    uint32_t item = 0;

    template <Part PART> METHOD void load(uint32_t to, Job job, uint32_t token) const {
        tma_load(to, PART == GRADIENTS ? dy : qkv, ring.full(item), 0, PART % GRADIENTS * HEADS + job.head, token,
                 job.image);
    }

    template <Part A, Part B> METHOD void load_tiles(Job job, uint32_t first, uint32_t count) {
#pragma unroll 1
        for (uint32_t token = first; token < first + count * TILE; token += TILE, item++) {
            ring.reserve(item, (A == B ? 1 : 2) * SQUARE_BYTES);
            load<A>(ring.buffer(item), job, token);
            if (A != B) load<B>(ring.buffer(item) + SQUARE_BYTES, job, token);
        }
    }

    METHOD void supply(const AttentionArgs &, Job job) {
        load_tiles<QUERIES, QUERIES>(job, job.first, CONSUMERS);
        load_tiles<KEYS, VALUES>(job, 0, TILES);
    }

    METHOD void supply(const AttentionGradientArgs &, Job job) {
        load_tiles<QUERIES, GRADIENTS>(job, job.first, CONSUMERS);
        load_tiles<KEYS, VALUES>(job, 0, TILES);
        load_tiles<KEYS, VALUES>(job, job.first, CONSUMERS);
        load_tiles<QUERIES, GRADIENTS>(job, 0, TILES);
    }
};

// Neighbouring blocks take the same head, so its tiles come from L2. A head's last group may be nearly empty, so where
// a block would get the same group every time, they take turns.
INLINE Job job_at(uint32_t index, uint32_t warp) {
    uint32_t head = index / GROUPS, turn = BLOCKS % GROUPS ? 0 : index / BLOCKS;
    uint32_t first = 16 * ((index + turn) % GROUPS * WARPS + warp);
    return {head / HEADS, head % HEADS, first};
}

template <typename Args> INLINE void run_jobs(const Args &args, const TensorMap &qkv, const TensorMap &dy) {
    PairRing ring = {shared_base(), shared_base() + PairRing::DATA_BYTES};
    uint32_t warp = warp_index(), jobs = args.attention.images * HEADS * GROUPS;
    if (threadIdx.x == 0) ring.init(WARPS);
    __syncthreads();
    if (warp < WARPS) {
        claim_registers<CONSUMER_REGISTERS>();
        Feed feed(ring, warp);
#pragma unroll 1
        for (uint32_t index = blockIdx.x; index < jobs; index += BLOCKS) attend(args, feed, job_at(index, warp));
    } else {
        give_up_registers<PRODUCER_REGISTERS>();
        Producer producer = {ring, qkv, dy};
#pragma unroll 1
        for (uint32_t index = blockIdx.x; threadIdx.x == 32 * WARPS && index < jobs; index += BLOCKS)
            producer.supply(args, job_at(index, 0));
    }
}

#define ATTENTION_BOUNDS HOPPER_BOUNDS(32 * WARPS + 128, LAUNCH_REGISTERS)

#ifdef ENTRY_attention_forward
extern "C" __global__ void ATTENTION_BOUNDS attention_forward(const AttentionArgs args, TENSOR_MAP qkv, TENSOR_MAP dy) {
    prefetch_maps(qkv, dy);
    grid_dependency_wait();
    run_jobs(args, qkv, dy);
}
#endif

#ifdef ENTRY_attention_backward
extern "C" __global__ void ATTENTION_BOUNDS attention_backward(const AttentionGradientArgs args, TENSOR_MAP qkv,
                                                               TENSOR_MAP dy) {
    prefetch_maps(qkv, dy);
    grid_dependency_wait();
    run_jobs(args, qkv, dy);
}
#endif
