/* What the columns of a label table mean. The file column is the one whose cells name images. The others go by their
 * titles and their contents, and where those leave a doubt, the person is asked for --label-column. */
#pragma once

#include "data/formats/format.h"
#include "data/formats/table.h"

typedef struct {
    const char *path;
    Role role; /* by the file's name or folder */
    TextTable text;

    const TableRow *titles; /* NULL without a header */
    const TableRow *rows;   /* those of images */
    int32_t count;
    int file, split; /* columns; -1 for none */
    int *labels;     /* several for a class a column */
    int label_count;
    bool label_is_named; /* by the person or by its title */
} LabelTable;

/* Finds the file column, the header and the split column. False if no column names images. With `strict`, some of
 * those must exist; without, it is enough that they are named like images. */
bool columns_find_files(LabelTable *table, const ImageIndex *images, bool strict);

/* After that. Finds none, and succeeds, if there are no columns left that could be labels. */
bool columns_find_labels(LabelTable *table, const DataRequest *request, Error *error);

/* Decisions look at this many rows, spread over the table. */
int32_t columns_sample_count(const LabelTable *table);
const TableRow *columns_sample_row(const LabelTable *table, int32_t number);

/* 1 or 0 for a cell that says yes or no, and -1 for any other. */
int cell_to_flag(const char *cell);

/* These are also used for tables of pixels. A subject is a word such as "breed" or "diagnosis". */
bool title_names_subject(const char *title);
bool title_names_split(const char *title);
bool title_names_row_number(const char *title);
