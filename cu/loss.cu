// A team of TEAM threads, part of one warp, takes each row of logits. It passes over the row three times, the last two
// from the cache: for the largest logit, for the sums, and to write. loss.c has the formulas.
#include "cu/loss.h"
#include "cu/vector.cuh"

template <int LANES, typename Number> INLINE Number add_across(Number mine) {
#pragma unroll
    for (int distance = LANES / 2; distance > 0; distance /= 2) mine += __shfl_xor_sync(~0U, mine, distance);
    return mine;
}

// For one whole warp.
INLINE void add_to_tally(const ScoreArgs &args) {
    int samples = min(args.loss.step->samples, args.loss.rows), correct = 0;
    double loss = 0;
#pragma unroll 4
    for (int row = threadIdx.x; row < samples; row += 32) {
        loss += args.scores[row].loss;
        correct += args.scores[row].correct;
    }
    loss = add_across<32>(loss), correct = add_across<32>(correct);
    if (threadIdx.x > 0) return;
    Tally before = *args.loss.tally;
    *args.loss.tally = {before.loss + loss, before.correct + correct, before.samples + samples};
}

#ifdef ENTRY_tally
extern "C" __global__ void tally(const ScoreArgs args) {
    grid_dependency_wait();
    add_to_tally(args);
}
#endif

#ifdef ENTRY_loss

constexpr int ROW_VECTORS = PITCH / VECTOR;

// Calls visit(class, logit) for this thread's share of the row.
template <typename Visit> INLINE void visit_logits(const LossArgs &args, int row, Visit visit) {
#pragma unroll 4
    for (int vector = threadIdx.x % TEAM; vector < ROW_VECTORS; vector += TEAM) {
        Floats logits = widen(load_vector(args.logits, row * ROW_VECTORS + vector));
#pragma unroll
        for (int i = 0; i < VECTOR; i++)
            if (vector * VECTOR + i < CLASSES) visit(vector * VECTOR + i, logits[i]);
    }
}

struct Largest {
    float logit;
    int index;

    METHOD void consider(float other, int other_index) {
        if (other > logit || (other == logit && other_index < index)) logit = other, index = other_index;
    }
};

INLINE Largest first_largest(const LossArgs &args, int row) {
    Largest largest = {-__uint_as_float(0x7f800000), CLASSES}; // minus infinity
    visit_logits(args, row, [&](int index, float logit) { largest.consider(logit, index); });
#pragma unroll
    for (int distance = TEAM / 2; distance > 0; distance /= 2) {
        float logit = __shfl_xor_sync(~0U, largest.logit, distance);
        largest.consider(logit, __shfl_xor_sync(~0U, largest.index, distance));
    }
    return largest;
}

INLINE float target(const LossArgs &args, int label, int index) {
    return args.label_smoothing * (1.0F / CLASSES) + (index == label ? 1 - args.label_smoothing : 0);
}

// `label` is negative for filler.
INLINE void write_row(const LossArgs &args, int row, int label, float largest, float sum) {
    float inverse_sum = 1 / sum, share = 1.0F / args.step->global_samples;
    for (int vector = threadIdx.x % TEAM; vector < ROW_VECTORS; vector += TEAM) {
        Floats logits = widen(load_vector(args.logits, row * ROW_VECTORS + vector)), gradient;
#pragma unroll
        for (int i = 0; i < VECTOR; i++) {
            int index = vector * VECTOR + i;
            float probability = expf(logits[i] - largest) * inverse_sum;
            if (WITH_PROBABILITIES && index < CLASSES) args.probabilities[(int64_t)row * CLASSES + index] = probability;
            gradient[i] = label >= 0 && index < CLASSES ? (probability - target(args, label, index)) * share : 0;
        }
        if (WITH_GRADIENT) store_vector(args.gradient, row * ROW_VECTORS + vector, narrow(gradient));
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) loss(const ScoreArgs scoring) {
    grid_dependency_wait();
    const LossArgs &args = scoring.loss;
    int team = (blockIdx.x * THREADS + threadIdx.x) / TEAM;
    int row = min(team, args.rows - 1); // teams past the end still take part in their warp's shuffles
    int label = (WITH_GRADIENT || WITH_SCORES) && row < args.step->samples ? args.labels[row] : -1;

    Largest largest = first_largest(args, row);
    float sum = 0, shortfall = 0;
    visit_logits(args, row, [&](int index, float logit) {
        sum += expf(logit - largest.logit);
        shortfall += target(args, label, index) * (largest.logit - logit);
    });
    sum = add_across<TEAM>(sum), shortfall = add_across<TEAM>(shortfall);

    if (WITH_SCORES && team == row && threadIdx.x % TEAM == 0)
        scoring.scores[row] = {logf(sum) + shortfall, largest.index == label};
    if ((WITH_GRADIENT || WITH_PROBABILITIES) && team == row) write_row(args, row, label, largest.logit, sum);

    if (WITH_SCORES && ONE_BLOCK) {
        __syncthreads();
        if (threadIdx.x < 32) add_to_tally(scoring);
    }
}

#endif
