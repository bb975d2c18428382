/* What `eval` and `predict` share: a job whose model and normalisation come with its weights. */
#pragma once

#include "cli/job.h"
#include "nn/inference.h"

typedef struct {
    const char *weights, *class_names;
    JobFlags job;
} SavedFlags;

extern const OptionGroup weights_options; /* fills a SavedFlags: weights, class-names */

/* Opens the weights and their model, and resolves it. Refuses weights whose normalisation is unknown. */
bool saved_load(Job *job, const SavedFlags *flags, Error *error);

/* Over the test split. With a `top` above 0, only keeps so many predictions of each image; else scores each class. */
bool saved_run(const Job *job, int top, Evaluation *score, Error *error);
