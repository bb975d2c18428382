#include "data/formats/label_table.h"

#include "base/heap.h"
#include "base/text.h"

#include <string.h>

/* A table that nobody named and that is wider than this holds pixels. */
enum { MAX_UNASKED_COLUMNS = 255, NAMED_MISSING_IMAGES = 20 };

bool label_table_open(const Entry *file, ImageIndex *images, bool asked, bool strict, LabelTable *table, Error *error) {
    *table = (LabelTable){.path = file->path, .role = name_has_word(file->name, "trainval") ? ROLE_NONE : file->role};
    if (!text_table_read(file->path, asked ? MAX_TABLE_COLUMNS : MAX_UNASKED_COLUMNS, &table->text, error))
        return false;
    if (table->text.count > 0) image_index_build(images);
    return ((asked || images->count > 0) && columns_find_files(table, images, strict)) ||
           fail(error, "%s: no column names the images in %s", file->path, images->given);
}

void label_table_free(LabelTable *table) {
    text_table_free(&table->text);
    free(table->labels);
    *table = (LabelTable){0};
}

/* A column such as "is_valid" says yes or no. */
Role label_table_role(const LabelTable *table, const TableRow *row) {
    if (table->split < 0) return table->role;
    const char *cell = row_cell(row, table->split);
    Role asked = table->titles ? role_of_cell(row_cell(table->titles, table->split)) : ROLE_NONE;
    if (asked == ROLE_NONE || cell_to_flag(cell) < 0) return role_of_cell(cell);
    return cell_to_flag(cell) ? asked : asked == ROLE_TRAIN ? ROLE_TEST : ROLE_TRAIN;
}

int32_t label_table_image(const LabelTable *table, const TableRow *row, const ImageIndex *images, Error *error) {
    Hints hints = {table->path, label_table_role(table, row), row->cells, row->count};
    return image_index_find(images, row_cell(row, table->file), &hints, error);
}

static bool is_list(const char *cell) { return cell[0] == '[' && cell[strlen(cell) - 1] == ']'; }

/* The first of these signs that the column has. A space parts classes only where nothing else does. */
static char find_separator(const LabelTable *table) {
    char found = ' ';
    for (const TableRow *row = table->rows; row < table->rows + table->count; row++) {
        const char *cell = row_cell(row, table->labels[0]);
        if (strchr(cell, '|')) return '|';
        if (strchr(cell, ';')) found = ';';
        if (found == ' ' && (strchr(cell, ',') || is_list(cell))) found = ',';
    }
    return found;
}

/* From "a|b", "a b" or "['a', 'b']". */
static void print_classes(FILE *file, const char *cell, char separator) {
    bool list = is_list(cell);
    char *copy = heap_format("%.*s", (int)strlen(cell) - 2 * list, cell + list), *rest = copy;
    const char *padding = list ? " '\"" : " ";
    for (char *name; (name = strsep(&rest, (char[]){separator, 0}));) {
        name += strspn(name, padding);
        size_t length = strlen(name);
        while (length > 0 && strchr(padding, name[length - 1])) length--;
        if (length > 0) fprintf(file, "%s%.*s", ftell(file) ? LABEL_SEPARATOR : "", (int)length, name);
    }
    free(copy);
}

static bool print_flags(FILE *file, const LabelTable *table, const TableRow *row, Error *error) {
    for (int i = 0; i < table->label_count; i++) {
        int column = table->labels[i], flag = cell_to_flag(row_cell(row, column));
        if (flag < 0)
            return fail(error, "column %d holds '%.60s', but with a column for each class it must be 0 or 1",
                        column + 1, row_cell(row, column));
        if (flag && ftell(file)) fputs(LABEL_SEPARATOR, file);
        if (flag && table->titles) fputs(row_cell(table->titles, column), file);
        else if (flag) fprintf(file, "%d", i);
    }
    return true;
}

/* For free(). ImageNet's "PredictionString" is the class followed by its boxes. */
static bool read_label(const LabelTable *table, const TableRow *row, char separator, bool multi_label, char **label,
                       Error *error) {
    const char *cell = row_cell(row, table->labels[0]);
    HeapText text;
    FILE *file = heap_text_open(&text);
    bool fine = true;
    if (table->label_count > 1) fine = print_flags(file, table, row, error);
    else if (table->titles && strcmp(row_cell(table->titles, table->labels[0]), "PredictionString") == 0)
        fprintf(file, "%.*s", (int)strcspn(cell, " "), cell);
    else if (!multi_label && !is_list(cell)) fputs(cell, file);
    else if (!label_is_missing(cell)) print_classes(file, cell, separator);
    *label = heap_text_close(&text);
    return fine && (multi_label || !strstr(*label, LABEL_SEPARATOR) ||
                    fail(error, "the image has several classes; add --multi-label"));
}

/* Whether `part` is one of the classes of `cell`. */
static bool has_part(const char *cell, const char *part, size_t length, char separator) {
    for (const char *at = cell; at; at = strchr(at, separator)) {
        at += strspn(at, (char[]){separator, ' ', 0});
        if (strncmp(at, part, length) == 0 && (!at[length] || at[length] == separator)) return true;
    }
    return false;
}

/* "cat|dog" is no class of its own if "cat" turns up elsewhere. With spaces or commas, which ordinary names have too,
 * each part must stand alone somewhere, unless the title is a plural such as "tags". */
static bool looks_like_several(const LabelTable *table, const char *cell, char separator) {
    bool plural =
        table->titles && name_has_word(row_cell(table->titles, table->labels[0]), "labels tags classes categories");
    bool strong = separator == '|' || separator == ';';
    int parts = 0, alone = 0, shared = 0;
    for (const char *part = cell; part; part = strchr(part, separator), parts++) {
        part += strspn(part, (char[]){separator, ' ', 0});
        size_t length = strcspn(part, (char[]){separator, 0});
        bool is_alone = false, is_shared = false;
        for (int32_t i = 0; i < columns_sample_count(table); i++) {
            const char *other = row_cell(columns_sample_row(table, i), table->labels[0]);
            is_alone |= strncmp(other, part, length) == 0 && !other[length];
            is_shared |= strcmp(other, cell) != 0 && has_part(other, part, length, separator);
        }
        alone += is_alone, shared += is_shared;
    }
    return alone == parts || (strong && shared > 0) || (plural && shared == parts && (parts > 2 || alone > 0));
}

static bool check_one_class_each(const LabelTable *table, char separator, Error *error) {
    enum { EXAMINED_CELLS = 50, LONGEST_CELL = 512 };
    for (int32_t i = 0, examined = 0; i < columns_sample_count(table) && examined < EXAMINED_CELLS; i++) {
        const TableRow *row = columns_sample_row(table, i);
        const char *cell = row_cell(row, table->labels[0]);
        if (!strchr(cell, separator) || is_list(cell) || strlen(cell) > LONGEST_CELL) continue;
        examined++;
        if (looks_like_several(table, cell, separator))
            return fail(error,
                        "%s:%d: '%.60s' looks like several classes; add --multi-label, or name the column with "
                        "--label-column to take it as one",
                        table->path, row->line, cell);
    }
    return true;
}

/* A table of all images may stand beside one of the test images, which then decides their split. */
static bool add_again(Sample *sample, const LabelTable *table, const char *label, Role role, bool multi_label,
                      Error *error) {
    if (role != sample->role && table->role == ROLE_NONE && table->split < 0) role = sample->role;
    if (role != sample->role)
        return fail(error, "%s is listed for %s, but %s:%d lists it for %s", sample->path, role_name(role),
                    sample->table, sample->line, role_name(sample->role));
    char *text = text_as_utf8(label);
    bool same = strcmp(text, sample->label) == 0, adds = !same && multi_label && sample->table == table->path;
    if (adds) {
        char *both = heap_format("%s" LABEL_SEPARATOR "%s", sample->label, text);
        free(sample->label);
        sample->label = both;
    }
    free(text);
    return same || adds ||
           fail(error, "%s is labelled '%.60s', but '%.60s' at %s:%d; %s", sample->path, label, sample->label,
                sample->table, sample->line,
                sample->table == table->path ? "if it has both classes, add --multi-label"
                                             : "choose a table with --labels");
}

static bool add_sample(const LabelTable *table, const TableRow *row, const char *label, Gathering *gathering,
                       Error *error) {
    Role role = label_table_role(table, row);
    bool multi_label = gathering->request->multi_label;
    if (role == ROLE_NONE && table->split >= 0)
        return fail(error, "the split is '%.60s'; it must be train, val or test", row_cell(row, table->split));
    if (role == ROLE_TEST && !multi_label && (label_is_missing(label) || strcmp(label, "-1") == 0)) {
        gathering->unlabelled++;
        return true;
    }
    if (!*row_cell(row, table->file)) return fail(error, "the file name is empty");
    int32_t found = label_table_image(table, row, gathering->images, error);
    if (found == IMAGE_MISSING && gathering->request->skip_bad_images) {
        if (gathering->missing++ < NAMED_MISSING_IMAGES)
            warning("skipped %s:%d: %s", table->path, row->line, error->message);
        return true;
    }
    if (found < 0)
        return fail(error, "%s%s", error->message,
                    found == IMAGE_MISSING ? "; --skip-bad-images leaves such rows out" : "");

    const IndexedImage *image = &gathering->images->items[found];
    if (role == ROLE_NONE || (role == ROLE_TRAIN && table->split < 0 && image->role != ROLE_NONE)) role = image->role;
    if (role == ROLE_NONE) role = ROLE_TRAIN;
    int32_t *number = &gathering->sample_of[found];
    if (*number) return add_again(&gathering->samples->items[*number - 1], table, label, role, multi_label, error);
    Sample *sample = samples_add(gathering->samples, heap_copy(image->path), label, role);
    sample->table = table->path;
    sample->line = row->line;
    *number = gathering->samples->count;
    return true;
}

static bool repeats_titles(const LabelTable *table, const TableRow *row) {
    for (int i = 0; table->titles && i < row->count; i++)
        if (strcmp(row->cells[i], row_cell(table->titles, i)) != 0) return false;
    return table->titles && row->count > 0;
}

bool label_table_gather(const LabelTable *table, Gathering *gathering, Error *error) {
    const DataRequest *request = gathering->request;
    char separator = find_separator(table);
    if (!request->multi_label && !request->label_columns && table->label_count == 1 &&
        !check_one_class_each(table, separator, error))
        return false;
    for (const TableRow *row = table->rows; row < table->rows + table->count; row++) {
        if (repeats_titles(table, row)) continue;
        if (table->titles && row->count > table->titles->count)
            return fail(error, "%s:%d: %d cells, but the header has %d; a cell with a delimiter in it needs quotes",
                        table->path, row->line, row->count, table->titles->count);
        char *label;
        bool fine = read_label(table, row, separator, request->multi_label, &label, error) &&
                    add_sample(table, row, label, gathering, error);
        free(label);
        if (!fine) return fail(error, "%s:%d: %s", table->path, row->line, error->message);
    }
    return true;
}
