/* What a run has measured so far. A checkpoint holds it, so that curves and logs are unbroken after --resume. */
#pragma once

#include "base/error.h"
#include "cu/loss.h"

/* All are doubles, for the sake of EPOCH_FIELDS. NaN: not measured. */
typedef struct {
    double epoch, step;          /* the epoch counts from 1. The last one may be cut short by `steps` */
    double loss, train_accuracy; /* means over the epoch's steps */
    double validation_loss, validation_accuracy, validation_balanced_accuracy, validation_mean_average_precision;
    double test_accuracy;
    double images_per_second; /* without evaluation and checkpoints */
    double seconds;           /* with evaluation */
} EpochReport;

/* The names that JSON, CSV, TensorBoard and checkpoints all use, in the order of the struct, and then NULL. */
extern const char *const EPOCH_FIELDS[];
double epoch_field(const EpochReport *report, int field);

/* The mean training loss over the steps since the point before. */
typedef struct {
    double step, loss, learning_rate, reports;
} LossPoint;

/* The epoch that has not been reported yet. */
typedef struct {
    Tally tally;
    double training_seconds;
} OpenEpoch;

typedef struct {
    EpochReport *epochs;
    int epoch_count;
    LossPoint *losses; /* the last may still change */
    int loss_count;
    OpenEpoch open;

    int32_t best_epoch; /* by the validation split; 0 while there is none */
    double best_merit, best_loss;
} History;

/* The curve has about the same number of points however long the run of `steps` is. */
void history_add_loss(History *history, int64_t step, int64_t steps, double loss, double learning_rate);

/* Whether this epoch is the best so far. Of equal merits, the lower loss wins. */
bool history_consider(History *history, int32_t epoch, double merit, double loss);

/* As JSON, for free(). */
char *history_to_text(const History *history);

/* A field that the text lacks was not measured. The message gives only the cause. Free it after a failure too. */
bool history_parse(const char *text, History *history, Error *error);
void history_free(History *history);
