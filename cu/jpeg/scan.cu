// Finds where every 8x8 block of a JPEG starts, with one thread block for each file.
//
// A Huffman stream seems serial, since a symbol starts where the last one ended. But it is self-synchronising: a
// decoder that starts at a wrong bit reads nonsense for a while, and then by chance falls into step with the true one,
// usually within a hundred bytes (Klein and Wiseman 2003; Weissenberger and Schmidt 2021). So the stream is cut into
// pieces:
//
//   1. Each thread walks its piece as though an MCU began there, and leaves its cursor for the next thread.
//   2. A thread that is handed another cursor than it began with walks again. The first piece began right, so once
//      nobody has to, every cursor is the true one.
//   3. A prefix sum of the blocks that each has counted tells it their numbers, and a last walk records them.
//
// Constant: THREADS.
#include "cu/dependency.cuh"
#include "cu/jpeg/huffman.h"

constexpr uint32_t WARPS = THREADS / 32, THREAD_BYTES = 16, SHORTEST_PIECE_BITS = 512;

// A stream can be built never to synchronise. After this many rounds and this many bits in series, libjpeg takes over.
constexpr uint32_t PATIENT_ROUNDS = 16, PATIENT_BITS = 1 << 19;

// The sum of `value` over the threads before this one. Sets `total` to that over all.
static __device__ uint32_t sum_before(uint32_t value, uint32_t &total) {
    __shared__ uint32_t warp_sums[WARPS];
    const uint32_t lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    uint32_t sum = value;
    for (uint32_t distance = 1; distance < 32; distance *= 2) {
        uint32_t lower = __shfl_sync(~0U, sum, (lane - distance) % 32);
        if (lane >= distance) sum += lower;
    }
    __syncthreads(); // the last call's sums have been read
    if (lane == 31) warp_sums[warp] = sum;
    __syncthreads();
    total = 0;
    for (uint32_t other = 0; other < WARPS; other++) {
        if (other == warp) sum += total;
        total += warp_sums[other];
    }
    return sum - value;
}

static __device__ bool any_thread(bool claim) {
    uint32_t claims;
    sum_before(claim, claims);
    return claims > 0;
}

static __device__ void build_tables(const JpegJob &job, HuffmanTable *tables) {
    const uint32_t count = 2 * job.component_count;
    auto counts = [&](uint32_t table) { return job.file + job.components[table / 2].huffman_at[table % 2]; };
    if (threadIdx.x < count) huffman_set_limits(&tables[threadIdx.x], counts(threadIdx.x));
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < count * HUFFMAN_VALUES; i += THREADS) {
        uint32_t table = i / HUFFMAN_VALUES;
        huffman_set_meaning(&tables[table], counts(table), table % 2 == 0, i % HUFFMAN_VALUES);
    }
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < count * QUICK_CODES; i += THREADS)
        huffman_set_quick(&tables[i / QUICK_CODES], i % QUICK_CODES);
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < count * sizeof *tables / sizeof(uint4); i += THREADS)
        ((uint4 *)(job.work + job.tables_at))[i] = ((const uint4 *)tables)[i]; // for jpeg_blocks
}

// A thread's bytes of the file, between their two neighbours. Beyond the file, 0xff ends the scan.
struct Bytes {
    uint32_t first, values[THREAD_BYTES + 2];

    __device__ Bytes(const JpegJob &job, uint32_t start) : first(start) {
        uint4 loaded = first < job.file_bytes ? *(const uint4 *)(job.file + first) : uint4{};
        const uint32_t words[] = {loaded.x, loaded.y, loaded.z, loaded.w};
        values[0] = first > job.scan_at && first < job.file_bytes ? job.file[first - 1] : 0;
#pragma unroll
        for (uint32_t i = 0; i < THREAD_BYTES; i++)
            values[i + 1] = first + i < job.file_bytes ? words[i / 4] >> i % 4 * 8 & 0xff : 0xff;
        values[THREAD_BYTES + 1] = first + THREAD_BYTES < job.file_bytes ? job.file[first + THREAD_BYTES] : 0xff;
    }

    // One bit for each byte of that kind. The header ends in a 0, so the scan's first byte is no second one.
    __device__ uint32_t find(const JpegJob &job, ScanByte kind) const {
        uint32_t found = 0;
#pragma unroll
        for (uint32_t i = 0; i < THREAD_BYTES; i++)
            found |= (scan_byte(values[i], values[i + 1], values[i + 2]) == kind) << i;
        return first < job.scan_at ? found & ~0U << (job.scan_at - first) : found;
    }
};

// Copies the scan's data into the stream, and notes where its segments end. A prefix sum gives each byte its place.
static __device__ bool unstuff(const JpegJob &job) {
    __shared__ uint32_t end;
    if (threadIdx.x == 0) end = ~0U;
    __syncthreads();
    uint32_t kept = 0, restarts = 0, known_end = ~0U;
    bool sound = true;
    for (uint32_t tile = job.scan_at / THREAD_BYTES * THREAD_BYTES; known_end == ~0U; tile += THREADS * THREAD_BYTES) {
        const Bytes bytes(job, tile + threadIdx.x * THREAD_BYTES);
        if (uint32_t ends = bytes.find(job, BYTE_END)) atomicMin(&end, bytes.first + __ffs(ends) - 1);
        __syncthreads();
        known_end = end;
        uint32_t inside = known_end <= bytes.first ? 0 : (1U << min(known_end - bytes.first, THREAD_BYTES)) - 1;
        uint32_t data = bytes.find(job, BYTE_DATA) & inside, markers = bytes.find(job, BYTE_RESTART) & inside;

        uint32_t total, before = sum_before(__popc(markers) << 16 | __popc(data), total);
        uint32_t place = kept + (before & 0xffff), restart = restarts + (before >> 16);
#pragma unroll
        for (uint32_t i = 0; i < THREAD_BYTES; i++) {
            if (data >> i & 1) stream_put(&job, place++, bytes.values[i + 1]);
            if (markers >> i & 1) sound &= scan_restart(&job, restart++, bytes.values[i + 2], place);
        }
        kept += total & 0xffff;
        restarts += total >> 16;
    }
    if (threadIdx.x == 0) sound &= scan_finish(&job, known_end, restarts, kept);
    return !any_thread(!sound);
}

static __device__ Cursor first_guess(const JpegJob &job, uint32_t at) {
    int32_t low = 0, high = job.segments - 1;
    while (low < high) {
        int32_t middle = (low + high) / 2;
        if (segment_ends(&job)[middle] < at) low = middle + 1;
        else high = middle;
    }
    return {at, low, 0, 0};
}

static __device__ bool record_blocks(const JpegJob &job, const HuffmanTable *tables) {
    __shared__ Cursor handed[THREADS + 1];
    const uint32_t bits = segment_ends(&job)[job.segments - 1];
    const uint32_t piece = max((bits + THREADS - 1) / THREADS, SHORTEST_PIECE_BITS);
    const uint32_t start = min(threadIdx.x * piece, bits), stop = min(start + piece, bits);

    Cursor cursor = first_guess(job, start);
    int32_t blocks = 0;
    bool walks = start < stop;
    for (uint32_t round = 0; any_thread(walks); round++) {
        if (round > PATIENT_ROUNDS + PATIENT_BITS / piece) return false;
        if (walks) {
            Cursor moving = cursor;
            blocks = 0;
            scan_walk(&job, tables, &moving, stop, &blocks, false);
            handed[threadIdx.x + 1] = moving;
        }
        __syncthreads();
        walks = threadIdx.x > 0 && start < stop && !cursors_equal(cursor, handed[threadIdx.x]);
        if (walks) cursor = handed[threadIdx.x];
    }
    uint32_t total;
    int32_t block = sum_before(blocks, total);
    bool sound = total >= (uint32_t)jpeg_block_count(&job) && scan_walk(&job, tables, &cursor, stop, &block, true);
    return !any_thread(!sound);
}

static __device__ void sum_dcs(const JpegJob &job) {
    const int32_t mcus = job.mcus_x * job.mcus_y, share = (mcus + THREADS - 1) / THREADS;
    const int32_t first = min((int32_t)threadIdx.x * share, mcus), end = min(first + share, mcus);
    for (const JpegComponent *component = job.components; component < job.components + job.component_count;
         component++) {
        uint32_t total, before = sum_before(dc_accumulate(&job, component, first, end, 0, false), total);
        dc_accumulate(&job, component, first, end, before, true);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 2) jpeg_scan(const JpegArgs args) {
    grid_dependency_wait();
    __shared__ JpegJob job;
    __shared__ __attribute__((aligned(16))) HuffmanTable tables[2 * JPEG_COMPONENTS];
    if (!job_load(job, args, blockIdx.x)) return;
    build_tables(job, tables);
    bool sound = unstuff(job) && record_blocks(job, tables);
    if (sound) sum_dcs(job);
    if (threadIdx.x == 0) args.verdicts[blockIdx.x] = {!sound, false};
}
