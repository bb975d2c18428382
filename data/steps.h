/* Steps on the way from what a format read to a Dataset. The survey_ ones look at the pixels, the select_ ones decide
 * which samples are used for what, and the classes_ ones match labels to names. */
#pragma once

#include "data/formats/format.h"

/* About how many values a ValueSample holds. */
enum { SAMPLED_VALUES = 1 << 17 };

/* Fits the set's conversion to the sample of its `first` split, if the request leaves that open. Otherwise it checks
 * that the conversion suits the sample. The message gives only the cause. */
bool survey_values(const ValueSample *sample, const DataRequest *request, bool first, Dataset *dataset, Error *error);

/* The same for the splits that are image files, if any of those have more than 8 bits. */
bool survey_files(const DataRequest *request, Dataset *dataset, Error *error);

/* Fails if all images of a split, once fitted to the input, are the same. A handful only serves to try a model, and may
 * be. */
bool survey_variety(const Split *split, Error *error);

/* Decodes every file of the set once, and leaves out those that fail. */
bool select_decodable(Dataset *dataset, Error *error);

/* Holds out the splits that are needed and missing, and records what the weights will have seen. */
bool select_for_training(const DataRequest *request, Dataset *dataset, Error *error);

/* Leaves only a test split: the set's own, or else all its images, without those that the request has seen. */
bool select_for_scoring(const DataRequest *request, Dataset *dataset, Error *error);

/* Names the classes by number if the format has not named them, and relabels the set for a trained model's list. */
bool classes_settle(const DataRequest *request, Dataset *dataset, Error *error);
void classes_free(Dataset *dataset);

/* For each of `names`, its place among `known`, or -1, or NAMED_TWICE. For free(). */
enum { NAMED_TWICE = -2 };
int32_t *classes_places(char *const *names, int count, char *const *known, int known_count);

/* A mistyped label, or a spreadsheet's row of totals, makes a class of its own. This tells of such classes. */
void classes_note_rare(Dataset *dataset);
