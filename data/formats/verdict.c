/* A table and class folders can both claim to label the same images. This decides between them, from how each of the
 * two groups a sample of the table's rows. */
#include "base/heap.h"
#include "data/formats/folders.h"
#include "data/formats/label_table.h"

#include <string.h>

bool table_is_given(const DataRequest *request) {
    return request->labels && strcmp(request->labels, NO_LABEL_TABLE) != 0;
}

/* Some rows of a table, and the class folders that their images lie in. */
typedef struct {
    const TableRow **rows;
    const char **folders;
    int32_t count;
} Overlap;

static Overlap find_overlap(const LabelTable *table, const Gathering *folders) {
    int32_t count = columns_sample_count(table);
    Overlap overlap = {NEW(const TableRow *, count), NEW(const char *, count), 0};
    for (int32_t i = 0; i < count; i++) {
        Error ignored;
        int32_t image = label_table_image(table, columns_sample_row(table, i), folders->images, &ignored);
        if (image < 0 || !folders->sample_of[image]) continue;
        overlap.rows[overlap.count] = columns_sample_row(table, i);
        overlap.folders[overlap.count++] = folders->samples->items[folders->sample_of[image] - 1].label;
    }
    return overlap;
}

static bool same_cells(const TableRow *a, const TableRow *b, const int *columns, int count) {
    for (int i = 0; i < count; i++)
        if (strcmp(row_cell(a, columns[i]), row_cell(b, columns[i])) != 0) return false;
    return true;
}

/* How some columns group the rows, beside how the folders do. */
typedef struct {
    int32_t values, folders;
    const TableRow *conflict; /* NULL if they group them alike */
} Comparison;

static Comparison compare(const Overlap *overlap, const int *columns, int count) {
    Comparison result = {0};
    for (int32_t i = 0; i < overlap->count; i++) {
        int32_t by_value = 0, by_folder = 0;
        while (!same_cells(overlap->rows[by_value], overlap->rows[i], columns, count)) by_value++;
        while (strcmp(overlap->folders[by_folder], overlap->folders[i]) != 0) by_folder++;
        result.values += by_value == i;
        result.folders += by_folder == i;
        if (by_value != by_folder && !result.conflict) result.conflict = overlap->rows[i];
    }
    return result;
}

/* What can be told about the folders themselves. */
typedef struct {
    bool containers; /* all have names such as "images_part_1" */
    bool serial;     /* their names differ only in digits, as those of patients or parts do */
    bool echoed;     /* some column of the table tells which folder an image is in */
} FolderTraits;

static FolderTraits traits_of(const Overlap *overlap, const LabelTable *table) {
    FolderTraits traits = {.containers = true, .serial = true};
    for (int32_t i = 0; i < overlap->count; i++) {
        traits.containers &= folder_is_container(overlap->folders[i]);
        traits.serial &= names_differ_only_in_digits(overlap->folders[0], overlap->folders[i]);
    }
    for (int column = 0; column < table->text.columns && !traits.echoed; column++)
        traits.echoed = column != table->file && column != table->split && !compare(overlap, &column, 1).conflict;
    return traits;
}

static Verdict conflict(const LabelTable *table, Error *error) {
    error_set(error, STATUS_BAD_INPUT,
              "%s; add --labels %s to use the table, or --labels " NO_LABEL_TABLE " to use the folders", error->message,
              table->path);
    return TABLE_CONFLICTS;
}

static Verdict with_label_column(const LabelTable *table, const Overlap *overlap, FolderTraits folders, Error *error) {
    Comparison labels = compare(overlap, table->labels, table->label_count);
    if (!labels.conflict) return TABLE_AGREES;
    if (folders.serial && labels.folders > 2 * labels.values) return TABLE_DECIDES; /* a folder for each patient, say */

    /* A column that was only guessed to be the label may as well hold the camera's name. */
    bool stands_alone = table->text.columns == 2 + (table->split >= 0);
    if (!table->label_is_named && (folders.echoed || !(folders.serial || stands_alone))) return TABLE_AGREES;
    error_set(error, STATUS_BAD_INPUT, "%s:%d: its labels do not match the class folders", table->path,
              labels.conflict->line);
    return conflict(table, error);
}

static Verdict with_overlap(LabelTable *table, const Overlap *overlap, const DataRequest *request, Error *error) {
    bool clear = columns_find_labels(table, request, error), asked = table_is_given(request) || request->label_columns;
    if (clear && table->label_count == 0) {
        bool gives_splits = table->split >= 0 || table->role > ROLE_TRAIN;
        return asked && !gives_splits ? TABLE_DECIDES : TABLE_AGREES;
    }
    FolderTraits folders = traits_of(overlap, table);
    if (asked || folders.containers || (clear && request->multi_label)) return TABLE_DECIDES;
    if (clear) return with_label_column(table, overlap, folders, error);
    return !folders.echoed && (folders.serial || table->label_is_named) ? conflict(table, error) : TABLE_AGREES;
}

Verdict verdict_on(LabelTable *table, const Gathering *folders, Error *error) {
    Overlap overlap = find_overlap(table, folders);
    Verdict verdict = table->role == ROLE_TRAIN ? TABLE_DECIDES : TABLE_IS_ELSEWHERE;
    if (2 * overlap.count >= columns_sample_count(table))
        verdict = with_overlap(table, &overlap, folders->request, error);
    free(overlap.rows);
    free(overlap.folders);
    return verdict;
}
