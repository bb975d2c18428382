#include "data/formats/find.h"

#include "base/counting.h"
#include "base/file.h"
#include "base/heap.h"
#include "base/text.h"
#include "data/blob.h"
#include "data/bytes.h"
#include "data/formats/array.h"
#include "data/formats/folders.h"
#include "data/image/image.h"
#include "data/steps.h"

#include <errno.h>
#include <unistd.h>

static const char BUILT_IN[] = "built in";
static const Format *const built_in[] = {&digits_format, &synthetic_format};

/* Of equal matches at one place, the first wins. */
static const Format *const formats[] = {&idx_format,     &npz_format,         &cifar_format,
                                        &folders_format, &label_table_format, &csv_format};

enum { SEARCH_DEPTH = 3, MAX_PLACES = 200 };

typedef struct {
    Place place;
    const Format *format;
    Match match;
} Candidate;

/* The best candidate in a tree of folders, and the one that came closest to it. */
typedef struct {
    Candidate best;
    char *rival; /* what it is and where */
    Match rival_match;
} Finding;

typedef struct {
    ImageIndex images;
    int places;
    bool only_folders; /* --labels has said what the labels are, so only their images are looked for */
} Search;

static void finding_free(Finding *finding) {
    place_free(&finding->best.place);
    free(finding->rival);
    *finding = (Finding){0};
}

/* Names the file too, if there is one that would match on its own. */
static char *describe(const Place *place, const Format *format) {
    const char *path = place->path;
    for (int i = place->files.count - 1; i >= 0 && format != &folders_format && format != &label_table_format; i--)
        if (format->match(&(Place){.path = place->path, .files = {place->files.items + i, 1}}))
            path = place->files.items[i].path;
    return heap_format("%s (%s)", path, format->name);
}

static void add_rival(Finding *finding, const Place *place, const Format *format, Match match) {
    if (match <= finding->rival_match) return;
    free(finding->rival);
    finding->rival = describe(place, format);
    finding->rival_match = match;
}

/* Uses up `other`. Sets in different folders are rivals in earnest unless one of them is weak. */
static void merge(Finding *finding, Finding *other) {
    if (other->best.match > finding->best.match) {
        Finding former = *finding;
        *finding = *other;
        *other = former;
    }
    Match match = other->best.match >= MATCH_LIKELY ? finding->best.match : other->best.match;
    bool only_text = other->best.format == &csv_format && match < finding->best.match; /* such as a list of names */
    if (!only_text) add_rival(finding, &other->best.place, other->best.format, match);
    finding_free(other);
}

/* One set is often shipped in several forms, so only class folders and a file of arrays are rivals in earnest. */
static void match_formats(Finding *finding, bool only_folders) {
    Candidate *best = &finding->best;
    Match matches[COUNT_OF(formats)], of_folders = MATCH_NONE;
    for (int i = 0; i < COUNT_OF(formats); i++) {
        bool excluded = formats[i] == &label_table_format && of_folders >= MATCH_LIKELY;
        matches[i] =
            excluded || (only_folders && formats[i] != &folders_format) ? MATCH_NONE : formats[i]->match(&best->place);
        if (formats[i] == &folders_format) of_folders = matches[i];
        if (matches[i] > best->match) best->match = matches[i], best->format = formats[i];
    }
    bool of_images = best->format == &folders_format || best->format == &label_table_format;
    for (int i = 0; i < COUNT_OF(formats); i++) {
        if (!matches[i] || formats[i] == best->format || (of_images && formats[i] == &folders_format)) continue;
        bool earnest =
            matches[i] == MATCH_SURE && of_folders == MATCH_SURE && (of_images || formats[i] == &folders_format);
        if (earnest) add_rival(finding, &best->place, formats[i], MATCH_SURE);
        else if (best->match > MATCH_WEAK && formats[i] != &csv_format)
            add_rival(finding, &best->place, formats[i], MATCH_WEAK);
    }
}

static bool is_clear(const Finding *finding) { return finding->best.match > finding->rival_match; }

/* Class folders below a label table are read with that table in hand. Anything else below is mostly a part of what was
 * found here, and counts only where that is weak. Uses up `below`. */
static void weigh_below(Finding *here, Finding *below) {
    bool folders = below->best.format == &folders_format && below->best.match == MATCH_SURE;
    bool table = here->best.format == &label_table_format;
    if (!here->best.match || (table && folders && is_clear(below))) {
        finding_free(here);
        *here = *below;
    } else if (!table && (folders || (here->best.match == MATCH_WEAK && below->best.match > MATCH_WEAK))) {
        if (here->best.match == MATCH_LIKELY) here->best.match = MATCH_WEAK;
        merge(here, below);
    } else finding_free(below);
}

static bool search_from(const char *path, const Place *parent, int depth, Search *search, Finding *finding,
                        Error *error) {
    *finding = (Finding){0};
    const Place *place = &finding->best.place;
    search->places++;
    if (!place_open(path, parent, &search->images, &finding->best.place, error)) return false;
    match_formats(finding, search->only_folders);
    if ((finding->best.format == &folders_format && finding->best.match > MATCH_WEAK) || depth == SEARCH_DEPTH)
        return true;

    Finding below = {0};
    bool fine = true;
    for (int i = 0; fine && search->places < MAX_PLACES && i < place->listing.folders.count; i++) {
        Finding inner;
        fine = search_from(place->listing.folders.items[i].path, place, depth + 1, search, &inner, error) ||
               finding->best.match;
        merge(&below, &inner);
    }
    weigh_below(finding, &below);
    return fine;
}

/* NULL unless the file is a usual mistake. */
static const char *advice_for_file(const char *path) {
    Head head = blob_head(path);
    if (image_recognized(head.bytes, head.size))
        return "images need a folder for each class, as in photos/cat/1.jpg, or a table of their labels (--labels)";
    if (name_has_extension(path, "zip tar tgz xz bz2 7z rar") || strstr(path, ".tar.")) return "unpack archives first";
    if (name_has_extension(path, "xls xlsx ods")) return "save a spreadsheet as CSV first";
    if (BYTES_START_WITH(head.bytes, head.size, "\x80"))
        return "Python pickles cannot be read; for CIFAR, take the binary version";
    if (BYTES_START_WITH(head.bytes, head.size, "\x93NUMPY"))
        return "save images and labels together, with numpy.savez()";
    return NULL;
}

static bool refuse_unknown(const char *path, Error *error) {
    FileMap map = {0};
    if (!file_is_folder(path) && !file_map(path, &map, error)) return false; /* a pipe cannot be looked at twice */
    file_unmap(&map);
    Listing listing = {0};
    bool folder = file_is_folder(path) && listing_read(path, &listing, error);
    const char *advice = folder ? NULL : advice_for_file(path);
    for (int i = 0; i < listing.files.count && !advice; i++) advice = advice_for_file(listing.files.items[i].path);
    if (folder ? listing.files.count + listing.folders.count == 0 : blob_head(path).size == 0) advice = "it is empty";
    listing_free(&listing);
    return fail(error, "%s: no data set found: %s", path,
                advice
                    ? advice
                    : "expected IDX files, .npz, CIFAR binary, CSV, or images in class folders or with a label table");
}

/* With a table named, the only question is whether there are class folders beside it. */
static bool settle_on_table(const DataRequest *request, Search *search, Finding *finding, Error *error) {
    if (!file_is_folder(request->path))
        return fail(error, "%s: with --labels, --data must be the folder of the images", request->path);
    if (finding->best.format == &folders_format && is_clear(finding)) return true;
    finding_free(finding);
    finding->best = (Candidate){.format = &label_table_format, .match = MATCH_SURE};
    return place_open(request->path, NULL, &search->images, &finding->best.place, error);
}

static bool find(const DataRequest *request, Search *search, Finding *finding, Error *error) {
    const char *path = request->path;
    Suggestion suggestion = {.typed = path};
    for (int i = 0; i < COUNT_OF(built_in); i++) {
        finding->best.format = built_in[i];
        if (strcmp(path, built_in[i]->name) == 0)
            return !request->labels || fail(error, "--labels needs --data, the folder of the images");
        suggestion_consider(&suggestion, built_in[i]->name);
    }
    if (access(path, R_OK) != 0) return fail(error, "cannot read %s: %s%s", path, strerror(errno), suggestion.advice);

    search->only_folders = request->labels != NULL;
    if (!search_from(path, NULL, 0, search, finding, error)) return false;
    if (request->labels && strcmp(request->labels, NO_LABEL_TABLE) != 0)
        return settle_on_table(request, search, finding, error);
    if (!finding->best.match) return refuse_unknown(path, error);
    if (is_clear(finding)) return true;
    char *best = describe(&finding->best.place, finding->best.format);
    bool folders = finding->best.format == &folders_format, rival_folders = strstr(finding->rival, folders_format.name);
    error_set(error, STATUS_BAD_INPUT, "found more than one data set, %s and %s; give --data one of them%s", best,
              finding->rival,
              folders != rival_folders ? ", or add --labels " NO_LABEL_TABLE " to take the class folders" : "");
    free(best);
    return false;
}

static void move_split(Split *from, Split *to) {
    split_free(to);
    *to = *from;
    *from = (Split){0};
}

/* A single file of one split is what the person wants to train on, whatever its name. */
static bool settle_roles(const Place *place, const DataRequest *request, Dataset *dataset, Error *error) {
    if (dataset->test.count == 0 && dataset->validation.count > 0) {
        move_split(&dataset->validation, &dataset->test);
        dataset->test_is_validation = true;
    }
    if (dataset->train.count > 0 || (request->test_only && dataset->test.count > 0)) return true;
    if (!place->single_file || dataset->test.count == 0 || dataset->validation.count > 0)
        return fail(error, "the training split is missing");
    move_split(&dataset->test, &dataset->train);
    dataset->test_is_validation = false;
    return true;
}

static void note_files(ImageShape input, Dataset *dataset) {
    dataset_note(dataset, "images are read as %s and fitted to the model's %dx%d",
                 input.c == 1   ? "grey"
                 : input.c == 3 ? "RGB"
                                : "bands",
                 input.h, input.w);
}

static bool check_shapes(ImageShape input, Dataset *dataset, Error *error) {
    Role first = dataset->train.count ? ROLE_TRAIN : ROLE_TEST;
    const Originals *originals = &dataset_split_for(dataset, first)->originals;
    ImageShape from = originals->shape;
    if (originals->paths) {
        note_files(input, dataset);
        return true;
    }
    for (Role role = ROLE_VALIDATION; role <= ROLE_TEST; role++) {
        const Split *split = dataset_split_for(dataset, role);
        ImageShape other = split->originals.shape;
        if (split->count && !image_shapes_equal(from, other))
            return fail(error, "its %s images are %dx%dx%d, but its %s images are %dx%dx%d", role_name(first), from.c,
                        from.h, from.w, role_name(role), other.c, other.h, other.w);
    }
    if (!image_converts(from.c, input.c))
        return fail(error,
                    "its %dx%dx%d images do not fit the model's input, %dx%dx%d: only grey and RGB are converted",
                    from.c, from.h, from.w, input.c, input.h, input.w);
    if (!image_shapes_equal(from, input))
        dataset_note(dataset, "images are converted from %dx%dx%d to the model's %dx%dx%d", from.c, from.h, from.w,
                     input.c, input.h, input.w);
    return true;
}

static bool read_found(const Finding *finding, const DataRequest *request, Dataset *dataset, Error *error) {
    const Format *format = finding->best.format;
    const Place *place = &finding->best.place;
    bool has_columns = format == &folders_format || format == &label_table_format || format == &csv_format;
    if (request->label_columns && !has_columns)
        return fail(error, "%s: --label-column is for tables, and this set is %s", request->path, format->name);
    dataset->format = format->match ? format->name : BUILT_IN;
    if (finding->rival) dataset_note(dataset, "ignored %s", finding->rival);
    if (!format->read(place, request, dataset, error)) return false;
    if (request->multi_label && !dataset->label_sets)
        return fail(error, "%s: --multi-label needs a table, class folders, or arrays with a 0 or 1 for each class",
                    request->path);
    return (settle_roles(place, request, dataset, error) && flat_unfold(request->shape, dataset, error) &&
            check_shapes(request->shape, dataset, error) && survey_files(request, dataset, error)) ||
           fail(error, "%s: %s", request->path, error->message);
}

bool find_and_read(const DataRequest *request, Dataset *dataset, Error *error) {
    Search search = {.images.given = request->path};
    Finding finding = {0};
    bool fine = find(request, &search, &finding, error) && read_found(&finding, request, dataset, error);
    finding_free(&finding);
    image_index_free(&search.images);
    return fine;
}

bool find_unlabelled(const DataRequest *request, char *const *paths, int count, Dataset *dataset, Error *error) {
    DataRequest fixed = *request;
    fixed.test_only = true;
    note_files(request->shape, dataset);
    return folders_read_unlabelled(paths, count, dataset, error) && survey_files(&fixed, dataset, error);
}

bool dataset_is_built_in(const Dataset *dataset) { return dataset->format == BUILT_IN; }
