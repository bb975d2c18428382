/* CSV: an image a row, as a label and its pixels. Labels are numbers from 0, or names, which are numbered in sorted
 * order. A folder may hold one file for training and one for testing. */
#include "base/heap.h"
#include "data/formats/array.h"
#include "data/formats/classes.h"
#include "data/formats/flat.h"
#include "data/formats/sheet.h"

#include <math.h>
#include <string.h>

static bool is_label(float value) { return value >= 0 && value < MAX_CLASSES && value == floorf(value); }

static int32_t count_words(const Sheet *sheet, int column) {
    int32_t words = 0;
    for (int32_t row = 0; row < sheet->rows; row++) words += isnan(sheet_value(sheet, row, column)) != 0;
    return words;
}

/* How many classes the column would give, or 0 if it does not look like labels: those vary, and leave few gaps. */
static int32_t plausible_classes(const Sheet *sheet, int column) {
    if (2 * count_words(sheet, column) > sheet->rows) return 1;
    int32_t *counts = NEW(int32_t, MAX_CLASSES), classes = 0, used = 0, commonest = 0, others = 0;
    for (int32_t row = 0; row < sheet->rows; row++) {
        float value = sheet_value(sheet, row, column);
        others += !is_label(value);
        if (!is_label(value)) continue;
        int32_t label = (int32_t)value;
        used += counts[label]++ == 0;
        if (label >= classes) classes = label + 1;
        if (counts[label] > commonest) commonest = counts[label];
    }
    free(counts);
    bool varied = commonest < 0.9 * sheet->rows;
    return varied && 2 * others < sheet->rows && (2 * used > classes || classes <= 10) ? classes : 0;
}

/* In a corner of the image, a pixel is either nearly constant or has many more values than there are classes. */
static bool guess_label_column(const Sheet *sheet, int *column, Dataset *dataset, Error *error) {
    int32_t first = plausible_classes(sheet, 0), last = plausible_classes(sheet, sheet->columns - 1);
    bool is_first = first && (!last || 2 * first < last), is_last = last && (!first || 2 * last < first);
    if (!is_first && !is_last)
        return fail(error, "%s: cannot tell which column is the label; name it 'label' in a header row", sheet->path);
    *column = is_first ? 0 : sheet->columns - 1;
    dataset_note(dataset, "no column of %s is named 'label', so the %s one is taken", sheet->path,
                 is_first ? "first" : "last");
    return true;
}

static void name_classes(const Sheet *sheet, int column, Dataset *dataset) {
    char **names = NEW(char *, sheet->rows);
    for (int32_t row = 0; row < sheet->rows; row++) names[row] = sheet_text(sheet, row, column);
    qsort(names, (size_t)sheet->rows, sizeof *names, compare_names);
    for (int32_t i = 0; i < sheet->rows; i++)
        if (i == 0 || strcmp(names[i], names[i - 1]) != 0)
            *APPEND(dataset->class_names, dataset->class_count) = heap_copy(names[i]);
    free(names);
}

static bool read_label(const Sheet *sheet, int32_t row, int column, const Dataset *dataset, int32_t *label,
                       Error *error) {
    const char *text = sheet_text(sheet, row, column);
    float value = sheet_value(sheet, row, column);
    if (dataset->class_count > 0) return classes_find(dataset, text, label, error);
    if (!is_label(value))
        return fail(error, "the label is '%.60s'; labels must be all names, or all whole numbers from 0 to %d", text,
                    MAX_CLASSES - 1);
    *label = (int32_t)value;
    return true;
}

/* Moves the row's pixels to `pixels`, which may be earlier in the sheet's own values. */
static bool read_pixels(const Sheet *sheet, int32_t row, int label_column, float *pixels, Error *error) {
    for (int column = 0; column < sheet->columns; column++) {
        float value = sheet_value(sheet, row, column);
        if (column == label_column) continue;
        if (isnan(value))
            return fail(error, "a pixel is '%.60s', which is not a number", sheet_text(sheet, row, column));
        if (value < 0 || value > 255)
            return fail(error, "a pixel is %g; they must run from 0 to 255, or from 0.0 to 1.0", value);
        *pixels++ = value;
    }
    return true;
}

static bool fill_split(Sheet *sheet, int label_column, ImageShape input, Dataset *dataset, Split *split, Error *error) {
    size_t width = (size_t)sheet->columns - 1;
    int32_t *labels = NEW(int32_t, sheet->rows), row = 0;
    while (row < sheet->rows && read_label(sheet, row, label_column, dataset, &labels[row], error) &&
           read_pixels(sheet, row, label_column, sheet->values + row * width, error))
        row++;
    Array pixels = {.kind = 'f',
                    .value_bytes = sizeof(float),
                    .rank = 2,
                    .sizes = {sheet->rows, (int64_t)width},
                    .blob = {(uint8_t *)sheet->values, sheet->rows * width * sizeof(float)}};
    bool fine = row == sheet->rows ? array_to_images(&pixels, input, split, error) ||
                                         fail(error, "%s: %s", sheet->path, error->message)
                                   : fail(error, "%s:%d: %s", sheet->path, sheet->lines[row], error->message);
    if (fine) memcpy(split->labels, labels, sheet->rows * sizeof *labels);
    free(labels);
    return fine;
}

static bool read_first(Sheet *sheet, int *label_column, ImageShape input, Dataset *dataset, Split *split,
                       Error *error) {
    ImageShape shape;
    *label_column = sheet->columns - 1;
    if (!sheet->label_is_named && !flat_shape(sheet->columns - 1, input, &shape) &&
        flat_shape(sheet->columns, input, &shape))
        return fail(error, "%s: its %d columns are all pixels, so it has no label column", sheet->path, sheet->columns);
    if (!sheet->label_is_named && !guess_label_column(sheet, label_column, dataset, error)) return false;
    if (2 * count_words(sheet, *label_column) >= sheet->rows) name_classes(sheet, *label_column, dataset);
    return fill_split(sheet, *label_column, input, dataset, split, error);
}

/* `label_column` is the guess made for the training file, or -1. Competitions publish a test file without labels. */
static bool read_second(Sheet *sheet, int label_column, ImageShape input, Dataset *dataset, Error *error) {
    int32_t pixels = dataset->train.originals.shape.w;
    if (!sheet->label_is_named && sheet->columns == pixels) {
        dataset_note(dataset, "%s has no labels, so it is not used", sheet->path);
        return true;
    }
    if (sheet->columns != pixels + 1)
        return fail(error, "%s: %d columns, but the training file has %d", sheet->path, sheet->columns, pixels + 1);
    if (sheet->label_is_named) label_column = pixels;
    else if (label_column < 0 && !guess_label_column(sheet, &label_column, dataset, error)) return false;
    return fill_split(sheet, label_column, input, dataset, &dataset->test, error);
}

static bool is_table(const Entry *file) {
    if (name_has_word(file->name, "submission")) return false;
    if (name_has_word(file->name, "csv tsv")) return true;
    Head head = blob_head(file->path);
    return file->role != ROLE_NONE && head_is_text(&head) &&
           (!strchr(file->name, '.') || name_has_word(file->name, "txt dat data"));
}

static bool holds(const Place *place) {
    if (!place->single_file) return place_has_file(place, is_table);
    Head head = blob_head(place->path);
    return head_is_text(&head) || name_has_word(place->files.items[0].name, "csv tsv");
}

static bool read_set(const Place *place, const DataRequest *request, Dataset *dataset, Error *error) {
    Cast cast = {0};
    for (int i = 0; i < place->files.count; i++)
        if ((place->single_file || is_table(&place->files.items[i])) && !cast_add(&cast, &place->files.items[i], error))
            return false;
    const Entry *train = cast_train(&cast), *test = cast_test(&cast);

    Sheet sheet;
    int label_column = 0;
    bool fine =
        sheet_read((train ? train : test)->path, &sheet, error) &&
        read_first(&sheet, &label_column, request->shape, dataset, train ? &dataset->train : &dataset->test, error);
    if (sheet.label_is_named) label_column = -1;
    sheet_free(&sheet);
    if (!fine || !train || !test) return fine;
    fine = sheet_read(test->path, &sheet, error) && read_second(&sheet, label_column, request->shape, dataset, error);
    sheet_free(&sheet);
    return fine;
}

const Format csv_format = {.name = "CSV", .holds = holds, .read = read_set};
