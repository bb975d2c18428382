#include "cli/report/table.h"

#include "base/heap.h"
#include "base/utf8.h"

#include <math.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

void table_text(Table *table, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    APPEND(table->cells, table->cell_count)->text = heap_vformat(format, arguments);
    va_end(arguments);
}

void table_number(Table *table, double number) { APPEND(table->cells, table->cell_count)->number = number; }

void table_free(Table *table) {
    for (int i = 0; i < table->cell_count; i++) free(table->cells[i].text);
    free(table->cells);
}

int table_columns(const Table *table) {
    int count = 1;
    while (table->columns[count].key || table->columns[count].title) count++;
    return count;
}

int table_rows(const Table *table) { return table->cell_count / table_columns(table); }

char *table_cell_text(const Table *table, int row, int column) {
    int decimals = table->columns[column].decimals;
    if (row < 0) return heap_copy(table->columns[column].title);
    const Cell *cell = &table->cells[row * table_columns(table) + column];
    if (!cell->text && isnan(cell->number)) return heap_format("-");
    if (!cell->text && decimals == PERCENT) return heap_format("%.1f%%", 100 * cell->number);
    if (!cell->text) return heap_format("%.*f", decimals, cell->number);
    return utf8_make_plain(heap_copy(cell->text));
}

/* In characters of UTF-8. */
static int text_width(const char *text) {
    int width = 0;
    for (; *text; text++) width += (*text & 0xc0) != 0x80;
    return width;
}

bool table_shows(const Table *table, int column) {
    if (!table->columns[column].title) return false;
    for (int i = column; i < table->cell_count; i += table_columns(table))
        if (table->cells[i].text ? *table->cells[i].text : !isnan(table->cells[i].number)) return true;
    return table->cell_count == 0;
}

/* 0 for a column that is not shown. */
static int column_width(const Table *table, int column) {
    if (!table_shows(table, column)) return 0;
    int width = 0;
    for (int row = -1; row < table_rows(table); row++) {
        char *text = table_cell_text(table, row, column);
        if (text_width(text) > width) width = text_width(text);
        free(text);
    }
    return width;
}

/* Text goes to the left of its column, numbers go to the right, and no line ends in spaces. */
static void print_aligned(const Table *table, int row, const int *widths, int owed_spaces, FILE *file) {
    for (int i = 0; i < table_columns(table); i++) {
        if (!widths[i]) continue;
        char *text = table_cell_text(table, row, i);
        int slack = widths[i] - text_width(text), before = table->columns[i].decimals == TEXT ? 0 : slack;
        owed_spaces += before;
        if (*text) {
            fprintf(file, "%*s%s", owed_spaces, "", text);
            owed_spaces = 0;
        }
        owed_spaces += slack - before + 2;
        free(text);
    }
    fputc('\n', file);
}

void table_print(const Table *table, FILE *file) {
    int *widths = NEW(int, table_columns(table));
    for (int i = 0; i < table_columns(table); i++) widths[i] = column_width(table, i);
    const char *prefix = table->prefix ? table->prefix : "";
    fputs(prefix, file);
    for (int row = -1; row < table_rows(table); row++)
        print_aligned(table, row, widths, row < 0 ? 0 : text_width(prefix), file);
    free(widths);
}

/* A file or a pipe gets text as it is, and a terminal gets it plain. */
static void print_csv_cell(const Cell *cell, bool terminal, FILE *file) {
    if (!cell->text) {
        if (isfinite(cell->number)) fprintf(file, cell->number == rint(cell->number) ? "%.15g" : "%.9g", cell->number);
        return;
    }
    char *copy = heap_copy(cell->text);
    const char *text = terminal ? utf8_make_plain(copy) : copy, *start = text + strspn(text, " ");
    bool formula = *start && strchr("=+-@\t\r\n", *start);
    const char *quote = formula || strpbrk(text, "\",;\t\r\n") ? "\"" : "";
    fprintf(file, "%s%s", quote, formula ? "'" : "");
    for (; *text; text++) {
        if (*text == '"') fputc('"', file);
        fputc(*text, file);
    }
    fputs(quote, file);
    free(copy);
}

/* The keys, if `cells` is NULL. */
static void print_csv_line(const Table *table, const Cell *cells, FILE *file) {
    const char *separator = "";
    bool terminal = isatty(fileno(file));
    for (int i = 0; i < table_columns(table); i++) {
        if (!table->columns[i].key) continue;
        fputs(separator, file);
        if (cells) print_csv_cell(&cells[i], terminal, file);
        else fputs(table->columns[i].key, file);
        separator = ",";
    }
    fputc('\n', file);
}

void table_print_csv(const Table *table, FILE *file) {
    print_csv_line(table, NULL, file);
    for (int i = 0; i < table->cell_count; i += table_columns(table)) print_csv_line(table, table->cells + i, file);
}

static void write_json_row(const Table *table, const Cell *cells, JsonWriter *json) {
    json_open_object(json, NULL);
    for (int i = 0; i < table_columns(table); i++) {
        const char *key = table->columns[i].key;
        double number = cells[i].number;
        if (!key) continue;
        if (cells[i].text) json_string(json, key, cells[i].text);
        else if (number == rint(number) && fabs(number) < 0x1p53) json_integer(json, key, (int64_t)number);
        else json_number(json, key, number);
    }
    json_close(json);
}

void table_write_json(const Table *table, JsonWriter *json, const char *key) {
    json_open_array(json, key);
    for (int i = 0; i < table->cell_count; i += table_columns(table)) write_json_row(table, table->cells + i, json);
    json_close(json);
}

void table_report(const Table *table, const Output *output) {
    if (output->json) {
        JsonWriter json = {.file = stdout};
        json_open_object(&json, NULL);
        table_write_json(table, &json, "rows");
        json_close(&json);
    } else if (output->csv) {
        table_print_csv(table, stdout);
    } else {
        table_print(table, stdout);
    }
}
