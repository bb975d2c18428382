#include "data/formats/sheet.h"

#include "base/heap.h"
#include "base/phrase.h"
#include "data/listing.h"

#include <math.h>
#include <string.h>

static const char LABEL_NAMES[] = "label labels class target category digit", DIGITS[] = "0123456789";

/* What the first full row says about the others. */
typedef struct {
    int line, width, needed; /* the last two count cells: a row may lack those that are not used */
    int *sources;            /* for each column of the sheet, its cell in a row */
    char **titles;           /* of every cell; NULL without a header */
} Columns;

static int filled_cells(const Delimited *table) {
    int filled = 0;
    for (int i = 0; i < table->count; i++) filled += *table->cells[i] != 0;
    return filled;
}

static bool names_label(const char *title) { return name_has_word(title, LABEL_NAMES) || strcasecmp(title, "y") == 0; }

static bool names_row_number(const char *title) {
    return !*title || strncmp(title, "Unnamed:", 8) == 0 || (name_has_word(title, "id index") && !names_label(title));
}

/* Mostly words; or the numbers 0, 1, 2 and so on that pandas gives to columns, perhaps beside a label's title. */
static bool is_header(const Delimited *table) {
    int words = 0, counting = 0;
    double number, previous = NAN;
    for (int i = 0; i < table->count; i++) {
        if (!cell_to_number(table->cells[i], &number)) words += *table->cells[i] != 0;
        else {
            counting += isnan(previous) ? number <= 1 : number == previous + 1;
            previous = number;
        }
    }
    int filled = filled_cells(table);
    return 2 * words > filled || (words + counting == filled && counting >= 4);
}

static bool is_numbered(const char *title) { return strpbrk(title, DIGITS) != NULL; }

/* Beside a named label and numbered pixels, a column without a number is a remark, such as a file's name. */
static bool remarks_stand_out(const Delimited *table) {
    int numbered = 0, labels = 0;
    for (int i = 0; i < table->count; i++) {
        numbered += is_numbered(table->cells[i]);
        labels += names_label(table->cells[i]);
    }
    return labels > 0 && 2 * numbered > table->count;
}

static int by_title(const void *a, const void *b, void *titles) {
    return strverscmp(((char **)titles)[*(const int *)a], ((char **)titles)[*(const int *)b]);
}

/* Where all are one word and a number, that number counts, not the place: some tools put pixel10 before pixel2. */
static void sort_pixels(int *sources, int count, char **titles) {
    const char *first = titles[sources[0]];
    size_t word = strcspn(first, DIGITS);
    for (int i = 0; i < count; i++) {
        const char *title = titles[sources[i]];
        if (strncmp(title, first, word) != 0 || !title[word] || title[word + strspn(title + word, DIGITS)]) return;
    }
    qsort_r(sources, (size_t)count, sizeof *sources, by_title, titles);
}

static bool read_header(Sheet *sheet, Columns *columns, Error *error) {
    const Delimited *table = &sheet->table;
    char **titles = columns->titles = memcpy(NEW(char *, table->count), table->cells, table->count * sizeof(char *));
    bool has_remarks = remarks_stand_out(table);
    int label = -1;
    for (int i = 0; i < table->count; i++) {
        if (names_label(titles[i])) {
            if (label >= 0)
                return fail(error, "both '%s' and '%s' could be the label; remove one column", titles[label],
                            titles[i]);
            label = i;
        } else if (!names_row_number(titles[i]) && (!has_remarks || is_numbered(titles[i]))) {
            columns->sources[sheet->columns++] = i;
        } else continue;
        columns->needed = i + 1;
    }
    if (label < 0) return true;
    sort_pixels(columns->sources, sheet->columns, titles);
    sheet->label_is_named = true;
    columns->sources[sheet->columns++] = label;
    return true;
}

static bool read_columns(Sheet *sheet, Columns *columns, Error *error) {
    const Delimited *table = &sheet->table;
    *columns = (Columns){
        .width = table->count, .needed = table->count, .line = table->line, .sources = NEW(int, table->count)};
    if (!is_header(table)) {
        for (int i = 0; i < table->count; i++)
            if (sheet->columns > 0 || *table->cells[i]) columns->sources[sheet->columns++] = i;
    } else if (!read_header(sheet, columns, error)) return false;
    return sheet->columns >= 2 || fail(error, "expected a label and pixels, parted by commas, semicolons or tabs");
}

static bool repeats_header(const Delimited *table, const Columns *columns) {
    for (int i = 0; columns->titles && i < table->count; i++)
        if (strcmp(table->cells[i], columns->titles[i]) != 0) return false;
    return columns->titles != NULL;
}

static bool add_row(Sheet *sheet, const Columns *columns, Error *error) {
    const Delimited *table = &sheet->table;
    if (table->count < columns->needed || table->count > columns->width)
        return fail(error, "%d cell%s, but line %d has %d", table->count, plural(table->count), columns->line,
                    columns->width);
    if (repeats_header(table, columns)) return true;

    size_t row = (size_t)sheet->rows++;
    sheet->values = heap_grow(sheet->values, row, sheet->columns * sizeof(float));
    sheet->lines = heap_grow(sheet->lines, row, sizeof(int));
    sheet->texts = heap_grow(sheet->texts, row, sizeof *sheet->texts);
    sheet->lines[row] = table->line;
    int ends[] = {0, sheet->columns - 1};
    for (int i = 0; i < 2; i++) sheet->texts[row][i] = table->cells[columns->sources[ends[i]]];

    for (int i = 0; i < sheet->columns; i++) {
        const char *cell = table->cells[columns->sources[i]];
        double number;
        if (!*cell) return fail(error, "column %d is empty", columns->sources[i] + 1);
        if (!cell_to_number(cell, &number)) number = NAN;
        if (isnan(number) && i != ends[0] && i != ends[1])
            return fail(error, "column %d holds '%.60s', which is not a number", columns->sources[i] + 1, cell);
        sheet->values[row * sheet->columns + i] = (float)number;
    }
    return true;
}

/* Titles, and Excel's "sep=;", are rows that leave most columns empty. */
static bool skip_titles(Delimited *table) {
    while (delimited_next(table))
        if (2 * filled_cells(table) > table->widest) return true;
    return false;
}

bool sheet_read(const char *path, Sheet *sheet, Error *error) {
    *sheet = (Sheet){.path = path};
    Delimited *table = &sheet->table;
    if (!delimited_open(path, table, error)) return false;
    if (!skip_titles(table)) return fail(error, "%s: holds no table", path);

    Columns columns;
    bool fine = read_columns(sheet, &columns, error);
    for (bool more = fine; more; more = fine && delimited_next(table)) fine = add_row(sheet, &columns, error);
    free(columns.sources);
    free(columns.titles);
    if (!fine) return fail(error, "%s:%d: %s", path, table->line, error->message);
    return sheet->rows > 0 || fail(error, "%s: holds a header but no rows", path);
}

void sheet_free(Sheet *sheet) {
    delimited_close(&sheet->table);
    free(sheet->values);
    free(sheet->lines);
    free(sheet->texts);
}
