#include "cu/loss.h"
#include "base/heap.h"
#include "tests/cu/harness.h"
#include "tests/cu/naive.h"

typedef struct {
    int rows, classes;
    float smoothing;
    const char *words; /* the outputs; "short" or "empty"; "wide" for logits whose exponentials overflow;
                        * "weights", "mixed" and "sets" for those inputs */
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
    {40, 11, 0.1F, "gradient tally weights short"},
    {19, 70, 0.1F, "gradient tally weights mixed short"},
    {40, 2, 0, "gradient tally probabilities sets short"},
    {9, 37, 0.2F, "gradient tally sets weights mixed"},
};

static int32_t *take_labels(Trial *trial, LossCase row) {
    int32_t *labels = NEW(int32_t, (size_t)row.rows);
    for (int i = 0; i < row.rows; i++)
        labels[i] = i < counted_samples(row.rows, row.words) ? (i * i * 7 + i / 3) % row.classes : INT32_MAX;
    int32_t *tensor = trial_tensor(trial, "labels", VALUE_BYTE, row.rows * (int64_t)sizeof *labels, labels);
    free(labels);
    return tensor;
}

static MixedLabel *take_mixed(Trial *trial, LossCase row) {
    MixedLabel *mixed = NEW(MixedLabel, (size_t)row.rows);
    for (int i = 0; i < row.rows; i++) mixed[i] = (MixedLabel){i * 5 % row.classes, (float)(i % 8) / 8};
    MixedLabel *tensor = trial_tensor(trial, "mixed", VALUE_BYTE, row.rows * (int64_t)sizeof *mixed, mixed);
    free(mixed);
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
    if (trial->block) ((StepState *)trial_contents(trial))->mean_class_weight = 1.75F;
    if (has_word(row.words, "weights")) args.class_weights = trial_floats(trial, "weights", row.classes, 0, 4);
    if (has_word(row.words, "mixed")) args.mixed = take_mixed(trial, row);
    if (has_word(row.words, "sets")) args.label_sets = trial_bytes(trial, "sets", row.classes * row.classes, 2);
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

static bool is_of(const LossArgs *loss, int label, int class) {
    return loss->label_sets ? loss->label_sets[label * loss->classes + class] : label == class;
}

static double naive_target(const LossArgs *loss, int row, int class) {
    double target = is_of(loss, loss->labels[row], class), smoothing = loss->label_smoothing;
    if (loss->mixed) target += loss->mixed[row].share * (is_of(loss, loss->mixed[row].label, class) - target);
    return target * (1 - smoothing) + smoothing / (loss->label_sets ? 2 : loss->classes);
}

static double weight(const LossArgs *loss, int class) { return loss->class_weights ? loss->class_weights[class] : 1; }

static bool is_correct(const LossArgs *loss, int row) {
    int label = loss->mixed && loss->mixed[row].share > 0.5 ? loss->mixed[row].label : loss->labels[row], best = 0;
    bool all_right = true;
    for (int i = 0; i < loss->classes; i++) {
        if (logit(loss, row, i) > logit(loss, row, best)) best = i;
        all_right &= (logit(loss, row, i) > 0) == is_of(loss, label, i);
    }
    return loss->label_sets ? all_right : best == label;
}

static void naive_row(const LossArgs *loss, int row) {
    bool counts = row < loss->step->samples && loss->labels, binary = loss->label_sets;
    double sum = 0, weighted_sum = 0, divisor = loss->class_weights && !loss->mixed ? loss->step->mean_class_weight : 1;
    if (binary) divisor = loss->classes;
    for (int i = 0; i < loss->classes; i++) {
        sum += exp(logit(loss, row, i));
        if (counts) weighted_sum += weight(loss, i) * naive_target(loss, row, i);
    }
    for (int i = 0; loss->gradient && i < loss->pitch; i++)
        naive_store(loss->gradient, loss->precision, row * loss->pitch + i, 0);
    for (int i = 0; i < loss->classes; i++) {
        double p = exp(logit(loss, row, i)) / (binary ? 1 + exp(logit(loss, row, i)) : sum);
        if (loss->probabilities) loss->probabilities[row * loss->classes + i] = (float)p;
        if (!counts) continue;
        double target = naive_target(loss, row, i), yes = weight(loss, i) * target;
        double gradient = binary ? (1 - target) * p - yes * (1 - p) : p * weighted_sum - yes;
        if (loss->tally) loss->tally->loss -= (yes * log(p) + (binary ? (1 - target) * log(1 - p) : 0)) / divisor;
        if (loss->gradient)
            naive_store(loss->gradient, loss->precision, row * loss->pitch + i,
                        gradient / divisor / loss->step->global_samples);
    }
    if (counts && loss->tally) loss->tally->correct += is_correct(loss, row), loss->tally->samples++;
}

static void naive(const void *args) {
    for (int row = 0; row < ((const LossArgs *)args)->rows; row++) naive_row(args, row);
}

const Family loss_family = {"loss", COUNT_OF(cases), lay_out, naive};

FAMILY_TESTS(loss)
