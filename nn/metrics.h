/* How good a classifier is on a split, class by class. The definitions are scikit-learn's, with its 0 for 0 / 0. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MAX_CONFUSION_CLASSES = 1000 };

typedef struct {
    int32_t index; /* of the class */
    float probability;
} Prediction;

/* The `top` likeliest of an image's classes, the likeliest first. Of equal ones, the first wins. */
void predictions_choose(const float *probabilities, int classes, int top, Prediction *chosen);

typedef struct {
    int64_t samples, predicted, correct; /* images that have the class, that were given it, and both */
    double precision, recall, f1;
    double average_precision; /* multi-label only; NaN without samples */
} ClassMetrics;

typedef struct {
    double loss, accuracy; /* NaN if nothing was measured. A multi-label image is right if all its answers are */
    int64_t samples;

    Prediction *predictions; /* [samples][top], in the split's order; NULL if `top` is 0 */
    int top;

    /* From evaluation_add_classes(). */
    double balanced_accuracy;      /* the mean recall of the classes that have samples; NaN if multi-label */
    double mean_average_precision; /* likewise; NaN unless multi-label */
    ClassMetrics *classes;
    int class_count;
    int32_t *confusion; /* [true][predicted]; NULL if multi-label, or beyond MAX_CONFUSION_CLASSES */
} Evaluation;

Evaluation evaluation_none(void);
void evaluation_free(Evaluation *evaluation);

/* Sample i has the label labels[i % label_count]. */
typedef struct {
    const int32_t *labels;
    int32_t label_count;
    int classes;
    const uint8_t *label_sets; /* as in a Dataset. With them, `top` must be `classes` */
} Answers;

static inline int32_t answers_label(const Answers *answers, int64_t sample) {
    return answers->labels[sample % answers->label_count];
}

/* There are more classes than the answers have if a model with spare outputs has predicted one of those. */
void evaluation_add_classes(Evaluation *evaluation, const Answers *answers);

/* What --keep best goes by: the balanced accuracy, or else the mean average precision. */
double evaluation_merit(const Evaluation *evaluation);
