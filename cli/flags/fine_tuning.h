/* The recipe for published weights on a person's own images. It stands where a model's `defaults` would: every flag
 * that is given replaces its part. */
#pragma once

#include "cli/job.h"

/* Before the data set is opened. Sets job->fine_tunes, and if so, what does not depend on the set's size. */
void fine_tuning_begin(Job *job);

/* After that, the rest. Does nothing unless job->fine_tunes. */
void fine_tuning_complete(Job *job);
