/* Softmax cross-entropy over rows of logits. */
#pragma once

#include "cu/types.h"

/* Running totals, which the host reads now and then. */
typedef struct {
    double loss;
    int64_t correct, samples;
} Tally;

/* Rows from step->samples on are filler: their labels are not read and their gradient is zero. */
typedef struct {
    const void *logits; /* [rows][pitch], of which the first `classes` count */
    const int32_t *labels;
    int32_t rows, pitch, classes;
    Precision precision;
    float label_smoothing;
    const StepState *step;

    /* Each may be NULL. */
    void *gradient;       /* like logits: of the mean loss over step->global_samples */
    float *probabilities; /* [rows][classes] */
    Tally *tally;         /* added to */
} LossArgs;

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
