/* The target of a row gives 1 - smoothing to its label and spreads the rest over all classes. Its loss is
 * log(sum of exp(logit)) - sum of target * logit, whose gradient is softmax - target. */
#include "cu/loss/cpu.h"

#include "cu/cpu.h"
#include "cu/loss/args.h"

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
    twin_store(loss->gradient, loss->precision, row * loss->pitch, loss->pitch, values);
}

void loss_twin(const void *args) {
    const LossArgs *loss = args;
    float *logits = twin_alloc(loss->pitch, sizeof(float)), *probabilities = twin_alloc(loss->pitch, sizeof(float));
    for (int64_t row = 0; row < loss->rows; row++) {
        twin_load(logits, loss->logits, loss->precision, row * loss->pitch, loss->classes);
        double log_sum = softmax(logits, loss->classes, probabilities);
        if (loss->probabilities)
            twin_store(loss->probabilities, PRECISION_FP32, row * loss->classes, loss->classes, probabilities);
        if (loss->tally && row < loss->step->samples) add_to_tally(loss, logits, loss->labels[row], log_sum);
        if (loss->gradient) store_gradient(loss, row, probabilities);
    }
    free(probabilities), free(logits);
}
