/* What `eval` and `predict` share: a job whose model and normalisation come with its weights. */
#pragma once

#include "cli/job.h"
#include "nn/inference.h"

typedef struct {
    const char *weights;
    JobFlags job;
} SavedFlags;

extern const OptionGroup weights_options; /* fills a SavedFlags: weights */

/* Opens the weights and their model, and resolves it. `path` is NULL if the flag was forgotten. */
bool saved_load(Job *job, const char *path, Error *error);

/* Over the test split. `probabilities` is NULL or has room for all outputs of all its images. */
bool saved_run(const Job *job, float *probabilities, Evaluation *score, Error *error);
