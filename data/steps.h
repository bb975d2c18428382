/* Steps on the way from what a format read to a Dataset. The survey_ ones look at the pixels, and the select_ ones
 * decide which samples are used for what. */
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

/* Decodes every file of the set once, and leaves out those that fail. */
bool select_decodable(Dataset *dataset, Error *error);

/* Holds out the splits that are needed and missing, and records what the weights will have seen. */
bool select_for_training(const DataRequest *request, Dataset *dataset, Error *error);

/* Leaves only a test split: the set's own, or else all its images, without those that the request has seen. */
bool select_for_scoring(const DataRequest *request, Dataset *dataset, Error *error);
