/* Tables that give images their labels, such as Kaggle's train.csv or Hugging Face's metadata.jsonl. */
#pragma once

#include "data/formats/columns.h"
#include "data/formats/labels.h"

/* By columns_find_files(). Call label_table_free() after a failure too. `asked` is for a table that the person named.
 */
bool label_table_open(const Entry *file, ImageIndex *images, bool asked, bool strict, LabelTable *table, Error *error);
void label_table_free(LabelTable *table);

/* As image_index_find(), for the image of a row. */
int32_t label_table_image(const LabelTable *table, const TableRow *row, const ImageIndex *images, Error *error);

/* From the split column, or else from the table's name. */
Role label_table_role(const LabelTable *table, const TableRow *row);

/* Samples that are being gathered from one table or several. */
typedef struct {
    const DataRequest *request;
    const ImageIndex *images;
    Samples *samples;
    int32_t *sample_of; /* for each image, its sample + 1, or 0 while it has none */
    int32_t unlabelled, missing;
} Gathering;

/* After columns_find_labels(). An image that is listed again must have the same label, or adds one if it may. */
bool label_table_gather(const LabelTable *table, Gathering *gathering, Error *error);

/* Of several tables' verdicts, the latest in this list counts. */
typedef enum {
    TABLE_IS_ELSEWHERE, /* it lists images outside the class folders, such as those for validation */
    TABLE_AGREES,       /* or is about something else: the folders are the classes */
    TABLE_DECIDES,      /* the folders are no classes */
    TABLE_CONFLICTS,    /* either may be meant, and `error` says how to choose */
} Verdict;

/* Decides between a table and class folders. `folders` holds the samples of the class folders. */
Verdict verdict_on(LabelTable *table, const Gathering *folders, Error *error);

/* Whether --labels names a file. */
bool table_is_given(const DataRequest *request);

/* ImageNet's val.txt gives each class as its place among the sorted class folders. Replaces such labels by the names.
 */
void imagenet_name_numbers(Samples *samples);

/* Its other list has only a class a line, for the images in the order of their names. Passes over any other file. */
bool imagenet_add_bare_list(const Entry *file, ImageIndex *images, Samples *samples, Dataset *dataset, Error *error);
