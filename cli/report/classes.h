/* How a classifier does on each class, for people, for scripts and on a page. `train` and `eval` share it. */
#pragma once

#include "base/json.h"
#include "data/dataset.h"
#include "nn/metrics.h"

#include <stdio.h>

/* The banner's line on how many training images each class has. */
void classes_print_counts(const Dataset *dataset, FILE *file);

/* The rest is about the set's test split. An evaluation without classes prints nothing, and has nulls in JSON. */

/* Precision, recall and F1, then the confusion matrix. Of many classes, only the worst. */
void classes_print_tables(const Dataset *dataset, const Evaluation *score, FILE *file);

/* The balanced accuracy or the mean average precision, and what a plain accuracy would hide. */
void classes_print_summary(const Dataset *dataset, const Evaluation *score, FILE *file);

/* The members `balanced_accuracy`, `classes` and `confusion`, and `mean_average_precision` if multi-label. */
void classes_write_json(const Dataset *dataset, const Evaluation *score, JsonWriter *json);

/* The tables, and the most confident mistakes as pictures. */
void classes_draw(const Dataset *dataset, const Evaluation *score, FILE *page);
