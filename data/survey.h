/* A look at a set's pixels before training: how deep values become bytes, and whether there is anything to learn. */
#pragma once

#include "data/dataset.h"

/* About how many values a ValueSample holds. */
enum { SAMPLED_VALUES = 1 << 17 };

/* Fits the set's conversion to the sample of its `first` split, if the request leaves that open. Otherwise it checks
 * that the conversion suits the sample. The message gives only the cause. */
bool survey_values(const ValueSample *sample, const DataRequest *request, bool first, Dataset *dataset, Error *error);

/* The same for the splits that are image files, if any of those have more than 8 bits. */
bool survey_files(const DataRequest *request, Dataset *dataset, Error *error);

/* Fails if all images of a split, once fitted to the input, are the same. */
bool survey_variety(const Split *split, Error *error);
