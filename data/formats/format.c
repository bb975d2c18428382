#include "data/formats/format.h"

#include "base/file.h"
#include "base/heap.h"
#include "base/text.h"
#include "data/blob.h"
#include "data/bytes.h"
#include "data/image/image.h"

#include <errno.h>
#include <unistd.h>

/* The first that holds wins, so a table of notes beside class folders is not taken for the data. */
static const Format *const formats[] = {&digits_format, &synthetic_format, &idx_format, &npz_format,
                                        &cifar_format,  &folders_format,   &csv_format, NULL};

enum { SEARCH_DEPTH = 3, MAX_PLACES = 200 };

static void add_files(Place *place, const Entries *files, Role inherited) {
    for (int i = 0; i < files->count; i++)
        if (!image_named(files->items[i].name)) entries_add(&place->files, heap_copy(files->items[i].path), inherited);
}

static bool place_open(const char *path, Place *place, Error *error) {
    *place = (Place){.path = heap_copy(path), .single_file = !file_is_folder(path)};
    if (place->single_file) {
        entries_add(&place->files, heap_copy(path), ROLE_NONE);
        return true;
    }
    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/'; length--) place->path[length - 1] = 0;
    if (!listing_read(place->path, &place->listing, error)) return false;
    add_files(place, &place->listing.files, ROLE_NONE);
    for (int i = 0; i < place->listing.folders.count; i++) {
        const Entry *folder = &place->listing.folders.items[i];
        Listing inner;
        if (folder->role == ROLE_NONE) continue;
        if (!listing_read(folder->path, &inner, error)) return false;
        add_files(place, &inner.files, folder->role);
        listing_free(&inner);
    }
    return true;
}

void place_free(Place *place) {
    free(place->path);
    listing_free(&place->listing);
    entries_free(&place->files);
    *place = (Place){0};
}

bool place_has_file(const Place *place, bool (*test)(const Entry *file)) {
    for (int i = 0; i < place->files.count; i++)
        if (test(&place->files.items[i])) return true;
    return false;
}

typedef struct {
    const Format *format;
    Place found;
    int places;
} Search;

static const Format *format_at(const Place *place) {
    const Format *const *format = formats;
    while (*format && !((*format)->holds && (*format)->holds(place))) format++;
    return *format;
}

static bool search_from(const char *path, int depth, Search *search, Error *error) {
    Place place;
    search->places++;
    bool fine = place_open(path, &place, error);
    const Format *format = fine ? format_at(&place) : NULL;
    if (format && !search->format) {
        search->format = format;
        search->found = place;
        return true;
    }
    if (format)
        fine =
            fail(error, "found more than one data set, %s and %s; give --data one of them", search->found.path, path);
    for (int i = 0; fine && depth < SEARCH_DEPTH && search->places < MAX_PLACES && i < place.listing.folders.count; i++)
        fine = search_from(place.listing.folders.items[i].path, depth + 1, search, error);
    place_free(&place);
    return fine;
}

/* NULL unless the file is a usual mistake. */
static const char *advice_for_file(const char *path) {
    Head head = blob_head(path);
    if (image_recognized(head.bytes, head.size)) return "images need a folder for each class, as in photos/cat/1.jpg";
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
                advice ? advice
                       : "expected IDX files, .npz, CIFAR binary, CSV, or a folder of JPEG or PNG for each class");
}

bool format_find(const char *path, const Format **format, Place *place, Error *error) {
    *place = (Place){0};
    Suggestion suggestion = {.typed = path};
    for (const Format *const *built_in = formats; !(*built_in)->holds; built_in++) {
        *format = *built_in;
        if (strcmp(path, (*format)->name) == 0) return true;
        suggestion_consider(&suggestion, (*format)->name);
    }
    if (access(path, R_OK) != 0) return fail(error, "cannot read %s: %s%s", path, strerror(errno), suggestion.advice);

    Search search = {0};
    bool fine = search_from(path, 0, &search, error);
    *format = search.format;
    *place = search.found;
    return fine && (search.format || refuse_unknown(path, error));
}
