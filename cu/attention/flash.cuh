// Attention without a stored score matrix (FlashAttention), for every tier.
//
// A warp keeps sixteen tokens of one head in registers, and all the head's tokens pass by in tiles:
//
//     pass                       keeps    passes by   for each tile
//     forward                    q        k, v        p = softmax(q k');  y += p v
//     gradient of the queries    q, dy    k, v        ds = p * (dy v' - delta);  dq += ds k
//     of the keys and values     k, v     q, dy       the same p and ds, transposed;  dv += p' dy;  dk += ds' q
//
// The two gradient passes each form p again, from the forward pass's log_sums. That is seven products where five would
// do, but every result then has one owner: there are no atomics, and every run gives the same bits.
//
// A tier provides:
//     feed.keep<A, B>(job)             this warp's tokens of two parts, as Rows
//     feed.begin<A, B>(job)            then, TILES times, next() for a Pair of Tiles
//     start_scores(out, rows, tile)    out = rows tile'
//     start_mix(out, rows, tile)       out += rows tile
//     finish(out)                      waits for all products
// Tokens past the last arrive as zeros. A tile's products must be finished before the tile after next is asked for.
#pragma once

#include "cu/attention/sizes.cuh"
#include "cu/epilogue/epilogue.cuh"

INLINE float power_of_two(float exponent) {
#ifdef __CUDA_ARCH__
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(exponent));
    return exponent;
#else
    return expf(exponent / LOG2_E);
#endif
}

INLINE float minus_infinity() { return __uint_as_float(0xff800000); }

// The last tile is only as wide as it must be: 197 tokens are three tiles of 64 and one of 16.
template <uint32_t COUNT> struct TileOf {
    static constexpr uint32_t WIDTH = (COUNT + 15) / 16 * 16;

    // Gives the keys past the last no weight.
    static METHOD void mask(Matrix<WIDTH> &scores) {
        scores.each([](float &score, uint32_t, uint32_t j, uint32_t column) {
            if (8 * j + 8 > COUNT && own_column(j, column) >= COUNT) score = minus_infinity();
        });
    }
};

// For each tile, calls prepare(its number) before waiting for it, and then step(TileOf, tile of A, tile of B).
template <Part A, Part B, typename Feed, typename Prepare, typename Step>
INLINE void for_each_tile(Feed &feed, Job job, Prepare prepare, Step step) {
    auto take = [&](auto size, uint32_t tile) {
        prepare(tile);
        auto tiles = feed.next();
        if (job.active()) step(size, tiles.first, tiles.second);
    };
    feed.template begin<A, B>(job);
#pragma unroll 1
    for (int tile = 0; tile < TOKENS / TILE; tile++) take(TileOf<TILE>(), tile);
    if constexpr (TOKENS % TILE != 0) take(TileOf<TOKENS % TILE>(), TILES - 1);
}

template <Part A, Part B, typename Feed, typename Step> INLINE void for_each_tile(Feed &feed, Job job, Step step) {
    for_each_tile<A, B>(
        feed, job, [](uint32_t) {}, step);
}

// Shared memory of this warp's own: eight padded rows of a head, or a tile's statistics.
INLINE uint4 *warp_staging() {
    constexpr uint32_t ROWS_BYTES = 8 * (DEPTH / VECTOR + 1) * sizeof(Vector), TILE_BYTES = TILE * sizeof(float2);
    __shared__ uint4 staging[WARPS][(ROWS_BYTES > TILE_BYTES ? ROWS_BYTES : TILE_BYTES) / sizeof(uint4)];
    return staging[threadIdx.x / 32];
}

// Hands the rows, each times its factor, to the epilogue as head number `head` of its tensor. They pass through shared
// memory eight at a time, so that each thread gets whole vectors. The padding goes there too: with accumulators that
// nothing reads, ptxas serialises the wgmmas.
INLINE void store_head(const Epilogue &epilogue, Job job, uint32_t head, const Matrix<DEPTH> &matrix,
                       const float (&factors)[2]) {
    constexpr uint32_t PITCH = DEPTH / VECTOR + 1;
    if (job.first >= TOKENS) return;
    uint32_t vector = min(lane() % HEAD_LANES, HEAD_VECTORS - 1);
    bool has_vector = HEAD_LANES == HEAD_VECTORS || lane() % HEAD_LANES < HEAD_VECTORS;
    Output output(epilogue, head * HEAD_VECTORS + vector);
#pragma unroll
    for (uint32_t half = 0; half < 2; half++) {
        __syncwarp();
#pragma unroll
        for (uint32_t j = 0; j < DEPTH / VECTOR; j++) {
            float low = matrix.at[j][2 * half] * factors[half], high = matrix.at[j][2 * half + 1] * factors[half];
            uint32_t pair = (lane() / 4 * PITCH + j) * 4 + lane() % 4;
            if (BF16) ((uint32_t *)warp_staging())[pair] = pack_bf16(low, high);
            else ((float2 *)warp_staging())[pair] = make_float2(low, high);
        }
        __syncwarp();
#pragma unroll
        for (uint32_t down = 0; down < 8; down += 32 / HEAD_LANES) {
            uint32_t row = down + lane() / HEAD_LANES, token = job.first + 8 * half + row;
            Floats floats = widen(load_vector(warp_staging(), row * PITCH + vector));
            if (has_vector && token < TOKENS) output.write(job.image * TOKENS + token, floats);
        }
    }
    if (WITH_SUMS) output.store_warp_sums<HEAD_LANES>(job.image * ((TOKENS + 15) / 16) + job.first / 16, has_vector);
}

// ---- Forward.

// The online softmax of this thread's two rows. Weights are relative to the largest score so far, and when a larger one
// comes, all that was summed is scaled down to match.
struct Softmax {
    float exponent_scale, largest[2] = {minus_infinity(), minus_infinity()}, sums[2] = {};

    // Turns scores into weights.
    template <uint32_t WIDTH> METHOD void weigh(Matrix<WIDTH> &scores, Matrix<DEPTH> &y) {
        float most[2] = {largest[0], largest[1]}, shrink[2], offsets[2];
        scores.each([&](float score, uint32_t row, uint32_t, uint32_t) { most[row] = fmaxf(most[row], score); });
#pragma unroll
        for (uint32_t row = 0; row < 2; row++) {
            most[row] = fmaxf(most[row], __shfl_xor_sync(~0U, most[row], 1));
            most[row] = fmaxf(most[row], __shfl_xor_sync(~0U, most[row], 2));
            shrink[row] = power_of_two((largest[row] - most[row]) * exponent_scale);
            largest[row] = most[row], offsets[row] = most[row] * exponent_scale, sums[row] *= shrink[row];
        }
        y.each([&](float &value, uint32_t row, uint32_t, uint32_t) { value *= shrink[row]; });
        scores.each([&](float &score, uint32_t row, uint32_t, uint32_t) {
            score = power_of_two(score * exponent_scale - offsets[row]);
            sums[row] += score;
        });
    }

    METHOD float denominator(uint32_t row) const {
        float pair = sums[row] + __shfl_xor_sync(~0U, sums[row], 1);
        return pair + __shfl_xor_sync(~0U, pair, 2);
    }
};

template <typename Feed> INLINE void attend(const AttentionArgs &args, Feed &feed, Job job) {
    Rows<DEPTH> queries = feed.template keep<QUERIES, QUERIES>(job).first;
    Softmax softmax = {args.attention.scale * LOG2_E};
    Matrix<DEPTH> y = {};
    for_each_tile<KEYS, VALUES>(feed, job, [&](auto size, Tile keys, Tile values) {
        Matrix<decltype(size)::WIDTH> scores = {};
        start_scores(scores, queries, keys);
        finish(scores);
        size.mask(scores);
        softmax.weigh(scores, y);
        start_mix(y, as_rows(scores), values);
        finish(y);
    });

    float factors[2];
#pragma unroll
    for (uint32_t row = 0; row < 2; row++) {
        float denominator = softmax.denominator(row);
        uint32_t token = job.first + own_row(row);
        factors[row] = 1 / denominator;
        if (args.log_sums && lane() % 4 == 0 && token < TOKENS)
            args.log_sums[job.statistic(token)] = softmax.largest[row] * softmax.exponent_scale + log2f(denominator);
    }
    store_head(args.epilogue, job, job.head, y, factors);
}

// ---- Backward.

// A query's log sum in x and its delta in y.
INLINE float2 query_statistics(const AttentionGradientArgs &args, Job job, uint32_t token) {
    if (token >= TOKENS) return make_float2(0, 0);
    return make_float2(args.log_sums[job.statistic(token)], args.deltas[job.statistic(token)]);
}

// The statistics of a tile of queries, fetched a tile ahead and spread over the warp through shared memory.
struct TileStatistics {
    float2 ahead[(TILE + 31) / 32];

    METHOD void fetch(const AttentionGradientArgs &args, Job job, uint32_t tile) {
#pragma unroll
        for (uint32_t i = 0; i < TILE; i += 32) ahead[i / 32] = query_statistics(args, job, tile * TILE + i + lane());
    }

    METHOD void publish() const {
        __syncwarp();
#pragma unroll
        for (uint32_t i = 0; i < TILE; i += 32)
            if (i + lane() < TILE) ((float2 *)warp_staging())[i + lane()] = ahead[i / 32];
        __syncwarp();
    }

    static METHOD float2 of(uint32_t j, uint32_t column) {
        float4 both = ((const float4 *)warp_staging())[own_column(j, 0) / 2];
        return column ? make_float2(both.z, both.w) : make_float2(both.x, both.y);
    }
};

// In these two, statistics(row, j, column) are those of a value's query.
template <uint32_t WIDTH, typename Statistics>
INLINE void scores_to_weights(Matrix<WIDTH> &p, float scale, Statistics statistics) {
    p.each([&](float &score, uint32_t row, uint32_t j, uint32_t column) {
        score = power_of_two(score * (scale * LOG2_E) - statistics(row, j, column).x);
    });
}

// Turns the gradient of the weights p into that of the scores.
template <uint32_t WIDTH, typename Statistics>
INLINE void softmax_backward(Matrix<WIDTH> &ds, const Matrix<WIDTH> &p, Statistics statistics) {
    ds.each([&](float &gradient, uint32_t row, uint32_t j, uint32_t column) {
        gradient = p.at[j][2 * row + column] * (gradient - statistics(row, j, column).y);
    });
}

// A tile's last product runs on into the next tile's first two, so the tensor cores get them in one stretch.
template <typename Feed> INLINE void query_gradients(const AttentionGradientArgs &args, Feed &feed, Job job) {
    float scale = args.attention.scale;
    float2 own[2] = {query_statistics(args, job, job.first + own_row(0)),
                     query_statistics(args, job, job.first + own_row(1))};
    auto kept = feed.template keep<QUERIES, GRADIENTS>(job);
    Matrix<DEPTH> dq = {};
    for_each_tile<KEYS, VALUES>(feed, job, [&](auto size, Tile keys, Tile values) {
        Matrix<decltype(size)::WIDTH> p, ds;
        start_scores(p, kept.first, keys);
        start_scores(ds, kept.second, values);
        finish(p), finish(ds);
        size.mask(p);
        auto of_row = [&](uint32_t row, uint32_t, uint32_t) { return own[row]; };
        scores_to_weights(p, scale, of_row);
        softmax_backward(ds, p, of_row);
        start_mix(dq, as_rows(ds), keys);
    });
    finish(dq);
    store_head(args.epilogue, job, QUERIES * HEADS + job.head, dq, {scale, scale});
}

// Queries past the last need no mask: their q and dy are zeros, and their statistics keep p finite.
template <typename Feed>
INLINE void key_and_value_gradients(const AttentionGradientArgs &args, Feed &feed, Job job, TileStatistics statistics) {
    float scale = args.attention.scale;
    auto kept = feed.template keep<KEYS, VALUES>(job);
    Matrix<DEPTH> dk = {}, dv = {};
    auto prepare = [&](uint32_t tile) { statistics.publish(), statistics.fetch(args, job, tile + 1); };
    for_each_tile<QUERIES, GRADIENTS>(feed, job, prepare, [&](auto size, Tile queries, Tile dy) {
        Matrix<decltype(size)::WIDTH> p, ds;
        start_scores(p, kept.first, queries);
        start_scores(ds, kept.second, dy);
        finish(p), finish(ds);
        auto of_column = [](uint32_t, uint32_t j, uint32_t column) { return TileStatistics::of(j, column); };
        scores_to_weights(p, scale, of_column);
        start_mix(dv, as_rows(p), dy);
        softmax_backward(ds, p, of_column);
        finish(dv); // there are no registers for it to run on too
        start_mix(dk, as_rows(ds), queries);
    });
    finish(dk);
    store_head(args.epilogue, job, KEYS * HEADS + job.head, dk, {scale, scale});
    store_head(args.epilogue, job, VALUES * HEADS + job.head, dv, {1, 1});
}

template <typename Feed> INLINE void attend(const AttentionGradientArgs &args, Feed &feed, Job job) {
    TileStatistics statistics;
    statistics.fetch(args, job, 0);
    query_gradients(args, feed, job);
    key_and_value_gradients(args, feed, job, statistics);
}
