#include "data/formats/sheet.h"

#include "base/heap.h"
#include "base/text.h"
#include "data/formats/columns.h"

#include <math.h>
#include <string.h>

static const char LABEL_NAMES[] = "label labels class target category digit", DIGITS[] = "0123456789";

static const char BETWEEN_PIXELS[] = " ,;|\t\r\n[]()";

/* What the first full row says about the others. */
typedef struct {
    int line, width, needed; /* the last two count cells: a row may lack those that are not used */
    int *sources;            /* for each column of the sheet, its cell in a row */
    char **titles;           /* of every cell; NULL without a header */
    int split, packed;       /* the cells with the split and with all pixels; -1 for none */
    const char *label_title;
} Columns;

static int filled_cells(const Delimited *table) {
    int filled = 0;
    for (int i = 0; i < table->count; i++) filled += *table->cells[i] != 0;
    return filled;
}

static bool names_label(const char *title) { return name_has_word(title, LABEL_NAMES) || strcasecmp(title, "y") == 0; }

static bool is_label_column(const Columns *columns, const char *title) {
    return columns->label_title ? strcasecmp(title, columns->label_title) == 0 : names_label(title);
}

/* The number of values in a cell such as "0 12 255 7" or "[0, 12, 255, 7]", or 0 if it is no such list. */
static int packed_count(const char *cell) {
    enum { LEAST_VALUES = 4 };
    int count = 0;
    if (cell[strspn(cell, "0123456789+-.eE ,;|\t\r\n[]()")]) return 0;
    for (cell += strspn(cell, BETWEEN_PIXELS); *cell; cell += strspn(cell, BETWEEN_PIXELS), count++)
        cell += strcspn(cell, BETWEEN_PIXELS);
    return count >= LEAST_VALUES ? count : 0;
}

/* The cell of the current row that has the most values, or -1. */
static int find_packed(const Delimited *table) {
    enum { MOST_OTHER_COLUMNS = 64 };
    int best = -1, most = table->count;
    for (int i = 0; i < table->count && table->count <= MOST_OTHER_COLUMNS; i++)
        if (packed_count(table->cells[i]) > most) most = packed_count(table->cells[best = i]);
    return best;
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
static bool remarks_stand_out(const Columns *columns) {
    int numbered = 0, labels = 0;
    for (int i = 0; i < columns->width; i++) {
        numbered += is_numbered(columns->titles[i]);
        labels += is_label_column(columns, columns->titles[i]);
    }
    return labels > 0 && 2 * numbered > columns->width;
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

static bool find_label(const Columns *columns, int *label, Error *error) {
    *label = -1;
    for (int i = 0; columns->titles && i < columns->width; i++) {
        if (i == columns->packed || !is_label_column(columns, columns->titles[i])) continue;
        if (*label >= 0)
            return fail(error, "both '%s' and '%s' could be the label; choose with --label-column",
                        columns->titles[*label], columns->titles[i]);
        *label = i;
    }
    return true;
}

static void name_label(Sheet *sheet, Columns *columns, int label) {
    sheet->label_is_named = true;
    columns->sources[sheet->columns++] = label;
    if (label >= columns->needed) columns->needed = label + 1;
}

static bool read_titled_columns(Sheet *sheet, Columns *columns, Error *error) {
    bool has_remarks = remarks_stand_out(columns);
    int label;
    if (!find_label(columns, &label, error)) return false;
    columns->needed = 0;
    for (int i = 0; i < columns->width; i++) {
        const char *title = columns->titles[i];
        if (i == label || i == columns->split || title_names_row_number(title) || (has_remarks && !is_numbered(title)))
            continue;
        columns->sources[sheet->columns++] = i;
        columns->needed = i + 1;
    }
    if (label < 0) return true;
    sort_pixels(columns->sources, sheet->columns, columns->titles);
    name_label(sheet, columns, label);
    return true;
}

/* Without a title that says so, the label is the only other column. There may be none, as in a competition's test file.
 */
static bool read_packed_columns(Sheet *sheet, Columns *columns, Error *error) {
    int label, others = 0, other = -1, subjects = 0, subject = -1;
    char list[400] = "";
    if (!find_label(columns, &label, error)) return false;
    for (int i = 0; i < columns->width; i++) {
        if (i == columns->packed || i == columns->split ||
            (columns->titles && title_names_row_number(columns->titles[i])))
            continue;
        others++, other = i;
        if (columns->titles && title_names_subject(columns->titles[i])) subjects++, subject = i;
        if (columns->titles) PHRASE_ADD(list, ", ", "'%.40s'", columns->titles[i]);
    }
    if (label < 0 && columns->label_title && others > 0)
        return fail(error, "there is no column '%s'", columns->label_title);
    if (label < 0 && subjects == 1) label = subject;
    if (label < 0 && others > 1)
        return fail(error, "cannot tell which column is the label; %s%s",
                    *list ? "choose with --label-column from " : "name it 'label' in a header row", list);
    sheet->columns = packed_count(sheet->table.cells[columns->packed]);
    columns->needed = columns->packed + 1;
    columns->sources = heap_resize(columns->sources, sheet->columns + 1, sizeof(int));
    for (int i = 0; i < sheet->columns; i++) columns->sources[i] = columns->packed;
    if (others > 0) name_label(sheet, columns, label >= 0 ? label : other);
    return true;
}

static int find_split(const Delimited *table, const Columns *columns) {
    for (int i = 0; i < table->count && i < columns->width; i++)
        if ((columns->titles && name_has_word(columns->titles[i], "split usage")) ||
            (role_of_cell(table->cells[i]) != ROLE_NONE &&
             (columns->titles ? title_names_split(columns->titles[i]) : columns->packed >= 0 && table->count > 2)))
            return i;
    return -1;
}

/* Leaves the table at its first row of values. */
static bool read_columns(Sheet *sheet, Columns *columns, Error *error) {
    Delimited *table = &sheet->table;
    columns->width = columns->needed = table->count;
    columns->line = table->line;
    columns->sources = NEW(int, table->count);
    if (find_packed(table) < 0 && is_header(table)) {
        columns->titles = memcpy(NEW(char *, table->count), table->cells, table->count * sizeof(char *));
        if (!delimited_next(table)) return fail(error, "holds a header but no rows");
    }
    columns->packed = table->count <= columns->width ? find_packed(table) : -1;
    columns->split = find_split(table, columns);
    bool fine = columns->packed >= 0 ? read_packed_columns(sheet, columns, error)
                                     : !columns->titles || read_titled_columns(sheet, columns, error);
    if (!fine) {
        table->line = columns->line;
        return false;
    }
    for (int i = 0; columns->packed < 0 && !columns->titles && i < table->count; i++)
        if (sheet->columns > 0 || *table->cells[i]) columns->sources[sheet->columns++] = i;
    return sheet->columns >= 2 || fail(error, "expected a label and pixels, parted by commas, semicolons or tabs");
}

static bool unpack(char *cell, int count, float *values, Error *error) {
    char *rest = NULL;
    int found = 0;
    for (char *word = strtok_r(cell, BETWEEN_PIXELS, &rest); word;
         word = strtok_r(NULL, BETWEEN_PIXELS, &rest), found++) {
        double number;
        if (!cell_to_number(word, &number)) return fail(error, "a pixel is '%.60s', which is not a number", word);
        if (found < count) values[found] = (float)number;
    }
    return found == count || fail(error, "%d pixel%s, but the first image has %d", found, plural(found), count);
}

static bool add_role(Sheet *sheet, size_t row, int column, Error *error) {
    const char *cell = column < sheet->table.count ? sheet->table.cells[column] : "";
    sheet->roles = heap_grow(sheet->roles, row, sizeof(Role));
    sheet->roles[row] = role_of_cell(cell);
    return sheet->roles[row] != ROLE_NONE || fail(error, "the split is '%.60s'; it must be train, val or test", cell);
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

    if (columns->split >= 0 && !add_role(sheet, row, columns->split, error)) return false;
    int unpacked = columns->packed < 0 ? 0 : sheet->columns - sheet->label_is_named;
    if (unpacked && !unpack(table->cells[columns->packed], unpacked, sheet->values + row * sheet->columns, error))
        return false;

    for (int i = unpacked; i < sheet->columns; i++) {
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

bool sheet_read(const char *path, const char *label_title, Sheet *sheet, Error *error) {
    *sheet = (Sheet){.path = path};
    Delimited *table = &sheet->table;
    if (!delimited_open(path, MAX_BLOB_BYTES, table, error)) return false;
    if (!skip_titles(table)) return fail(error, "%s: holds no table", path);

    Columns columns = {.label_title = label_title};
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
    free(sheet->roles);
    free(sheet->texts);
}
