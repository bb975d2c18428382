/* A table and class folders can both claim to label the same images. This decides between them, from how each of the
 * two groups a sample of the table's rows. */
#pragma once

#include "data/formats/label_table.h"

/* Of several tables' verdicts, the latest in this list counts. */
typedef enum {
    TABLE_IS_ELSEWHERE, /* it lists images outside the class folders, such as those for validation */
    TABLE_AGREES,       /* or is about something else: the folders are the classes */
    TABLE_DECIDES,      /* the folders are no classes */
    TABLE_CONFLICTS,    /* either may be meant, and `error` says how to choose */
} Verdict;

/* `folders` holds the samples of the class folders. */
Verdict verdict_on(LabelTable *table, const Gathering *folders, Error *error);

/* Whether --labels names a file. */
bool table_is_given(const DataRequest *request);
