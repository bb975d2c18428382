/* Delimited text as spreadsheets and scripts write it, one row at a time: UTF-8 or UTF-16, any line ending, quoted
 * cells, and commas, semicolons, tabs, bars or spaces between them. Empty rows and # comments are passed over. */
#pragma once

#include "data/blob.h"

typedef struct {
    /* The current row: trimmed, unquoted, and without empty cells at its end. They last until the table is closed. */
    char **cells;
    int count;
    int line;
    int open_quote_line; /* where a quote began that swallowed the rest of the text; else 0 */

    char *text, *next, delimiter;
    int next_line, capacity;
    int widest; /* about how many cells the fullest of the first rows has */
} Delimited;

bool delimited_open(const char *path, size_t limit_bytes, Delimited *table, Error *error);
void delimited_close(Delimited *table);

/* False at the end. */
bool delimited_next(Delimited *table);

/* A finite number, with a decimal point or a decimal comma. */
bool cell_to_number(const char *cell, double *number);
