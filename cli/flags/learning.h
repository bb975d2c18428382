/* The flags of `train` that concern a classifier's quality and not its speed. They fill a LearningFlags. */
#pragma once

#include "cli/job.h"

typedef enum { KEEP_LAST, KEEP_BEST } Keep;

typedef struct {
    Keep keep;
    int32_t patience;
    bool drop_last, no_drop_last;
    const char *class_weights;
} LearningFlags;

extern const OptionGroup learning_options;

/* Before the data set is opened: whether the flags choose an epoch, and so need a validation split. */
bool learning_needs_validation(const LearningFlags *flags);

/* After that: completes the job's recipe. The caller frees its `class_weights`. */
bool learning_complete(const LearningFlags *flags, Job *job, Error *error);
