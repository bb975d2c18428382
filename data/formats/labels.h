/* From labels as text, which is how folders and tables give them, to classes and the numbers that stand for them. */
#pragma once

#include "data/formats/format.h"

/* Parts the classes of one image in a multi-label set. */
#define LABEL_SEPARATOR "\x1f"

/* Owns `path` and `label`. */
typedef struct {
    char *path; /* of the image; NULL where a table holds the pixels */
    char *label;
    Role role;
    const char *table; /* with `line`, where the label was written; NULL for the name of a folder */
    int line;
    int32_t number; /* from samples_number() */
} Sample;

typedef struct {
    Sample *items;
    int32_t count;
} Samples;

/* Takes over `path`, and copies the label as UTF-8. */
Sample *samples_add(Samples *samples, char *path, const char *label, Role role);
void samples_free(Samples *samples);

typedef enum {
    LABELS_ARE_NAMES,      /* even numbers, which sort as text: 0, 1, 10, 2. So torchvision treats folders */
    LABELS_MAY_BE_INDICES, /* whole numbers are the outputs' own, gaps included */
    LABELS_MAY_BE_CODES,   /* whole numbers are names that sort by value, so 1 to 5 make five classes */
} LabelStyle;

/* Gives each sample its number, and the set its class names and label sets. The training split defines the classes. */
bool samples_number(Samples *samples, LabelStyle style, const DataRequest *request, Dataset *dataset, Error *error);

/* After that, moves the image files to their splits. */
void samples_to_splits(Samples *samples, Dataset *dataset);

/* Empty, or what spreadsheets and pandas write for a value that is not there. */
bool label_is_missing(const char *label);
