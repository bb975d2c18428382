/* CSV of pixels: an image a row, with its label. Labels are numbers from 0, or names, which are numbered in sorted
 * order. A folder may hold a file for each split, or one file may have a column that gives each row's split. */
#include "base/heap.h"
#include "data/formats/array.h"
#include "data/formats/labels.h"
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

/* Moves the row's pixels to `pixels`, which may be earlier in the sheet's own values. */
static bool read_pixels(const Sheet *sheet, int32_t row, int label_column, float *pixels, Error *error) {
    for (int column = 0; column < sheet->columns; column++) {
        float value = sheet_value(sheet, row, column);
        if (column == label_column) continue;
        if (isnan(value))
            return fail(error, "%s:%d: a pixel is '%.60s', which is not a number", sheet->path, sheet->lines[row],
                        sheet_text(sheet, row, column));
        *pixels++ = value;
    }
    return true;
}

/* Pixels may have any range. But where all rows except one keep to a usual one, that row is a slip or a row of totals.
 */
static bool check_strays(const Sheet *sheet, size_t width, Error *error) {
    for (int top = 255; top > 0; top -= 254) {
        int32_t strays = 0, stray = 0;
        float found = 0;
        bool varied = false;
        for (int32_t row = 0; row < sheet->rows && strays < 2; row++) {
            const float *value = sheet->values + row * width, *end = value + width;
            for (; value < end && *value >= 0 && *value < top + top / 510.0; value++)
                varied |= *value > 0 && *value < top;
            if (value < end) strays++, stray = row, found = *value;
        }
        if (strays == 1 && varied && sheet->rows > 1)
            return fail(error, "%s:%d: a pixel is %g, but all other rows keep from 0 to %d", sheet->path,
                        sheet->lines[stray], found, top);
    }
    return true;
}

typedef struct {
    const DataRequest *request;
    Dataset *dataset;
    Samples samples;  /* of all files, in order */
    int32_t pixels;   /* of an image in the first file; 0 before it is read */
    int label_column; /* the guess made for that file, or -1 */
} Reading;

static bool fill_split(Sheet *sheet, int label_column, Role role, Reading *reading, Error *error) {
    size_t width = (size_t)sheet->columns - 1;
    for (int32_t row = 0; row < sheet->rows; row++) {
        Sample *sample = samples_add(&reading->samples, NULL, sheet_text(sheet, row, label_column),
                                     sheet->roles ? sheet->roles[row] : role);
        sample->table = sheet->path;
        sample->line = sheet->lines[row];
        if (!read_pixels(sheet, row, label_column, sheet->values + row * width, error)) return false;
    }
    Array pixels = {.kind = 'f',
                    .value_bytes = sizeof(float),
                    .rank = 2,
                    .sizes = {sheet->rows, (int64_t)width},
                    .blob = {.bytes = (uint8_t *)sheet->values, .size = sheet->rows * width * sizeof(float)}};
    reading->pixels = (int32_t)width;
    return check_strays(sheet, width, error) && (array_to_images(&pixels, reading->request, reading->dataset,
                                                                 dataset_split_for(reading->dataset, role), error) ||
                                                 fail(error, "%s: %s", sheet->path, error->message));
}

static bool read_first(Sheet *sheet, Role role, Reading *reading, Error *error) {
    const DataRequest *request = reading->request;
    ImageShape shape;
    if (sheet->label_is_named) return fill_split(sheet, sheet->columns - 1, role, reading, error);
    if (request->label_columns) return fail(error, "%s: there is no column '%s'", sheet->path, request->label_columns);
    if (!flat_shape(sheet->columns - 1, request->shape, &shape) && flat_shape(sheet->columns, request->shape, &shape))
        return fail(error, "%s: its %d columns are all pixels, so it has no label column", sheet->path, sheet->columns);
    return guess_label_column(sheet, &reading->label_column, reading->dataset, error) &&
           fill_split(sheet, reading->label_column, role, reading, error);
}

/* Competitions publish a test file without labels. */
static bool read_further(Sheet *sheet, Role role, Reading *reading, Error *error) {
    if (!sheet->label_is_named && sheet->columns == reading->pixels) {
        dataset_note(reading->dataset, "%s has no labels, so it is not used", sheet->path);
        return true;
    }
    if (sheet->columns != reading->pixels + 1)
        return fail(error, "%s: %d columns, but the training file has %d", sheet->path, sheet->columns,
                    reading->pixels + 1);
    int label_column = sheet->label_is_named ? reading->pixels : reading->label_column;
    free(sheet->roles); /* the file's name has said it */
    sheet->roles = NULL;
    return (label_column >= 0 || guess_label_column(sheet, &label_column, reading->dataset, error)) &&
           fill_split(sheet, label_column, role, reading, error);
}

/* The first file's rows lie in one split, in the order of their samples. Moves those of another role. */
static bool move_rows(const Samples *samples, Role first, Role role, Dataset *dataset, Error *error) {
    Split *from = dataset_split_for(dataset, first), *to = dataset_split_for(dataset, role);
    bool *chosen = NEW(bool, from->count), any = false;
    for (int32_t i = 0, row = 0; row < from->count; i++)
        if (samples->items[i].role == first || samples->items[i].role >= role)
            any |= chosen[row++] = samples->items[i].role == role;
    bool fine = !any || to->count == 0 ||
                fail(error, "%s: it has %s rows, and there is a %s file too; give --data one file",
                     samples->items->table, role_name(role), role_name(role));
    if (any && fine) split_move(from, chosen, to);
    free(chosen);
    return fine;
}

static bool label_splits(Reading *reading, Role first, Error *error) {
    Dataset *dataset = reading->dataset;
    if (!samples_number(&reading->samples, LABELS_MAY_BE_INDICES, reading->request, dataset, error)) return false;
    const Sample *sample = reading->samples.items;
    for (int index = 0; index < SPLITS; index++)
        for (int32_t i = 0; i < dataset_split(dataset, index)->count; i++)
            dataset_split(dataset, index)->labels[i] = sample++->number;
    for (Role role = ROLE_TRAIN; role <= ROLE_TEST; role++)
        if (role != first && !move_rows(&reading->samples, first, role, dataset, error)) return false;
    return true;
}

static bool is_table(const Entry *file) {
    if (name_has_word(file->name, "submission")) return false;
    if (name_has_word(file->name, "csv tsv")) return true;
    Head head = blob_head(file->path);
    return file->role != ROLE_NONE && head_is_text(&head) &&
           (!strchr(file->name, '.') || name_has_word(file->name, "txt dat data"));
}

/* Pixels make long lines with few letters. */
static Match match_file(const Entry *file) {
    enum { MOST_LINES = 8 };
    if (!is_table(file)) return MATCH_NONE;
    Head head = blob_head(file->path);
    size_t lines = 0, digits = 0;
    for (size_t i = 0; i < head.size; i++)
        lines += head.bytes[i] == '\n', digits += head.bytes[i] >= '0' && head.bytes[i] <= '9';
    if (head.size < sizeof head.bytes || lines > MOST_LINES || 10 * digits < head.size) return MATCH_WEAK;
    return file->role == ROLE_TRAIN ? MATCH_SURE : MATCH_LIKELY;
}

static Match match(const Place *place) {
    if (!place->single_file) return place_match_files(place, match_file);
    Head head = blob_head(place->path);
    return head_is_text(&head) || name_has_word(place->files.items[0].name, "csv tsv") ? MATCH_WEAK : MATCH_NONE;
}

static bool read_set(const Place *place, const DataRequest *request, Dataset *dataset, Error *error) {
    Cast cast = {0};
    bool has_wide = !place->single_file && match(place) > MATCH_WEAK;
    for (const Entry *file = place->files.items; file < place->files.items + place->files.count; file++) {
        bool beside =
            has_wide && file->role == ROLE_NONE && match_file(file) == MATCH_WEAK; /* such as a list of classes */
        if ((place->single_file || is_table(file)) && !beside && !cast_add(&cast, file, error)) return false;
    }
    Reading reading = {.request = request, .dataset = dataset, .label_column = -1};
    Role first = ROLE_NONE;
    bool fine = true;
    for (Role role = ROLE_TRAIN; role <= ROLE_TEST && fine; role++) {
        const Entry *file = cast_entry(&cast, role);
        if (!file) continue;
        if (first == ROLE_NONE) first = role;
        Sheet sheet;
        fine = sheet_read(file->path, request->label_columns, &sheet, error) &&
               (role == first ? read_first : read_further)(&sheet, role, &reading, error);
        sheet_free(&sheet);
    }
    fine = fine && label_splits(&reading, first, error);
    samples_free(&reading.samples);
    return fine;
}

const Format csv_format = {.name = "CSV", .match = match, .read = read_set};
