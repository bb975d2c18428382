/* A folder of images for each class, as torchvision's ImageFolder reads them:
 *
 *     photos/cat/1.jpg        or        photos/train/cat/1.jpg   beside   photos/test/cat/7.jpg  or  photos/val/...
 *
 * Classes are numbered in sorted order, and images may lie at any depth inside theirs. Test folders are matched to
 * the classes by name. */
#include "base/file.h"
#include "base/heap.h"
#include "data/blob.h"
#include "data/formats/classes.h"
#include "data/image/image.h"

#include <string.h>

enum { MAX_DEPTH = 8 };

/* Whatever is named as an image counts, so that a damaged one is reported and not passed over. */
static bool is_image(const Entry *file) {
    if (image_named(file->name)) return true;
    Head head = blob_head(file->path);
    return image_recognized(head.bytes, head.size);
}

static bool any_image(const Entries *files) {
    for (int i = 0; i < files->count; i++)
        if (is_image(&files->items[i])) return true;
    return false;
}

/* Whether there is an image from `least` to `most` levels below the folder's own files. */
static bool has_images(const char *folder, int least, int most) {
    Listing listing;
    Error ignored;
    if (!listing_read(folder, &listing, &ignored)) return false;
    bool found = least <= 0 && any_image(&listing.files);
    for (int i = 0; i < listing.folders.count && most > 0 && !found; i++)
        found = has_images(listing.folders.items[i].path, least - 1, most - 1);
    listing_free(&listing);
    return found;
}

static bool has_class_folders(const char *folder) { return has_images(folder, 1, 3); }

/* A class may be called "train" too, but it holds its images directly. */
static bool is_split(const Entry *folder) { return folder->role != ROLE_NONE && has_class_folders(folder->path); }

static bool any_split(const Entries *folders) {
    for (int i = 0; i < folders->count; i++)
        if (is_split(&folders->items[i])) return true;
    return false;
}

static bool is_whole_set(const char *folder) {
    Listing listing;
    Error ignored;
    bool whole = listing_read(folder, &listing, &ignored) && any_split(&listing.folders);
    listing_free(&listing);
    return whole;
}

/* A lone folder with folders of images inside is a wrapper, not a class. */
static bool holds(const Place *place) {
    const Entries *folders = &place->listing.folders;
    if (any_split(folders)) return true;
    const Entry *first = NULL;
    for (int i = 0; i < folders->count; i++) {
        if (!has_images(folders->items[i].path, 0, 2)) continue;
        if (is_whole_set(folders->items[i].path)) return false;
        if (first) return true;
        first = &folders->items[i];
    }
    return first && !has_class_folders(first->path);
}

typedef struct {
    Dataset *dataset;
    int32_t ignored;
    char *first_ignored;
} Walk;

static void ignore(Walk *walk, const Entry *entry) {
    if (walk->ignored++ == 0) walk->first_ignored = heap_copy(entry->path);
}

static void end_walk(Walk *walk) {
    if (walk->ignored == 1) dataset_note(walk->dataset, "ignored %s", walk->first_ignored);
    if (walk->ignored > 1)
        dataset_note(walk->dataset, "ignored %s and %d more files or folders", walk->first_ignored, walk->ignored - 1);
    free(walk->first_ignored);
}

static bool add_images(Walk *walk, const char *folder, int depth, Split *split, Error *error) {
    if (depth > MAX_DEPTH)
        return fail(error, "%s: more than %d folders deep; does a link lead in a circle?", folder, MAX_DEPTH);
    Listing listing;
    if (!listing_read(folder, &listing, error)) return false;
    for (int i = 0; i < listing.files.count; i++) {
        const Entry *file = &listing.files.items[i];
        if (is_image(file)) *APPEND(split->originals.paths, split->stored) = heap_copy(file->path);
        else ignore(walk, file);
    }
    bool fine = true;
    for (int i = 0; i < listing.folders.count && fine; i++)
        fine = add_images(walk, listing.folders.items[i].path, depth + 1, split, error);
    listing_free(&listing);
    return fine;
}

/* The first split to be read defines the classes. */
static bool add_class(Walk *walk, const Entry *folder, bool defines, Split *split, Error *error) {
    Dataset *dataset = walk->dataset;
    if (!add_images(walk, folder->path, 0, split, error)) return false;
    if (split->count == split->stored) {
        if (defines) ignore(walk, folder);
        return true;
    }
    int32_t label = dataset->class_count;
    if (defines) *APPEND(dataset->class_names, dataset->class_count) = heap_copy(folder->name);
    else if (!classes_find(dataset, folder->name, &label, error))
        return fail(error, "%s: %s", folder->path, error->message);
    while (split->count < split->stored) *APPEND(split->labels, split->count) = label;
    return true;
}

static bool add_split(Walk *walk, const char *path, Split *split, Error *error) {
    Listing listing;
    if (!listing_read(path, &listing, error)) return false;
    const Entry *folders = listing.folders.items;
    bool fine = true, defines = walk->dataset->class_count == 0;
    if (listing.folders.count == 1 && is_split(folders)) /* train/train/, as archives unpack */
        fine = add_split(walk, folders->path, split, error);
    else
        for (int i = 0; i < listing.folders.count && fine; i++)
            fine = add_class(walk, &folders[i], defines, split, error);
    for (int i = 0; i < listing.files.count; i++)
        if (image_named(listing.files.items[i].name)) ignore(walk, &listing.files.items[i]);
    listing_free(&listing);
    return fine;
}

/* Competitions put test images without labels into one folder, such as test/images, for ImageFolder's sake. */
static bool lacks_labels(const Entry *split) {
    Listing listing;
    Error ignored;
    if (split->role == ROLE_TRAIN || !listing_read(split->path, &listing, &ignored)) return false;
    const Entry *only = listing.folders.count == 1 ? listing.folders.items : NULL;
    bool lacks = only && name_has_word(only->name, "test* val images unknown unlabel*") && !is_split(only);
    listing_free(&listing);
    return lacks;
}

static bool add_named_splits(Walk *walk, const Entries *folders, Error *error) {
    Cast cast = {0};
    for (const Entry *folder = folders->items; folder < folders->items + folders->count; folder++)
        if (is_split(folder) && !lacks_labels(folder) && !cast_add(&cast, folder, error)) return false;
    const Entry *train = cast_train(&cast), *test = cast_test(&cast);
    for (int i = 0; i < folders->count; i++)
        if (&folders->items[i] != train && &folders->items[i] != test) ignore(walk, &folders->items[i]);
    return (!train || add_split(walk, train->path, &walk->dataset->train, error)) &&
           (!test || add_split(walk, test->path, &walk->dataset->test, error));
}

static bool add_only_split(Walk *walk, const Place *place, const DataRequest *request, Error *error) {
    const Entries *folders = &place->listing.folders;
    int with_role = 0;
    for (int i = 0; i < folders->count; i++) with_role += folders->items[i].role != ROLE_NONE;
    if (with_role == folders->count)
        return fail(error, "%s: its images need a folder for each class, as in train/cat/1.jpg",
                    folders->items[0].path);

    const char *slash = strrchr(place->path, '/'), *name = slash ? slash + 1 : place->path;
    bool for_test = strcasecmp(name, "test") == 0 || name_has_word(name, "testing val valid validation");
    return add_split(walk, place->path, for_test && request->test_only ? &walk->dataset->test : &walk->dataset->train,
                     error);
}

static bool read_set(const Place *place, const DataRequest *request, Dataset *dataset, Error *error) {
    Walk walk = {.dataset = dataset};
    bool fine = any_split(&place->listing.folders) ? add_named_splits(&walk, &place->listing.folders, error)
                                                   : add_only_split(&walk, place, request, error);
    end_walk(&walk);
    return fine;
}

const Format folders_format = {.name = "class folders", .holds = holds, .read = read_set};

static bool add_file_or_folder(Walk *walk, const char *path, Split *split, Error *error) {
    int32_t before = split->stored;
    if (!file_is_folder(path)) *APPEND(split->originals.paths, split->stored) = heap_copy(path);
    else if (!add_images(walk, path, 0, split, error)) return false;
    return split->stored > before || fail(error, "%s: this folder has no images", path);
}

bool folders_read_unlabelled(char *const *paths, int count, Dataset *dataset, Error *error) {
    Walk walk = {.dataset = dataset};
    Split *split = &dataset->test;
    bool fine = true;
    for (int i = 0; i < count && fine; i++) fine = add_file_or_folder(&walk, paths[i], split, error);
    end_walk(&walk);
    split->count = split->stored;
    split->labels = NEW(int32_t, split->count);
    return fine;
}
