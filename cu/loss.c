#include "cu/loss.h"

#include "cu/reference.h"

#include <math.h>

static int first_largest(const float *logits, int classes) {
    int best = 0;
    for (int i = 1; i < classes; i++)
        if (logits[i] > logits[best]) best = i;
    return best;
}

/* Returns log(sum of exp(logit)). Taking the largest logit out first keeps the exponentials finite. */
static double softmax(const float *logits, int classes, float *probabilities) {
    float largest = logits[first_largest(logits, classes)];
    double sum = 0;
    for (int i = 0; i < classes; i++) sum += probabilities[i] = expf(logits[i] - largest);
    for (int i = 0; i < classes; i++) probabilities[i] /= (float)sum;
    return largest + log(sum);
}

/* Both of the following fill in a row's probabilities and the gradient of its sum over the classes. */
typedef struct {
    float *logits, *probabilities, *gradient;
    double loss;
    bool correct;
} Row;

static void cross_entropy(const LossArgs *loss, Truth truth, Row *row) {
    double log_sum = softmax(row->logits, loss->classes, row->probabilities), weighted_sum = 0;
    for (int i = 0; i < loss->classes; i++) {
        row->gradient[i] = loss_weight(loss, i) * loss_target(loss, truth, i);
        weighted_sum += row->gradient[i];
        row->loss += row->gradient[i] * (log_sum - row->logits[i]);
    }
    float scale = loss->class_weights ? (float)weighted_sum : 1;
    for (int i = 0; i < loss->classes; i++) row->gradient[i] = row->probabilities[i] * scale - row->gradient[i];
    row->correct = first_largest(row->logits, loss->classes) == truth_main_label(truth);
}

/* log(1 + exp(x)), which is -log(sigmoid(-x)), without overflow. */
static double softplus(double x) { return fmax(x, 0) + log1p(exp(-fabs(x))); }

/* A row is correct if all its answers are. */
static void binary_cross_entropy(const LossArgs *loss, Truth truth, Row *row) {
    row->correct = true;
    for (int i = 0; i < loss->classes; i++) {
        float logit = row->logits[i], target = loss_target(loss, truth, i), yes = loss_weight(loss, i) * target;
        row->probabilities[i] = 1 / (1 + expf(-logit));
        row->gradient[i] = row->probabilities[i] * (yes + (1 - target)) - yes;
        row->loss += yes * softplus(-logit) + (1 - target) * softplus(logit);
        row->correct &= (logit > 0) == loss_label_has(loss, truth_main_label(truth), i);
    }
}

static void store_gradient(const LossArgs *loss, int64_t row, bool filler, float *gradient) {
    float divisor = loss_divisor(loss) * (float)loss->step->global_samples;
    for (int i = 0; i < loss->classes; i++) gradient[i] = filler ? 0 : gradient[i] / divisor;
    for (int i = loss->classes; i < loss->pitch; i++) gradient[i] = 0;
    reference_store(loss->gradient, loss->precision, row * loss->pitch, loss->pitch, gradient);
}

void loss_reference(const void *args) {
    const LossArgs *loss = args;
    int64_t pitch = loss->pitch;
    float *values = reference_alloc(3 * pitch, sizeof(float));
    for (int64_t index = 0; index < loss->rows; index++) {
        Row row = {.logits = values, .probabilities = values + pitch, .gradient = values + 2 * pitch};
        Truth truth = loss_truth(loss, index);
        reference_load(row.logits, loss->logits, loss->precision, index * pitch, loss->classes);
        if (loss->label_sets) binary_cross_entropy(loss, truth, &row);
        else cross_entropy(loss, truth, &row);

        if (loss->probabilities)
            reference_store(loss->probabilities, PRECISION_FP32, index * loss->classes, loss->classes,
                            row.probabilities);
        if (loss->gradient) store_gradient(loss, index, truth.label < 0, row.gradient);
        if (!loss->tally || truth.label < 0) continue;
        loss->tally->loss += row.loss / loss_divisor(loss);
        loss->tally->correct += row.correct;
        loss->tally->samples++;
    }
    free(values);
}

/* A batch that fits one block adds to the tally itself and saves a launch. A larger one spreads over many SMs. */
enum { WARP = 32, ONE_BLOCK_THREADS = 512, SPREAD_THREADS = 64 };

static const char source[] = "cu/loss.cu";

static void plan_reference(LaunchList *list, const LossArgs *args) {
    double logit_bytes = (double)args->rows * args->pitch * precision_bytes(args->precision);
    double probability_bytes = (double)args->rows * args->classes * sizeof(float);
    launch_reference(list, "loss", loss_reference, args, sizeof *args)->bytes =
        logit_bytes * (args->gradient ? 2 : 1) + (args->probabilities ? probability_bytes : 0);
}

static void plan_kernels(LaunchList *list, const LossArgs *args) {
    int team = 1;
    while (team < WARP && team * VECTOR < args->pitch) team *= 2;
    int64_t all_threads = round_up((int64_t)args->rows * team, WARP);
    bool one_block = all_threads <= ONE_BLOCK_THREADS;
    int threads = one_block ? (int)all_threads : SPREAD_THREADS;
    ScoreArgs scoring = {*args, args->tally ? launch_scratch(list, (size_t)args->rows * sizeof(Score)) : NULL};

    Launch *launch = launch_kernel(list, source, "loss", &scoring, sizeof scoring);
    launch->grid[0] = (uint32_t)divide_up(all_threads, threads);
    launch->threads = (uint32_t)threads;
    DEFINES(launch, {"BF16", args->precision == PRECISION_BF16}, {"PITCH", args->pitch}, {"CLASSES", args->classes},
            {"THREADS", threads}, {"TEAM", team}, {"ONE_BLOCK", one_block}, {"WITH_GRADIENT", !!args->gradient},
            {"WITH_PROBABILITIES", !!args->probabilities}, {"WITH_SCORES", !!args->tally});
    DEFINES(launch, {"MIXED", !!args->mixed}, {"WEIGHTED", !!args->class_weights}, {"MULTI_LABEL", !!args->label_sets});
    if (args->tally && !one_block) launch_kernel(list, source, "tally", &scoring, sizeof scoring)->threads = WARP;
}

void loss_launch(LaunchList *list, const LossArgs *args) {
    if (list->target.tier == TIER_CPU) plan_reference(list, args);
    else plan_kernels(list, args);
}
