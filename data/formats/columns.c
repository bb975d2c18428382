#include "data/formats/columns.h"

#include "base/counting.h"
#include "base/heap.h"
#include "base/text.h"
#include "data/image/image.h"

#include <math.h>
#include <string.h>

enum { SAMPLED_ROWS = 1000, MAX_TITLE_ROWS = 20 };

#define FILE_WORDS "file files filename fname filepath filepaths path image images img imageid imagename photo picture"
#define LABEL_WORDS "label labels class classes classname classid target targets category categories tag tags y"
#define SUBJECT_WORDS "dx diagnosis breed species emotion disease finding findings predictionstring"

bool title_names_split(const char *title) {
    return name_has_word(title, "split usage set subset partition phase dataset stage mode fold") ||
           (name_has_word(title, "is") && role_of_cell(title) != ROLE_NONE);
}

bool title_names_subject(const char *title) { return name_has_word(title, SUBJECT_WORDS); }

bool title_names_row_number(const char *title) {
    return !*title || strncmp(title, "Unnamed:", 8) == 0 ||
           (name_has_word(title, "id index") && !name_has_word(title, LABEL_WORDS " digit"));
}

int cell_to_flag(const char *cell) {
    double number;
    if (cell_to_number(cell, &number)) return number == 1 ? 1 : number == 0 || number == -1 ? 0 : -1;
    if (!*cell || strcasecmp(cell, "false") == 0 || strcasecmp(cell, "no") == 0) return 0;
    return strcasecmp(cell, "true") == 0 || strcasecmp(cell, "yes") == 0 ? 1 : -1;
}

int32_t columns_sample_count(const LabelTable *table) { return (int32_t)smaller(table->count, SAMPLED_ROWS); }

const TableRow *columns_sample_row(const LabelTable *table, int32_t number) {
    return &table->rows[(int64_t)number * table->count / columns_sample_count(table)];
}

static const char *sample_cell(const LabelTable *table, int32_t number, int column) {
    return row_cell(columns_sample_row(table, number), column);
}

static const char *title_of(const LabelTable *table, int column) {
    return table->titles ? row_cell(table->titles, column) : "";
}

static int as_text(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

/* Of the sampled rows, by one column, or by two if `other` is not -1. */
static int32_t count_distinct(const LabelTable *table, int column, int other) {
    int32_t count = columns_sample_count(table), distinct = 0;
    char **values = NEW(char *, count);
    for (int32_t i = 0; i < count; i++)
        values[i] = heap_format("%s\n%s", sample_cell(table, i, column), sample_cell(table, i, other));
    qsort(values, (size_t)count, sizeof *values, as_text);
    for (int32_t i = 0; i < count; i++) distinct += i == 0 || strcmp(values[i], values[i - 1]) != 0;
    for (int32_t i = 0; i < count; i++) free(values[i]);
    free(values);
    return distinct;
}

static bool exists(const ImageIndex *images, const char *cell) {
    Matches matches = *cell ? image_index_match(images, cell) : (Matches){0};
    return matches.first < matches.end;
}

static bool names_image(const ImageIndex *images, const char *cell) {
    return image_named(cell) || exists(images, cell);
}

static bool is_title_row(const TableRow *row, int file) {
    for (int i = 0; i < row->count; i++)
        if (name_has_only(row->cells[i], FILE_WORDS " " LABEL_WORDS " " SUBJECT_WORDS " id name code") &&
            name_has_word(row->cells[i], i == file ? FILE_WORDS " id name" : LABEL_WORDS " " SUBJECT_WORDS) &&
            !strpbrk(row->cells[i], "0123456789"))
            return true;
    return false;
}

/* The header is the last row of known titles before the first image. Failing that, it is the row just before, unless
 * that may be an image that is missing, which must then be reported. */
static void find_header(LabelTable *table, const ImageIndex *images, int file) {
    const TextTable *text = &table->text;
    int32_t first = 0, header = text->has_keys ? 0 : -1;
    while (first < text->count && !names_image(images, row_cell(&text->rows[first], file))) first++;
    for (int32_t i = 0; i < first && i < MAX_TITLE_ROWS && !text->has_keys; i++)
        if (is_title_row(&text->rows[i], file)) header = i;
    int32_t start = header + 1;
    if (header < 0 && first < text->count) {
        int width = text->rows[first].count;
        for (start = first; start > 0 && text->rows[start - 1].count >= width &&
                            strlen(row_cell(&text->rows[start - 1], file)) > 1 &&
                            strpbrk(row_cell(&text->rows[start - 1], file), "0123456789");)
            start--;
        if (start > 0 && text->rows[start - 1].count >= width) header = start - 1;
    }
    table->titles = header < 0 ? NULL : &text->rows[header];
    table->rows = text->rows + start;
    table->count = text->count - start;
    table->file = file;
}

/* 0 unless most cells name images. Row numbers and labels can match files called 1.jpg by chance, so an extension and
 * a title count for more than the number of matches. */
static int file_score(const LabelTable *table, const ImageIndex *images, bool strict) {
    int32_t count = columns_sample_count(table), named = 0, found = 0;
    for (int32_t i = 0; i < count; i++) {
        named += image_named(sample_cell(table, i, table->file));
        found += exists(images, sample_cell(table, i, table->file));
    }
    const char *title = title_of(table, table->file);
    bool extensions = 2 * named > count, titled = name_has_word(title, FILE_WORDS);
    if (!(2 * found >= count && found > 0) && !((extensions || (titled && found > 0)) && (found > 0 || !strict)))
        return 0;
    int32_t distinct = count_distinct(table, table->file, -1);
    if (!extensions && !titled &&
        (name_has_word(title, LABEL_WORDS) || (distinct < count / 2 && !name_has_word(title, "id"))))
        return 0;
    bool other_kind = name_has_word(title, "mask* segmentation* thumb* url source original"),
         unnamed = table->titles && !*title;
    return 1 + 32 * (2 * found >= count) + 16 * !other_kind + 8 * extensions + 4 * titled + 2 * !unnamed +
           (distinct == count);
}

static bool is_split_column(const LabelTable *table, int column) {
    const char *title = title_of(table, column);
    bool flags = name_has_word(title, "is") && role_of_cell(title) != ROLE_NONE, trains = false;
    int32_t count = columns_sample_count(table), roles = 0;
    for (int32_t i = 0; i < count; i++) {
        const char *cell = sample_cell(table, i, column);
        roles += flags ? cell_to_flag(cell) >= 0 : role_of_cell(cell) != ROLE_NONE && !image_named(cell);
        trains |= role_of_cell(cell) == ROLE_TRAIN && name_is_only_role(cell);
    }
    if (strcasecmp(title, "split") == 0) return true;
    if (title_names_split(title))
        return flags ? 2 * roles > count
                     : trains || 2 * roles > count || (roles > 0 && name_has_word(title, "split usage"));
    return roles == count && trains && !name_has_word(title, LABEL_WORDS);
}

bool columns_find_files(LabelTable *table, const ImageIndex *images, bool strict) {
    enum { SEARCHED_COLUMNS = 256 };
    int best = -1, most = 0;
    for (int column = 0; column < table->text.columns && column < SEARCHED_COLUMNS; column++) {
        find_header(table, images, column);
        int score = file_score(table, images, strict);
        if (score > most) most = score, best = column;
    }
    if (best < 0) return false;
    find_header(table, images, best);
    table->split = -1;
    for (int column = table->text.columns - 1; column >= 0; column--)
        if (column != best && is_split_column(table, column)) table->split = column;
    return true;
}

static void add_label(LabelTable *table, int column) { *APPEND(table->labels, table->label_count) = column; }

static bool refuse_columns(const LabelTable *table, const char *cause, const char *advice, Error *error) {
    char list[600] = "";
    for (int i = 0; i < table->text.columns; i++)
        if (table->titles) PHRASE_ADD(list, ", ", "'%.40s'", title_of(table, i));
        else PHRASE_ADD(list, ", ", "%d ('%.20s')", i + 1, row_cell(table->rows, i));
    return fail(error, "%s:%d: %s%s; its columns are %s", table->path,
                (table->titles ? table->titles : table->rows)->line, cause, advice, list);
}

/* By its title, in any case, or else by its number from 1. */
static int find_named(const LabelTable *table, const char *name, Suggestion *suggestion) {
    for (int exact = 1; exact >= 0; exact--)
        for (int i = 0; table->titles && i < table->titles->count; i++) {
            if ((exact ? strcmp : strcasecmp)(title_of(table, i), name) == 0) return i;
            suggestion_consider(suggestion, title_of(table, i));
        }
    int number;
    Error ignored;
    return text_to_int(name, 1, table->text.columns, &number, &ignored) ? number - 1 : -1;
}

/* A test table may lack them all. */
static bool take_named(LabelTable *table, const char *names, Error *error) {
    char *copy = heap_copy(names), *rest = copy;
    bool fine = true;
    for (const char *name; fine && (name = strsep(&rest, ","));) {
        Suggestion suggestion = {.typed = name};
        int column = find_named(table, name, &suggestion);
        if (column < 0 && table->role == ROLE_TEST && table->label_count == 0) break;
        char cause[128];
        snprintf(cause, sizeof cause, "there is no column '%.80s'", name);
        if (column >= 0) add_label(table, column);
        else fine = refuse_columns(table, cause, suggestion.advice, error);
    }
    free(copy);
    if (table->split >= 0 && table->label_count && table->labels[0] == table->split) table->split = -1;
    return fine;
}

/* What the sampled cells of a column are like. */
typedef struct {
    int32_t filled, flags, numbers, fractions;
} Contents;

static Contents contents_of(const LabelTable *table, int column) {
    Contents contents = {0};
    for (int32_t i = 0; i < columns_sample_count(table); i++) {
        const char *cell = sample_cell(table, i, column);
        double number;
        bool numeric = cell_to_number(cell, &number);
        contents.filled += *cell != 0;
        contents.flags += cell_to_flag(cell) >= 0;
        contents.numbers += numeric;
        contents.fractions += numeric && number != floor(number);
    }
    return contents;
}

static bool is_free(const LabelTable *table, int column) { return column != table->file && column != table->split; }

/* "class_id" beside "class_name" say the same, and then the names are taken. */
static bool take_titled(LabelTable *table, const char *words, Error *error) {
    int chosen = -1;
    for (int i = 0; i < table->text.columns; i++) {
        if (!is_free(table, i) || !name_has_word(title_of(table, i), words)) continue;
        int32_t pairs = chosen < 0 ? 0 : count_distinct(table, chosen, i);
        if (chosen >= 0 && (pairs != count_distinct(table, chosen, -1) || pairs != count_distinct(table, i, -1))) {
            bool plain = name_has_only(title_of(table, i), words),
                 former_plain = name_has_only(title_of(table, chosen), words);
            bool qualified =
                name_has_word(title_of(table, plain ? chosen : i), "type source confidence score date by method");
            if (plain != former_plain && qualified) {
                if (plain) chosen = i;
                continue;
            }
            char cause[160];
            snprintf(cause, sizeof cause, "both '%.40s' and '%.40s' could be the label", title_of(table, chosen),
                     title_of(table, i));
            return refuse_columns(table, cause, "; choose with --label-column NAME", error);
        }
        if (chosen < 0 || contents_of(table, i).numbers < contents_of(table, chosen).numbers) chosen = i;
    }
    if (chosen >= 0) add_label(table, chosen);
    return true;
}

/* Without a title to go by: the only column left; or all of them, if each says yes or no; or, in a list without a
 * header, a name followed by numbers, such as a box. */
static bool take_by_contents(LabelTable *table, Error *error) {
    int32_t count = columns_sample_count(table);
    int flags = 0, numbers = 0;
    for (int i = 0; i < table->text.columns; i++) {
        Contents contents = contents_of(table, i);
        bool repeats = count_distinct(table, i, -1) < count;
        bool serial = contents.numbers == count && !repeats && count > 3;
        if (!is_free(table, i) || !contents.filled || serial ||
            (table->titles && !repeats && title_names_row_number(title_of(table, i))))
            continue;
        add_label(table, i);
        flags += contents.flags == count;
        numbers += contents.numbers == count;
    }
    if (table->label_count == 0) return true;
    Contents first = contents_of(table, table->labels[0]);
    bool categorical =
        !first.fractions &&
        (count < 20 || 4 * count_distinct(table, table->labels[0], -1) <= 3 * count || count < table->count);
    if (table->titles && table->label_count > 1 && flags == table->label_count) return true;
    if (categorical &&
        (table->label_count == 1 || (!table->titles && first.numbers < count && numbers == table->label_count - 1))) {
        table->label_count = 1;
        return true;
    }
    table->label_count = 0;
    return refuse_columns(table, "cannot tell which column is the label",
                          table->titles ? "; choose with --label-column NAME" : "; choose with --label-column NUMBER",
                          error);
}

/* Columns such as class_1, class_2 and so on are a class each. */
static bool has_titled_flags(const LabelTable *table) {
    int titled = 0, flags = 0;
    for (int i = 0; i < table->text.columns; i++) {
        if (!is_free(table, i) || !name_has_word(title_of(table, i), LABEL_WORDS)) continue;
        titled++;
        flags += contents_of(table, i).flags == columns_sample_count(table);
    }
    return titled > 2 && flags == titled;
}

bool columns_find_labels(LabelTable *table, const DataRequest *request, Error *error) {
    table->label_count = 0;
    table->label_is_named = true;
    if (request->label_columns) return take_named(table, request->label_columns, error);
    if (!has_titled_flags(table) && !take_titled(table, LABEL_WORDS, error)) return false;
    if (table->label_count == 0 && !take_titled(table, SUBJECT_WORDS, error)) return false;
    table->label_is_named = table->label_count > 0;
    return table->label_is_named || take_by_contents(table, error);
}
