/* A small table as text, from delimited text or from JSON: an object a line, a list of objects, or one object from
 * file names to labels. The keys become the first row. */
#pragma once

#include "data/formats/delimited.h"

enum { MAX_TABLE_COLUMNS = 1 << 14 };

typedef struct {
    char **cells;
    int count, line;
} TableRow;

typedef struct {
    TableRow *rows;
    int32_t count;
    int columns;     /* of the widest row */
    bool is_damaged; /* after a failure: it began as a table, and broke off */
    bool has_keys;   /* it is JSON, and owns its cells */
    Delimited text;  /* otherwise they lie here */
} TextTable;

/* Refuses more than `most_columns`. Call text_table_free() after a failure too. A JSON list becomes "[a|b]". */
bool text_table_read(const char *path, int most_columns, TextTable *table, Error *error);
void text_table_free(TextTable *table);

/* Empty beyond the row's end. */
static inline const char *row_cell(const TableRow *row, int column) {
    return column >= 0 && column < row->count ? row->cells[column] : "";
}
