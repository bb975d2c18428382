/* One CSV file of pixels as numbers: titles, the header, and columns of row numbers or remarks are set aside. The
 * pixels of an image have a column each, or all lie in one cell. */
#pragma once

#include "data/formats/delimited.h"
#include "data/listing.h"

typedef struct {
    const char *path;
    Delimited table;
    int32_t rows, columns;
    float *values; /* [rows][columns]; NaN for a label that is text */
    int *lines;    /* of each row */
    Role *roles;   /* of each row; NULL without a split column */

    /* A label that the header names is made the last column. Any other is the first or the last. */
    bool label_is_named;
    char *(*texts)[2]; /* of each row, in those two columns */
} Sheet;

/* `label_title` is --label-column, or NULL. Call sheet_free() after a failure too. */
bool sheet_read(const char *path, const char *label_title, Sheet *sheet, Error *error);
void sheet_free(Sheet *sheet);

static inline float sheet_value(const Sheet *sheet, int32_t row, int column) {
    return sheet->values[(size_t)row * sheet->columns + column];
}

/* For a column that may be the label. */
static inline char *sheet_text(const Sheet *sheet, int32_t row, int column) { return sheet->texts[row][column > 0]; }
