// Attention on the portable and mma tiers: what flash.cuh asks of a tier, and the deltas that all tiers use.
//
// A block takes one group of a head's tokens. Tiles pass through two buffers of shared memory, so that one fills while
// the other is read. Their rows are padded by 16 bytes against bank conflicts.
#include "cu/attention/sizes.cuh"
#include "cu/gemm/ptx.cuh"

#ifdef ENTRY_attention_deltas

// A block is WARPS warps, and HEAD_LANES lanes take one head of one token.
extern "C" __global__ void __launch_bounds__(32 * WARPS) attention_deltas(const AttentionGradientArgs args) {
    grid_dependency_wait();
    uint32_t head = (gridDim.x - 1 - blockIdx.x) * (32 * WARPS / HEAD_LANES) + threadIdx.x / HEAD_LANES;
    uint32_t vector = threadIdx.x % HEAD_LANES, pixel = head / HEADS;
    bool exists = pixel < args.attention.images * TOKENS && vector < HEAD_VECTORS;
    float delta = 0;
    if (exists) {
        Floats y = widen(load_vector(args.y, head * HEAD_VECTORS + vector));
        Floats dy = widen(load_vector(args.dy, head * HEAD_VECTORS + vector));
#pragma unroll
        for (int i = 0; i < VECTOR; i++) delta += y[i] * dy[i];
    }
#pragma unroll
    for (uint32_t distance = HEAD_LANES / 2; distance; distance /= 2) delta += __shfl_xor_sync(~0U, delta, distance);
    if (exists && vector == 0) args.deltas[Job{pixel / TOKENS, head % HEADS}.statistic(pixel % TOKENS)] = delta;
}

#else

constexpr uint32_t VECTOR_CELLS = TENSOR_CORES ? 1 : 2; // of 16 bytes: the portable tier keeps its tiles in fp32
constexpr uint32_t PITCH = DEPTH / VECTOR * VECTOR_CELLS + 1;

struct Tile {
    uint4 *cells;
    METHOD uint4 *at(uint32_t token, uint32_t vector) const { return cells + token * PITCH + vector * VECTOR_CELLS; }
};

// These products are over when they return.
template <uint32_t WIDTH> INLINE void finish(Matrix<WIDTH> &) {}

#if TENSOR_CORES

INLINE void copy_vector(uint4 *to, const Vector *from, bool real) { copy_async<16>(to, from, real); }

template <uint32_t WIDTH> INLINE void multiply_16(Matrix<WIDTH> &out, uint32_t n, const uint32_t (&a)[4], Fragment b) {
    multiply_add(out.at[2 * n], {{a[0], a[1], a[2], a[3]}}, b, 0);
    multiply_add(out.at[2 * n + 1], {{a[0], a[1], a[2], a[3]}}, b, 1);
}

template <uint32_t WIDTH> INLINE void start_scores(Matrix<WIDTH> &out, const Rows<DEPTH> &rows, Tile tile) {
    Tile mine = {tile.at(lane() % 8 + lane() / 16 * 8, lane() / 8 % 2)};
    out = {};
#pragma unroll
    for (uint32_t k = 0; k < DEPTH / 16; k++)
#pragma unroll
        for (uint32_t n = 0; n < WIDTH / 16; n++)
            multiply_16(out, n, rows.at[k], load_fragment<false>(mine.at(16 * n, 2 * k)));
}

template <uint32_t WIDTH> INLINE void start_mix(Matrix<DEPTH> &out, const Rows<WIDTH> &rows, Tile tile) {
    Tile mine = {tile.at(lane() % 16, lane() / 16)};
#pragma unroll
    for (uint32_t k = 0; k < WIDTH / 16; k++)
#pragma unroll
        for (uint32_t n = 0; n < DEPTH / 16; n++)
            multiply_16(out, n, rows.at[k], load_fragment<true>(mine.at(16 * k, 2 * n)));
}

INLINE void keep_pair(Rows<DEPTH> &rows, uint32_t j, uint32_t row, const Vector *from, bool real) {
    rows.at[j / 2][j % 2 * 2 + row] = real ? from->pairs[lane() % 4] : 0;
}

#else

INLINE void copy_vector(uint4 *to, const Vector *from, bool real) {
    store_floats((float *)to, 0, real ? widen(load_vector(from, 0)) : Floats{});
}

// out += rows b, where b(k, j, column) gives rows k and k + 1 of b at this thread's column. The lanes of a quad lend
// each other their values of `rows`.
template <uint32_t N, uint32_t K, typename Right> INLINE void multiply(Matrix<N> &out, const Rows<K> &rows, Right b) {
#pragma unroll
    for (uint32_t group = 0; group < K / 8; group++)
#pragma unroll 1
        for (uint32_t lender = 0; lender < 4; lender++) {
            float a[4];
#pragma unroll
            for (uint32_t i = 0; i < 4; i++) a[i] = __shfl_sync(~0U, rows.at[group][i], lane() / 4 * 4 + lender);
            out.each([&](float &sum, uint32_t row, uint32_t j, uint32_t column) {
                float2 pair = b(8 * group + 2 * lender, j, column);
                sum = fmaf(a[2 * row + 1], pair.y, fmaf(a[2 * row], pair.x, sum));
            });
        }
}

INLINE float2 pair_at(Tile tile, uint32_t token, uint32_t channel) {
    return ((const float2 *)tile.at(token, 0))[channel / 2];
}

template <uint32_t WIDTH> INLINE void start_scores(Matrix<WIDTH> &out, const Rows<DEPTH> &rows, Tile tile) {
    out = {};
    multiply(out, rows,
             [&](uint32_t k, uint32_t j, uint32_t column) { return pair_at(tile, own_column(j, column), k); });
}

template <uint32_t WIDTH> INLINE void start_mix(Matrix<DEPTH> &out, const Rows<WIDTH> &rows, Tile tile) {
    multiply(out, rows, [&](uint32_t k, uint32_t j, uint32_t column) {
        float2 above = pair_at(tile, k, own_column(j, 0)), below = pair_at(tile, k + 1, own_column(j, 0));
        return column ? make_float2(above.y, below.y) : make_float2(above.x, below.x);
    });
}

INLINE void keep_pair(Rows<DEPTH> &rows, uint32_t j, uint32_t row, const Vector *from, bool real) {
    float2 pair = make_float2(0, 0);
    if (real && !BF16) pair = ((const float2 *)from)[lane() % 4];
    if (real && BF16) {
        uint32_t packed = ((const uint32_t *)from)[lane() % 4];
        pair = make_float2(low_bf16(packed), high_bf16(packed));
    }
    rows.at[j][2 * row] = pair.x, rows.at[j][2 * row + 1] = pair.y;
}

#endif

class Feed {
  public:
    METHOD Feed(const void *qkv, const void *dy) : qkv((const Vector *)qkv), dy((const Vector *)dy) {}

    template <Part A, Part B> METHOD Pair<Rows<DEPTH>> keep(Job job) const {
        return {rows(source(job, A), job.first), rows(source(job, B), job.first)};
    }

    template <Part A, Part B> METHOD void begin(Job job) {
        sources = {source(job, A), source(job, B)};
        tile = 0;
        __syncthreads(); // the pass before has left the buffers
        fill(0);
    }

    METHOD Pair<Tile> next() {
        if (TENSOR_CORES) copies_wait<0>();
        __syncthreads(); // this tile has arrived, and all warps have left the other buffer
        if (tile + 1 < TILES) fill(tile + 1);
        return buffers(tile++);
    }

  private:
    // One head of one part.
    struct Source {
        const Vector *first;
        uint32_t pitch;
        METHOD const Vector *at(uint32_t token, uint32_t vector) const { return first + (token * pitch + vector); }
    };

    const Vector *qkv, *dy;
    Pair<Source> sources = {};
    uint32_t tile = 0;

    METHOD Source source(Job job, Part part) const {
        uint32_t heads = part == GRADIENTS ? HEADS : 3 * HEADS, head = part % GRADIENTS * HEADS + job.head;
        return {(part == GRADIENTS ? dy : qkv) + (job.image * TOKENS * heads + head) * HEAD_VECTORS,
                heads * HEAD_VECTORS};
    }

    static METHOD Rows<DEPTH> rows(Source from, uint32_t first) {
        Rows<DEPTH> kept;
#pragma unroll
        for (uint32_t i = 0; i < 2 * DEPTH / VECTOR; i++) {
            uint32_t j = i / 2, token = first + own_row(i % 2);
            keep_pair(kept, j, i % 2, from.at(token, j), token < TOKENS && j < HEAD_VECTORS);
        }
        return kept;
    }

    static METHOD Pair<Tile> buffers(uint32_t number) {
        uint4 *cells = dynamic_shared() + number % 2 * 2 * TILE * PITCH;
        return {{cells}, {cells + TILE * PITCH}};
    }

    METHOD void fill(uint32_t number) const {
        constexpr uint32_t ACROSS = DEPTH / VECTOR, THREADS = 32 * WARPS;
        Pair<Tile> to = buffers(number);
#pragma unroll
        for (uint32_t first = 0; first < TILE * ACROSS; first += THREADS) {
            uint32_t row = (first + threadIdx.x) / ACROSS, vector = (first + threadIdx.x) % ACROSS;
            if (first + THREADS > TILE * ACROSS && row >= TILE) break;
            uint32_t token = number * TILE + row;
            bool real = token < TOKENS && vector < HEAD_VECTORS;
            copy_vector(to.first.at(row, vector), sources.first.at(token, vector), real);
            copy_vector(to.second.at(row, vector), sources.second.at(token, vector), real);
        }
        if (TENSOR_CORES) copies_commit();
    }
};

#include "cu/attention/flash.cuh"

// Neighbouring blocks take the same head, so its tiles come from L2.
INLINE Job block_job() {
    uint32_t head = blockIdx.x / GROUPS;
    return {head / HEADS, head % HEADS, 16 * (blockIdx.x % GROUPS * WARPS + threadIdx.x / 32)};
}

#ifdef ENTRY_attention_forward
extern "C" __global__ void __launch_bounds__(32 * WARPS, RESIDENT) attention_forward(const AttentionArgs args) {
    grid_dependency_wait();
    Feed feed(args.qkv, nullptr);
    attend(args, feed, block_job());
}
#endif

#ifdef ENTRY_attention_backward
extern "C" __global__ void __launch_bounds__(32 * WARPS, RESIDENT)
    attention_backward(const AttentionGradientArgs args) {
    grid_dependency_wait();
    Feed feed(args.qkv, args.dy);
    attend(args, feed, block_job());
}
#endif

#endif
