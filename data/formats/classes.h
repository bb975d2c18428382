/* Class names, and the labels that stand for them. */
#pragma once

#include "data/formats/format.h"

/* The label of a test sample's class, among the sorted classes of the training split. The message has no place. */
bool classes_find(const Dataset *dataset, const char *name, int32_t *label, Error *error);

/* Names the classes by number if the format has not named them, and relabels the set for a trained model's list. */
bool classes_settle(const DataRequest *request, Dataset *dataset, Error *error);
void classes_free(Dataset *dataset);

/* A mistyped label, or a spreadsheet's row of totals, makes a class of its own. This tells of such classes. */
void classes_note_rare(Dataset *dataset);

/* For qsort() and bsearch() on an array of strings. */
int compare_names(const void *a, const void *b);
