/* Class names, and the labels that stand for them. */
#pragma once

#include "data/formats/format.h"

/* Names the classes by number if the format has not named them, and relabels the set for a trained model's list. */
bool classes_settle(const DataRequest *request, Dataset *dataset, Error *error);
void classes_free(Dataset *dataset);

/* For each of `names`, its place among `known`, or -1, or NAMED_TWICE. For free(). */
enum { NAMED_TWICE = -2 };
int32_t *classes_places(char *const *names, int count, char *const *known, int known_count);

/* A mistyped label, or a spreadsheet's row of totals, makes a class of its own. This tells of such classes. */
void classes_note_rare(Dataset *dataset);
