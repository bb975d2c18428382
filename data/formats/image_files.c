/* A data set of image files. Their labels come from the folders that they lie in, from tables, or from both:
 *
 *     train_images/7.jpg    train.csv              the table labels all images
 *     part_1/7.jpg          metadata.csv           likewise, since these folders are only parts of a download
 *     train/cat/7.jpg       val/annotations.txt    folders label the training images, and a table the others
 *     cat/7.jpg             index.csv              the table agrees with the folders, and may add the splits
 *
 * Where a table contradicts the folders and neither is clearly meant, the run stops. */
#include "base/heap.h"
#include "base/text.h"
#include "data/formats/folders.h"
#include "data/formats/label_table.h"

#include <string.h>

typedef struct {
    const DataRequest *request;
    const Place *place;
    Dataset *dataset;

    Folders folders;    /* empty if there are no class folders */
    int32_t *sample_of; /* for each image of the index, its sample in `folders` + 1, or 0 */
    LabelTable *tables; /* those that list images */
    int table_count;
    Entries given; /* --labels */
} Sources;

/* A file that is no label table is passed over, unless it was named, or is damaged and has a label table's name. */
static bool open_tables(Sources *sources, Error *error) {
    bool asked = table_is_given(sources->request);
    if (asked) entries_add(&sources->given, heap_copy(sources->request->labels), ROLE_NONE);
    const Entries *files = sources->request->labels ? &sources->given : &sources->place->tables;
    for (int i = 0; i < files->count; i++) {
        const Entry *file = &files->items[i];
        LabelTable table;
        if (label_table_open(file, sources->place->images, asked, !asked && sources->folders.samples.count > 0, &table,
                             error)) {
            *APPEND(sources->tables, sources->table_count) = table;
            continue;
        }
        bool damaged = table.text.is_damaged;
        label_table_free(&table);
        if (asked || (damaged && (file->role != ROLE_NONE || name_has_word(file->name, "metadata label*"))))
            return false;
    }
    return true;
}

static void note_table(const LabelTable *table, Dataset *dataset) {
    char text[256] = "";
    if (table->label_count > 1) PHRASE_ADD(text, "", "%d columns", table->label_count);
    else if (table->titles) PHRASE_ADD(text, "", "column '%.60s'", row_cell(table->titles, table->labels[0]));
    else PHRASE_ADD(text, "", "column %d", table->labels[0] + 1);
    dataset_note(dataset, "labels are from %s of %s%s", text, table->path,
                 table->split < 0 ? "" : ", which also gives the splits");
}

/* Competitions publish a test table with all columns but the label. */
static bool gather(Sources *sources, LabelTable *table, bool others_are_titled, Gathering *gathering, Error *error) {
    bool clear = columns_find_labels(table, sources->request, error);
    bool unlabelled = table->role == ROLE_TEST && others_are_titled && table->titles && !table->label_is_named;
    bool filled = false;
    for (int32_t i = 0; i < table->count && table->label_count; i++)
        filled |= !label_is_missing(row_cell(&table->rows[i], table->labels[0]));
    if (unlabelled || (clear && (table->label_count == 0 || (!filled && table->role == ROLE_TEST)))) {
        dataset_note(sources->dataset, "%s has no labels", table->path);
        return true;
    }
    if (!clear || !label_table_gather(table, gathering, error)) return false;
    note_table(table, sources->dataset);
    return true;
}

static void note_gathering(const Gathering *gathering, Dataset *dataset) {
    dataset->skipped += gathering->missing;
    if (gathering->missing)
        dataset_note(dataset, "skipped %d row%s whose image is missing", gathering->missing,
                     plural(gathering->missing));
    if (gathering->unlabelled)
        dataset_note(dataset, "left out %d test row%s without a label", gathering->unlabelled,
                     plural(gathering->unlabelled));
}

static void note_unlisted(const Gathering *gathering, Dataset *dataset) {
    int32_t count = 0, first = 0;
    for (int32_t i = 0; i < gathering->images->count; i++)
        if (!gathering->sample_of[i] && count++ == 0) first = i;
    if (count)
        dataset_note(dataset, "ignored %d image%s without a label, such as %s", count, plural(count),
                     gathering->images->items[first].path);
}

/* A list of names without labels, such as test.txt beside labels.csv, only assigns a split. */
static void apply_splits(const LabelTable *table, const ImageIndex *images, const int32_t *sample_of, Samples *samples,
                         Dataset *dataset) {
    int32_t moved = 0;
    for (const TableRow *row = table->rows; row < table->rows + table->count; row++) {
        Error ignored;
        Role role = label_table_role(table, row);
        int32_t image = role > ROLE_TRAIN ? label_table_image(table, row, images, &ignored) : IMAGE_MISSING;
        if (image < 0 || !sample_of[image]) continue;
        samples->items[sample_of[image] - 1].role = role;
        moved++;
    }
    if (moved) dataset_note(dataset, "%s sets %d image%s aside from training", table->path, moved, plural(moved));
}

/* A table of further facts about the images often lies beside the one with their labels. */
static bool is_outdone(const Sources *sources, LabelTable *table) {
    Error ignored;
    if (columns_find_labels(table, sources->request, &ignored)) return false;
    for (LabelTable *other = sources->tables; other < sources->tables + sources->table_count; other++)
        if (other->role == table->role && columns_find_labels(other, sources->request, &ignored) && other->label_count)
            return true;
    return false;
}

/* Tables with a role come first. Those without one are not needed if there is one for training. */
static bool read_tables(Sources *sources, Samples *samples, Error *error) {
    const ImageIndex *images = sources->place->images;
    Gathering gathering = {
        .request = sources->request, .images = images, .samples = samples, .sample_of = NEW(int32_t, images->count)};
    bool fine = true, titled = false, trains = false;
    for (int turn = ROLE_TRAIN; turn <= ROLES; turn++)
        for (LabelTable *table = sources->tables; fine && table < sources->tables + sources->table_count; table++) {
            if (table->role != (Role)(turn % ROLES)) continue;
            if ((table->role == ROLE_NONE && trains) || is_outdone(sources, table))
                dataset_note(sources->dataset, "ignored %s", table->path);
            else fine = gather(sources, table, titled, &gathering, error);
            titled |= table->label_is_named;
            trains |= table->role == ROLE_TRAIN && table->label_count > 0;
        }
    for (const LabelTable *table = sources->tables; fine && table < sources->tables + sources->table_count; table++)
        if (table->label_count == 0) apply_splits(table, images, gathering.sample_of, samples, sources->dataset);
    note_gathering(&gathering, sources->dataset);
    note_unlisted(&gathering, sources->dataset);
    free(gathering.sample_of);
    return fine && (samples->count > 0 ||
                    fail(error, "%s: it names images, but gives none of them a label", sources->tables->path));
}

static bool has_role(const Samples *samples, Role role) {
    for (int32_t i = 0; i < samples->count; i++)
        if (samples->items[i].role == role) return true;
    return false;
}

/* By its name, or else by the folder of its first image. */
static Role role_of_table(const LabelTable *table, const ImageIndex *images) {
    Error ignored;
    int32_t image = label_table_image(table, table->rows, images, &ignored);
    return table->role != ROLE_NONE || image < 0 ? table->role : images->items[image].role;
}

/* The folders are the classes. Tables add the splits that the folders lack. */
static bool complete_folders(Sources *sources, const Verdict *verdicts, Gathering gathering, Error *error) {
    Samples *samples = gathering.samples;
    bool unsplit = !has_role(samples, ROLE_VALIDATION) && !has_role(samples, ROLE_TEST);
    for (int i = 0; i < sources->table_count; i++) {
        LabelTable *table = &sources->tables[i];
        Role role = role_of_table(table, gathering.images);
        if (verdicts[i] == TABLE_IS_ELSEWHERE && role > ROLE_TRAIN && !has_role(samples, role)) {
            if (!gather(sources, table, false, &gathering, error)) return false;
        } else if (verdicts[i] == TABLE_AGREES && unsplit && (table->split >= 0 || table->role > ROLE_TRAIN))
            apply_splits(table, gathering.images, sources->sample_of, samples, sources->dataset);
        else dataset_note(sources->dataset, "the folders are the classes, so %s is not used", table->path);
    }
    const Entries *files = &sources->place->tables;
    for (int i = 0; i < files->count && !sources->request->labels; i++)
        if (files->items[i].role == ROLE_VALIDATION && !has_role(samples, ROLE_VALIDATION) &&
            !imagenet_add_bare_list(&files->items[i], sources->place->images, samples, sources->dataset, error))
            return false;
    imagenet_name_numbers(samples);
    note_gathering(&gathering, sources->dataset);
    return true;
}

/* A folder that a table has labelled after all, such as val/, was not ignored. */
static void note_ignored(Sources *sources) {
    Entries *ignored = &sources->folders.ignored;
    const Samples *samples = &sources->folders.samples;
    int kept = 0;
    for (int i = 0; i < ignored->count; i++) {
        size_t length = strlen(ignored->items[i].path);
        bool used = false;
        for (int32_t n = samples->count - 1; n >= 0 && samples->items[n].table && !used && ignored->items[i].role; n--)
            used = strncmp(samples->items[n].path, ignored->items[i].path, length) == 0;
        if (used) free(ignored->items[i].path);
        else ignored->items[kept++] = ignored->items[i];
    }
    ignored->count = kept;
    folders_note_ignored(&sources->folders, sources->dataset);
}

static bool number_and_split(Samples *samples, LabelStyle style, const Sources *sources, Error *error) {
    if (!samples_number(samples, style, sources->request, sources->dataset, error)) return false;
    samples_to_splits(samples, sources->dataset);
    return true;
}

static bool read_by_tables(Sources *sources, Error *error) {
    Samples samples = {0};
    sources->dataset->format = label_table_format.name;
    bool fine =
        read_tables(sources, &samples, error) && number_and_split(&samples, LABELS_MAY_BE_CODES, sources, error);
    samples_free(&samples);
    return fine;
}

/* Folders such as part_1 and part_2 are hardly classes if a table that cannot be read lies beside them. */
static bool check_not_parts(const Sources *sources, Error *error) {
    const Samples *samples = &sources->folders.samples;
    const char *first = samples->items[0].label, *last = samples->items[samples->count - 1].label;
    if (sources->request->labels || sources->table_count || !folder_is_container(first) ||
        !names_differ_only_in_digits(first, last))
        return true;
    for (const Entry *file = sources->place->files.items;
         file < sources->place->files.items + sources->place->files.count; file++)
        if (name_has_extension(file->name, "csv tsv json jsonl xls xlsx ods parquet mat"))
            return fail(
                error,
                "%s: '%s' looks like a part of a download, not a class; if %s has the labels, save them as CSV with a "
                "column of file names, and else add --labels " NO_LABEL_TABLE,
                sources->place->path, first, file->path);
    return true;
}

static bool weigh_tables_and_folders(Sources *sources, Error *error) {
    Samples *samples = &sources->folders.samples;
    sources->sample_of = NEW(int32_t, sources->place->images->count);
    for (int32_t i = 0; i < samples->count && sources->table_count; i++) {
        int32_t image = image_index_of_path(sources->place->images, samples->items[i].path);
        if (image >= 0) sources->sample_of[image] = i + 1;
    }
    Gathering gathering = {.request = sources->request,
                           .images = sources->place->images,
                           .samples = samples,
                           .sample_of = sources->sample_of};
    Verdict *verdicts = NEW(Verdict, sources->table_count), strongest = TABLE_IS_ELSEWHERE;
    for (int i = 0; i < sources->table_count && strongest != TABLE_CONFLICTS; i++) {
        verdicts[i] = verdict_on(&sources->tables[i], &gathering, error);
        if (verdicts[i] > strongest) strongest = verdicts[i];
    }
    /* A table that was named must be used. If it lists other images and is for no split, those are the set. */
    if (strongest == TABLE_IS_ELSEWHERE && table_is_given(sources->request) &&
        role_of_table(sources->tables, gathering.images) == ROLE_NONE)
        strongest = TABLE_DECIDES;
    bool fine = strongest == TABLE_DECIDES
                    ? read_by_tables(sources, error)
                    : strongest != TABLE_CONFLICTS && complete_folders(sources, verdicts, gathering, error);
    free(verdicts);
    if (!fine || strongest == TABLE_DECIDES) return fine;
    note_ignored(sources);
    return number_and_split(samples, LABELS_ARE_NAMES, sources, error);
}

static bool read_sources(Sources *sources, bool try_folders, Error *error) {
    Error about_folders = {0};
    if (try_folders && !folders_list(sources->place, &sources->folders, &about_folders))
        folders_free(&sources->folders);
    if (!open_tables(sources, error)) return false;
    if (sources->table_count == 0 && sources->request->label_columns)
        return fail(error, "%s: --label-column needs a table that names its images; give it with --labels",
                    sources->place->path);
    if (sources->folders.samples.count > 0)
        return check_not_parts(sources, error) && weigh_tables_and_folders(sources, error);
    if (sources->table_count > 0) return read_by_tables(sources, error);
    if (!try_folders) return fail(error, "%s: changed while it was being read", sources->place->path);
    *error = about_folders;
    return false;
}

static bool read_files(const Place *place, const DataRequest *request, bool try_folders, Dataset *dataset,
                       Error *error) {
    Sources sources = {.request = request, .place = place, .dataset = dataset};
    bool fine = read_sources(&sources, try_folders, error);
    folders_free(&sources.folders);
    for (int i = 0; i < sources.table_count; i++) label_table_free(&sources.tables[i]);
    free(sources.tables);
    free(sources.sample_of);
    entries_free(&sources.given);
    return fine;
}

static bool read_with_folders(const Place *place, const DataRequest *request, Dataset *dataset, Error *error) {
    return read_files(place, request, true, dataset, error);
}

static bool read_without_folders(const Place *place, const DataRequest *request, Dataset *dataset, Error *error) {
    return read_files(place, request, false, dataset, error);
}

/* A table of pixels may have a column of file names too, so some of the images must exist. */
static Match match_tables(const Place *place) {
    bool found = false;
    for (int i = place->inherited_tables; i < place->tables.count && !found; i++) {
        LabelTable table;
        Error ignored;
        found = label_table_open(&place->tables.items[i], place->images, false, true, &table, &ignored);
        label_table_free(&table);
    }
    return found ? MATCH_SURE : MATCH_NONE;
}

const Format folders_format = {.name = "class folders", .match = folders_match, .read = read_with_folders};
const Format label_table_format = {.name = "label table", .match = match_tables, .read = read_without_folders};
