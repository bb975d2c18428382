/* The target of a row gives 1 - smoothing to its label and spreads the rest over all classes. Its loss is
 * log(sum of exp(logit)) - sum of target * logit, whose gradient is softmax - target. */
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

static float target(const LossArgs *loss, int label, int class) {
    return loss->label_smoothing / (float)loss->classes + (class == label ? 1 - loss->label_smoothing : 0);
}

static void add_to_tally(const LossArgs *loss, const float *logits, int label, double log_sum) {
    for (int i = 0; i < loss->classes; i++) loss->tally->loss += target(loss, label, i) * (log_sum - logits[i]);
    loss->tally->correct += first_largest(logits, loss->classes) == label;
    loss->tally->samples++;
}

/* Turns the row's probabilities into its gradient. */
static void store_gradient(const LossArgs *loss, int64_t row, float *values) {
    int counted = row < loss->step->samples ? loss->classes : 0;
    for (int i = 0; i < counted; i++)
        values[i] = (values[i] - target(loss, loss->labels[row], i)) / (float)loss->step->global_samples;
    for (int i = counted; i < loss->pitch; i++) values[i] = 0;
    reference_store(loss->gradient, loss->precision, row * loss->pitch, loss->pitch, values);
}

void loss_reference(const void *args) {
    const LossArgs *loss = args;
    float *logits = reference_alloc(loss->pitch, sizeof(float)),
          *probabilities = reference_alloc(loss->pitch, sizeof(float));
    for (int64_t row = 0; row < loss->rows; row++) {
        reference_load(logits, loss->logits, loss->precision, row * loss->pitch, loss->classes);
        double log_sum = softmax(logits, loss->classes, probabilities);
        if (loss->probabilities)
            reference_store(loss->probabilities, PRECISION_FP32, row * loss->classes, loss->classes, probabilities);
        if (loss->tally && row < loss->step->samples) add_to_tally(loss, logits, loss->labels[row], log_sum);
        if (loss->gradient) store_gradient(loss, row, probabilities);
    }
    free(probabilities), free(logits);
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
    if (args->tally && !one_block) launch_kernel(list, source, "tally", &scoring, sizeof scoring)->threads = WARP;
}

void loss_launch(LaunchList *list, const LossArgs *args) {
    if (list->target.tier == TIER_CPU) plan_reference(list, args);
    else plan_kernels(list, args);
}
