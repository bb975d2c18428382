/* The loss over rows of logits, with PyTorch's formulas.
 *
 * One class an image (cross_entropy). With p = softmax(logits), targets t and class weights w, the loss of a row is
 * -sum of w t log p, and its gradient is p * (sum of w t) - w t. Without weights that is p - t.
 *
 * Any number of classes an image (binary_cross_entropy_with_logits). Each class is a question of its own, with
 * p = sigmoid(logit) and the loss -w t log p - (1 - t) log(1 - p). A row's loss is the mean over its classes. */
#pragma once

#include "cu/types.h"

/* Running totals, which the host reads now and then. */
typedef struct {
    double loss;
    int64_t correct, samples;
} Tally;

/* Under mixup and cutmix, the label of the image that was mixed in, and its share of the target. */
typedef struct {
    int32_t label;
    float share;
} MixedLabel;

/* Rows from step->samples on are filler: their labels are not read and their gradient is zero. */
typedef struct {
    const void *logits; /* [rows][pitch], of which the first `classes` count */
    const int32_t *labels;
    int32_t rows, pitch, classes;
    Precision precision;
    float label_smoothing;
    const StepState *step;

    /* Each may be NULL. */
    const MixedLabel *mixed;    /* [rows] */
    const float *class_weights; /* [classes] */
    const uint8_t *label_sets;  /* multi-label: a label is then a row of this table of 0 and 1, [][classes] */
    void *gradient;             /* like logits: of the mean loss over step->global_samples */
    float *probabilities;       /* [rows][classes] */
    Tally *tally;               /* added to */
} LossArgs;

/* What a row should be classified as. `label` is negative for filler. */
typedef struct {
    int32_t label;
    MixedLabel mixed;
} Truth;

SHARED_INLINE Truth loss_truth(const LossArgs *loss, int64_t row) {
    Truth truth = {-1, {-1, 0}};
    if (!(loss->gradient || loss->tally) || row >= loss->step->samples) return truth;
    truth.label = truth.mixed.label = loss->labels[row];
    if (loss->mixed) truth.mixed = loss->mixed[row];
    return truth;
}

/* The label that a prediction is held against: that of the larger part of a mixed image. */
SHARED_INLINE int32_t truth_main_label(Truth truth) {
    return truth.mixed.share > 0.5F ? truth.mixed.label : truth.label;
}

SHARED_INLINE bool loss_label_has(const LossArgs *loss, int32_t label, int32_t index) {
    return loss->label_sets ? label >= 0 && loss->label_sets[(int64_t)label * loss->classes + index] : label == index;
}

/* Smoothing spreads its share evenly over the possible answers: all classes, or yes and no. */
SHARED_INLINE float loss_target(const LossArgs *loss, Truth truth, int32_t index) {
    float target = loss_label_has(loss, truth.label, index) ? 1 - truth.mixed.share : 0;
    if (loss->mixed && loss_label_has(loss, truth.mixed.label, index)) target += truth.mixed.share;
    float answers = loss->label_sets ? 2 : (float)loss->classes;
    return loss->label_smoothing / answers + target * (1 - loss->label_smoothing);
}

SHARED_INLINE float loss_weight(const LossArgs *loss, int32_t index) {
    return loss->class_weights ? loss->class_weights[index] : 1;
}

/* What a row's sum over its classes is divided by. PyTorch divides a batch's loss by the sum of its labels' weights,
 * but by its size where the targets are mixed. */
SHARED_INLINE float loss_divisor(const LossArgs *loss) {
    if (loss->label_sets) return (float)loss->classes;
    return loss->class_weights && !loss->mixed && loss->step->mean_class_weight > 0 ? loss->step->mean_class_weight : 1;
}

/* On a GPU the rows are scored side by side, and only then added to the tally, in a fixed order. */
typedef struct {
    float loss;
    int32_t correct;
} Score;

typedef struct {
    LossArgs loss;
    Score *scores; /* [rows] */
} ScoreArgs;

#ifndef __CUDACC_RTC__
#include "cu/launch.h"

void loss_launch(LaunchList *list, const LossArgs *args);

/* The CPU references, which take the same arguments. */
void loss_reference(const void *args);
#endif
