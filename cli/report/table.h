/* Rows of results, printed as aligned text, CSV or JSON. Cells are added left to right, row after row:
 *
 *     static const Column columns[] = {{"name", "layer", TEXT}, {"ms", "time (ms)", 3}, {0}};
 *     Table table = {.columns = columns};
 *     table_text(&table, "conv%d", 1), table_number(&table, 0.25);
 *     table_report(&table, &settings->output);
 *     table_free(&table); */
#pragma once

#include "base/json.h"

#include <stdio.h>

enum { TEXT = -1, PERCENT = -2 /* 0.973 reads as 97.3% */ };

typedef struct {
    const char *key;   /* in JSON and CSV. NULL: only in aligned text */
    const char *title; /* in aligned text. NULL: only in JSON and CSV */
    int decimals;      /* in aligned text, or TEXT or PERCENT. JSON and CSV are not rounded to this */
} Column;

typedef struct {
    char *text; /* NULL for a number */
    double number;
} Cell;

typedef struct {
    const Column *columns; /* ended by {0} */
    const char *prefix;    /* of the title line, such as "# ". The rows are indented to match */
    Cell *cells;
    int cell_count;
} Table;

/* What --json and --csv ask for. */
typedef struct {
    bool json, csv;
} Output;

void table_text(Table *table, const char *format, ...) PRINTF_LIKE(2);
void table_number(Table *table, double number); /* NAN leaves the cell empty */
void table_free(Table *table);

int table_columns(const Table *table);
int table_rows(const Table *table);

/* Whether people see a column: it needs a title, and a cell that is not empty. */
bool table_shows(const Table *table, int column);

/* As people see it, for free(); row -1 has the titles. Control characters, which could steer a terminal, become '?'. */
char *table_cell_text(const Table *table, int row, int column);

void table_print(const Table *table, FILE *file);

/* Text that a spreadsheet would run as a formula gets an apostrophe in front. */
void table_print_csv(const Table *table, FILE *file);

/* Adds the member `key`, an array with an object for each row, to the object being written. */
void table_write_json(const Table *table, JsonWriter *json, const char *key);

/* To stdout, in the form asked for. The JSON document is {"rows": [...]}. */
void table_report(const Table *table, const Output *output);
