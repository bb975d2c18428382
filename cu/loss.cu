// A team of TEAM threads, part of one warp, takes each row of logits. It passes over the row three times, the last two
// from the cache: for the largest logit, for the sums, and to write. loss.h has the formulas.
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

// Calls differentiate(class, logit, probability), which sets the probability and returns the gradient of the row's sum.
template <typename Differentiate>
INLINE void write_row(const LossArgs &args, int row, Truth truth, Differentiate differentiate) {
    float share = 1.0F / (loss_divisor(&args) * args.step->global_samples);
    for (int vector = threadIdx.x % TEAM; vector < ROW_VECTORS; vector += TEAM) {
        Floats logits = widen(load_vector(args.logits, row * ROW_VECTORS + vector)), gradient;
#pragma unroll
        for (int i = 0; i < VECTOR; i++) {
            int index = vector * VECTOR + i;
            gradient[i] = 0;
            if (index >= CLASSES) continue;
            float probability, slope = differentiate(index, logits[i], probability);
            if (WITH_PROBABILITIES) args.probabilities[(int64_t)row * CLASSES + index] = probability;
            if (truth.label >= 0) gradient[i] = slope * share;
        }
        if (WITH_GRADIENT) store_vector(args.gradient, row * ROW_VECTORS + vector, narrow(gradient));
    }
}

INLINE Score cross_entropy(const LossArgs &args, int row, Truth truth, bool writes) {
    auto weighted_target = [&](int index) { return loss_weight(&args, index) * loss_target(&args, truth, index); };
    Largest largest = first_largest(args, row);
    float sum = 0, shortfall = 0, weighted_sum = 0;
    visit_logits(args, row, [&](int index, float logit) {
        sum += expf(logit - largest.logit);
        shortfall += weighted_target(index) * (largest.logit - logit);
        weighted_sum += weighted_target(index);
    });
    sum = add_across<TEAM>(sum), shortfall = add_across<TEAM>(shortfall);
    weighted_sum = WEIGHTED ? add_across<TEAM>(weighted_sum) : 1;

    float inverse_sum = 1 / sum;
    if (writes)
        write_row(args, row, truth, [&](int index, float logit, float &probability) {
            probability = expf(logit - largest.logit) * inverse_sum;
            return probability * weighted_sum - weighted_target(index);
        });
    return {logf(sum) * weighted_sum + shortfall, largest.index == truth_main_label(truth)};
}

INLINE float softplus(float x) { return fmaxf(x, 0) + logf(1 + expf(-fabsf(x))); }

INLINE Score binary_cross_entropy(const LossArgs &args, int row, Truth truth, bool writes) {
    float sum = 0;
    int mistakes = 0;
    visit_logits(args, row, [&](int index, float logit) {
        float target = loss_target(&args, truth, index);
        sum += loss_weight(&args, index) * target * softplus(-logit) + (1 - target) * softplus(logit);
        mistakes += (logit > 0) != loss_label_has(&args, truth_main_label(truth), index);
    });
    sum = add_across<TEAM>(sum), mistakes = add_across<TEAM>(mistakes);

    if (writes)
        write_row(args, row, truth, [&](int index, float logit, float &probability) {
            float target = loss_target(&args, truth, index), yes = loss_weight(&args, index) * target;
            probability = 1 / (1 + expf(-logit));
            return probability * (yes + (1 - target)) - yes;
        });
    return {sum, mistakes == 0};
}

// What the compiler knows to be absent, it removes from the formulas.
INLINE LossArgs specialised(LossArgs args) {
    args.classes = CLASSES;
    if (!MIXED) args.mixed = nullptr;
    if (!WEIGHTED) args.class_weights = nullptr;
    if (!MULTI_LABEL) args.label_sets = nullptr;
    return args;
}

extern "C" __global__ void __launch_bounds__(THREADS) loss(const ScoreArgs scoring) {
    grid_dependency_wait();
    const LossArgs args = specialised(scoring.loss);
    int team = (blockIdx.x * THREADS + threadIdx.x) / TEAM;
    int row = min(team, args.rows - 1); // teams past the end still take part in their warp's shuffles
    Truth truth = loss_truth(&args, row);

    bool writes = (WITH_GRADIENT || WITH_PROBABILITIES) && team == row;
    Score score =
        MULTI_LABEL ? binary_cross_entropy(args, row, truth, writes) : cross_entropy(args, row, truth, writes);
    if (WITH_SCORES && team == row && threadIdx.x % TEAM == 0)
        scoring.scores[row] = {score.loss / loss_divisor(&args), score.correct};

    if (WITH_SCORES && ONE_BLOCK) {
        __syncthreads();
        if (threadIdx.x < 32) add_to_tally(scoring);
    }
}

#endif
