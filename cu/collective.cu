// The kernels of the collectives, built to run beside the backward pass rather than between its kernels.
//
// A convolution holds its SMs for milliseconds and leaves each one 4,096 registers and next to no shared memory. A
// kernel that needs more waits for the convolution to end. So a block here has 128 threads with 32 registers, and keeps
// several 16-byte loads in flight. Waiting is left to the barrier, which is a single warp: a late peer never makes a
// large kernel sit on the SMs.
#include "cu/collective.h"
#include "cu/flags.cuh"
#include "cu/vector.cuh"

constexpr uint32_t THREADS = COLLECTIVE_THREADS;

// Asking for 16 blocks an SM caps the registers at 32. Only these cards hold so many.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
#define SLIM_KERNEL extern "C" __global__ void __launch_bounds__(THREADS, 16)
#else
#define SLIM_KERNEL extern "C" __global__ void __launch_bounds__(THREADS)
#endif

// Lets a kernel index its arguments where they lie. Cards before Volta copy them to local memory first.
#if __CUDA_ARCH__ >= 700
#define INDEXED_ARGS __grid_constant__
#else
#define INDEXED_ARGS
#endif

INLINE uint32_t plus(uint32_t a, uint32_t b) {
    if (BF16) return pack_bf16(low_bf16(a) + low_bf16(b), high_bf16(a) + high_bf16(b));
    return __float_as_uint(__uint_as_float(a) + __uint_as_float(b));
}

INLINE uint4 plus(uint4 a, uint4 b) {
    return make_uint4(plus(a.x, b.x), plus(a.y, b.y), plus(a.z, b.z), plus(a.w, b.w));
}

INLINE uint64_t checksum_of(uint32_t word) { return word_checksum(word); }
INLINE uint64_t checksum_of(uint4 words) {
    return word_checksum(words.x) + word_checksum(words.y) + word_checksum(words.z) + word_checksum(words.w);
}

INLINE uint64_t warp_total(uint64_t value) {
    for (uint32_t distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(~0U, value, distance);
    return value;
}

// Whole numbers, so the order in which the warps arrive changes nothing.
INLINE void add_checksum(uint64_t *total, uint64_t own) {
    own = warp_total(own);
    if (threadIdx.x % 32 == 0) atomicAdd(total, own);
}

// Sums BATCH values that lie THREADS apart, and returns the checksum of what it read.
template <int BATCH, typename Words> INLINE uint64_t sum_at(const SumArgs &args, uint32_t index) {
    Words sums[BATCH];
    uint64_t checksum = 0;
#pragma unroll
    for (int source = 0; source < SOURCES; source++) {
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            Words words = ((const Words *)args.sources[source] + index)[i * THREADS];
            if (source >= SOURCES - CHECKED) checksum += checksum_of(words);
            sums[i] = source == 0 ? words : plus(sums[i], words);
        }
    }
#pragma unroll
    for (int target = 0; target < TARGETS; target++) {
#pragma unroll
        for (int i = 0; i < BATCH; i++) ((Words *)args.targets[target] + index)[i * THREADS] = sums[i];
    }
    return checksum;
}

// Whole tiles first, then what is left of them, then the last few words.
SLIM_KERNEL collective_sum(const SumArgs args) {
    grid_dependency_wait();
    constexpr uint32_t BATCH = SOURCES > 2 ? 1 : 4 / SOURCES, TILE = BATCH * THREADS;
    uint32_t quads = args.words / 4, tiled = quads / TILE * TILE, thread = blockIdx.x * THREADS + threadIdx.x;
    uint64_t checksum = 0;
#pragma unroll 1
    for (uint32_t i = blockIdx.x * TILE + threadIdx.x; i < tiled; i += gridDim.x * TILE)
        checksum += sum_at<BATCH, uint4>(args, i);
#pragma unroll 1
    for (uint32_t i = tiled + thread; i < quads; i += gridDim.x * THREADS) checksum += sum_at<1, uint4>(args, i);
    if (thread < args.words % 4) checksum += sum_at<1, uint32_t>(args, 4 * quads + thread);
    if (CHECKED) add_checksum(args.checksum, checksum);
}

SLIM_KERNEL collective_checksum(const INDEXED_ARGS PartChecksumArgs args) {
    grid_dependency_wait();
    uint32_t thread = blockIdx.x * THREADS + threadIdx.x;
#pragma unroll 1
    for (int part = 0; part < args.part_count; part++) {
        const uint32_t *data = args.data + args.bounds[part];
        uint32_t words = args.bounds[part + 1] - args.bounds[part], quads = words / 4;
        uint64_t checksum = thread < words % 4 ? checksum_of(data[4 * quads + thread]) : 0;
#pragma unroll 2
        for (uint32_t i = thread; i < quads; i += gridDim.x * THREADS)
            checksum += checksum_of(((const uint4 *)data)[i]);
        add_checksum(args.checksums + part, checksum);
    }
}

// Thread p tells peer p that this rank has reached `round`, and waits to hear the same from it. The release covers what
// the whole block wrote before the first __syncthreads(), and the acquire what it reads after the second.
INLINE void meet_peers(const Peers &peers, uint32_t row, uint32_t round) {
    __syncthreads();
    int peer = threadIdx.x;
    if (peer < peers.ranks) {
        flag_release(&peers.mailboxes[peer]->flags[row][peers.rank], round);
        flag_await(&peers.mailboxes[peers.rank]->flags[row][peer], round, &peers.watch->stalls[peers.rank][peer],
                   &peers.watch->abort);
    }
    if (threadIdx.x == 0) peers.rounds[row] = round;
    __syncthreads();
}

SLIM_KERNEL collective_barrier(const INDEXED_ARGS Peers peers) {
    grid_dependency_wait();
    meet_peers(peers, BARRIER_ROW, peers.rounds[BARRIER_ROW] + 1);
}

// Words past the end read as zero, which adds nothing to a checksum.
INLINE uint4 load_ragged(const uint32_t *data, uint32_t first, uint32_t end) {
    if (first + 4 <= end) return *(const uint4 *)(data + first);
    auto word = [&](uint32_t i) { return first + i < end ? data[first + i] : 0; };
    return make_uint4(word(0), word(1), word(2), 0);
}

INLINE void store_ragged(uint32_t *data, uint32_t first, uint32_t end, uint4 words) {
    if (first + 4 <= end) {
        *(uint4 *)(data + first) = words;
        return;
    }
    if (first < end) data[first] = words.x;
    if (first + 1 < end) data[first + 1] = words.y;
    if (first + 2 < end) data[first + 2] = words.z;
}

// One meeting is enough, because rounds alternate between two inboxes. To write this inbox again a peer must first get
// through the next round, which this rank joins only after it has finished reading.
SLIM_KERNEL collective_one_shot(const INDEXED_ARGS OneShotArgs args) {
    grid_dependency_wait();
    const Peers &peers = args.peers;
    uint32_t round = peers.rounds[blockIdx.x] + 1, first = 4 * (blockIdx.x * THREADS + threadIdx.x);
    bool has_words = first < args.words;
    uint4 own = load_ragged(args.data, first, args.words), sum = {};
#pragma unroll
    for (int peer = 0; peer < SOURCES; peer++)
        if (has_words) *(uint4 *)&peers.mailboxes[peer]->inbox[peers.rank][round % 2][first] = own;
    if (CHECKED) {
        uint64_t checksum = warp_total(checksum_of(own));
        if (threadIdx.x % 32 < SOURCES) atomicAdd(args.sent + threadIdx.x % 32, checksum);
    }

    meet_peers(peers, blockIdx.x, round);

    uint64_t checksum = 0;
    if (has_words) {
#pragma unroll
        for (int peer = 0; peer < SOURCES; peer++) {
            uint4 words = *(const uint4 *)&peers.mailboxes[peers.rank]->inbox[peer][round % 2][first];
            checksum += checksum_of(words);
            sum = peer == 0 ? words : plus(sum, words);
        }
    }
    store_ragged(args.data, first, args.words, sum);
    if (CHECKED) add_checksum(args.received, checksum);
}

SLIM_KERNEL collective_share(const ShareArgs args) {
    grid_dependency_wait();
    int32_t channel = blockIdx.x * THREADS + threadIdx.x;
    if (channel < args.channels) share_channel(&args, channel);
}
