#include "cu/loss.h"
#include "base/heap.h"
#include "tests/cu/harness.h"
#include "tests/cu/naive.h"

typedef struct {
    int rows, classes;
    float smoothing;
    const char *words; /* the outputs; "short" or "empty"; "wide" for logits whose exponentials overflow */
} LossCase;

static const LossCase cases[] = {
    {128, 10, 0.1F, "gradient tally probabilities short"},
    {64, 1000, 0, "gradient tally"},
    {1, 1, 0, "gradient tally"},
    {7, 2, 0, "gradient tally empty"},
    {3, 100, 0, "probabilities"},
    {33, 37, 0.2F, "tally short"},
    {2001, 10, 0, "gradient tally short"},
    {21, 257, 0.1F, "gradient tally probabilities wide"},
    {5, 21841, 0.1F, "gradient tally"},
};

static int32_t *take_labels(Trial *trial, LossCase row) {
    int32_t *labels = NEW(int32_t, (size_t)row.rows);
    for (int i = 0; i < row.rows; i++)
        labels[i] = i < counted_samples(row.rows, row.words) ? (i * i * 7 + i / 3) % row.classes : INT32_MAX;
    int32_t *tensor = trial_tensor(trial, "labels", VALUE_BYTE, row.rows * (int64_t)sizeof *labels, labels);
    free(labels);
    return tensor;
}

static void *take_logits(Trial *trial, LossCase row, int pitch) {
    void *logits = trial_input(trial, "logits", (Shape){row.rows, 1, 1, pitch}, pitch);
    for (int i = 0; trial->block && i < row.rows * pitch; i++) {
        void *values = trial_contents(trial);
        naive_store(values, trial->precision, i,
                    reference_value_at(values, trial->precision, i) * (has_word(row.words, "wide") ? 256 : 4));
    }
    return logits;
}

static Tally *take_tally(Trial *trial) {
    trial_tensor(trial, "tally", VALUE_TALLY, 3, &(Tally){2.5, 3, 11});
    return trial_writable(trial, 1e-6);
}

static void lay_out(Trial *trial, int index) {
    LossCase row = cases[index];
    trial_name(trial, "%dx%d smoothing %g: %s", row.rows, row.classes, row.smoothing, row.words);
    LossArgs args = {.rows = row.rows,
                     .pitch = (int32_t)round_up(row.classes, VECTOR),
                     .classes = row.classes,
                     .precision = trial->precision,
                     .label_smoothing = row.smoothing};
    args.logits = take_logits(trial, row, args.pitch);
    args.step = trial_step(trial, row.rows, row.words);
    if (has_word(row.words, "gradient"))
        args.gradient =
            trial_output(trial, "gradient", trial_type(trial), (int64_t)row.rows * args.pitch, trial_rounding(trial));
    if (has_word(row.words, "probabilities"))
        args.probabilities = trial_output(trial, "probabilities", VALUE_FP32, (int64_t)row.rows * row.classes, 1e-5);
    if (has_word(row.words, "tally")) args.tally = take_tally(trial);
    if (args.gradient || args.tally) args.labels = take_labels(trial, row);
    loss_launch(trial_launches(trial), &args);
}

static double logit(const LossArgs *loss, int row, int class) {
    return reference_value_at(loss->logits, loss->precision, row * loss->pitch + class);
}

static void naive_row(const LossArgs *loss, int row) {
    bool counts = row < loss->step->samples && loss->labels;
    double sum = 0;
    int best = 0;
    for (int i = 0; i < loss->classes; i++) {
        sum += exp(logit(loss, row, i));
        if (logit(loss, row, i) > logit(loss, row, best)) best = i;
    }
    for (int i = 0; loss->gradient && i < loss->pitch; i++)
        naive_store(loss->gradient, loss->precision, row * loss->pitch + i, 0);
    for (int i = 0; i < loss->classes; i++) {
        double probability = exp(logit(loss, row, i)) / sum, smoothing = loss->label_smoothing;
        if (loss->probabilities) loss->probabilities[row * loss->classes + i] = (float)probability;
        if (!counts) continue;
        double target = (i == loss->labels[row]) * (1 - smoothing) + smoothing / loss->classes;
        if (loss->tally) loss->tally->loss -= target * log(probability);
        if (loss->gradient)
            naive_store(loss->gradient, loss->precision, row * loss->pitch + i,
                        (probability - target) / loss->step->global_samples);
    }
    if (counts && loss->tally) loss->tally->correct += best == loss->labels[row], loss->tally->samples++;
}

static void naive(const void *args) {
    for (int row = 0; row < ((const LossArgs *)args)->rows; row++) naive_row(args, row);
}

const Family loss_family = {"loss", COUNT_OF(cases), lay_out, naive};

FAMILY_TESTS(loss)
