#include "data/formats/folders.h"

#include "base/file.h"
#include "base/heap.h"
#include "data/image/image.h"

#include <string.h>

static const char PAIRED_WORDS[] = "images imgs masks labels annotations segmentations gt thumbnails";

/* A glance looks less far down than reading does. */
enum { MAX_DEPTH = 8, GLANCE_DEPTH = 3 };

/* Whether there is an image from `least` to `most` levels below the folder's own files. */
static bool has_images(const char *folder, int least, int most) {
    Listing listing;
    Error ignored;
    if (!listing_read(folder, &listing, &ignored)) return false;
    bool found = false;
    for (int i = 0; i < listing.files.count && least <= 0 && !found; i++)
        found = entry_is_image(&listing.files.items[i]);
    for (int i = 0; i < listing.folders.count && most > 0 && !found; i++)
        found = has_images(listing.folders.items[i].path, least - 1, most - 1);
    listing_free(&listing);
    return found;
}

static bool has_class_folders(const Entry *folder) { return has_images(folder->path, 1, GLANCE_DEPTH); }
static bool may_be_split(const Entry *folder) { return folder->role != ROLE_NONE && has_class_folders(folder); }

bool folder_is_container(const char *name) {
    return name_has_word(name,
                         "part shard batch chunk fold folder volume vol disk disc download images imgs img photos "
                         "pictures data dataset") ||
           name_is_only_role(name);
}

/* Such a folder beside train/ is no class. */
static bool is_set_aside(const char *name) {
    return name_has_word(name, "unlabel* pred predict* inference submission* holdout eval evaluation dev extra");
}

/* Whether a subfolder of `folder` has the name of something in `other`. */
static bool shares_a_name(const Entry *folder, const char *other) {
    Listing listing;
    Error ignored;
    bool shares = false;
    listing_read(folder->path, &listing, &ignored);
    for (int i = 0; i < listing.folders.count && !shares; i++) {
        char *namesake = heap_format("%s/%s", other, listing.folders.items[i].name);
        shares = strcmp(listing.folders.items[i].name, folder->name) != 0 && file_is_folder(namesake);
        free(namesake);
    }
    listing_free(&listing);
    return shares;
}

/* The subfolders of a place that hold images. */
typedef struct {
    int count, without_role;
    const Entry *first, *second;
    const Entry *split[ROLES]; /* with that role and with class folders inside */
    const Entry *named[ROLES]; /* with that role */
    const Entry *plain[ROLES]; /* called just that, as "train" is */
    const Entry *stranger;     /* one that would be left out if there were splits, and looks like a class */
    int strangers;
} Survey;

static Survey survey_folders(const Entries *folders) {
    Survey survey = {0};
    for (int i = 0; i < folders->count; i++) {
        const Entry *folder = &folders->items[i];
        if (!has_images(folder->path, 0, GLANCE_DEPTH)) continue;
        if (survey.count++ < 2) *(survey.first ? &survey.second : &survey.first) = folder;
        bool split = may_be_split(folder);
        survey.without_role += folder->role == ROLE_NONE;
        survey.named[folder->role] = folder;
        if (name_is_only_role(folder->name)) survey.plain[folder->role] = folder;
        if (split && (!survey.split[folder->role] || name_is_only_role(folder->name)))
            survey.split[folder->role] = folder;
        if (!split && folder->role <= ROLE_TRAIN && !is_set_aside(folder->name))
            survey.stranger = folder, survey.strangers++;
    }
    return survey;
}

typedef enum { LAYOUT_CLASSES, LAYOUT_SPLITS, LAYOUT_AMBIGUOUS } Layout;

static Layout layout_with_training_split(const Survey *survey, Error *error) {
    const Entry *train = survey->split[ROLE_TRAIN];
    bool plain = name_is_only_role(train->name);
    if (survey->strangers == 0) return LAYOUT_SPLITS;
    for (Role role = ROLE_VALIDATION; role <= ROLE_TEST; role++)
        if ((plain && survey->plain[role]) || (survey->split[role] && shares_a_name(survey->split[role], train->path)))
            return LAYOUT_SPLITS;
    if (!plain && survey->strangers >= 2) return LAYOUT_CLASSES;
    error_set(error, STATUS_BAD_INPUT,
              "%s may be the training split, or a class beside %s; give --data %s if it is the first, and rename it if "
              "it is a class",
              train->path, survey->stranger->path, train->path);
    return LAYOUT_AMBIGUOUS;
}

/* images/cat/ beside docs/, or part1/cat/ beside part2/cat/: the classes may well lie one level further down. */
static const Entry *find_heap_of_classes(const Place *place, const Survey *survey) {
    const Entries *folders = &place->listing.folders;
    for (int i = 0; i < folders->count; i++) {
        const Entry *folder = &folders->items[i];
        const Entry *other = folder == survey->first ? survey->second : survey->first;
        bool generic = name_has_only(folder->name, "images imgs photos pictures data dataset raw") &&
                       folder_is_container(folder->name);
        bool repeated = other && folder_is_container(folder->name) && folder_is_container(other->name) &&
                        shares_a_name(folder, other->path);
        bool stands_out = generic && survey->count <= 4 && other && !has_class_folders(other);
        if ((stands_out || repeated) && has_class_folders(folder)) return folder;
    }
    return NULL;
}

static Layout choose_layout(const Place *place, const Survey *survey, Error *error) {
    if (survey->split[ROLE_TRAIN]) return layout_with_training_split(survey, error);
    const Entry *test = survey->split[ROLE_TEST], *validation = survey->split[ROLE_VALIDATION], *heap;
    const Entry *scored = test ? test : validation;
    bool trains = survey->named[ROLE_TRAIN], scores = survey->named[ROLE_TEST] || survey->named[ROLE_VALIDATION];
    if (scored && !trains && survey->count == (test != NULL) + (validation != NULL)) return LAYOUT_SPLITS;

    if ((survey->plain[ROLE_TRAIN] && (survey->plain[ROLE_TEST] || survey->plain[ROLE_VALIDATION])) ||
        (survey->without_role == 0 && trains && (scores || survey->count == 1)))
        error_set(
            error, STATUS_BAD_INPUT,
            "%s: its images need a folder for each class, as in train/cat/1.jpg, or a table of their labels (--labels)",
            survey->named[ROLE_TRAIN]->path);
    else if (scored && name_is_only_role(scored->name) && shares_a_name(scored, place->path))
        error_set(error, STATUS_BAD_INPUT,
                  "%s looks like a split, but lies among the classes; move those into %s/train", scored->path,
                  place->path);
    else if (survey->count == 2 && name_has_only(survey->first->name, PAIRED_WORDS) &&
             name_has_only(survey->second->name, PAIRED_WORDS) &&
             (name_has_word(survey->first->name, "images imgs") || name_has_word(survey->second->name, "images imgs")))
        error_set(error, STATUS_BAD_INPUT,
                  "%s and %s look like images and their masks, not classes; a table can label the images (--labels)",
                  survey->first->path, survey->second->path);
    else if ((heap = find_heap_of_classes(place, survey)))
        error_set(error, STATUS_BAD_INPUT,
                  "%s may be a class, or a folder of classes; if so, gather all classes in one folder and give --data "
                  "that, and else rename it",
                  heap->path);
    else return LAYOUT_CLASSES;
    return LAYOUT_AMBIGUOUS;
}

static bool is_whole_set(const Entry *folder) {
    Listing listing;
    Error ignored;
    bool splits[ROLES] = {0};
    listing_read(folder->path, &listing, &ignored);
    for (int i = 0; i < listing.folders.count; i++)
        splits[listing.folders.items[i].role] |= may_be_split(&listing.folders.items[i]);
    listing_free(&listing);
    return splits[ROLE_TRAIN] && (splits[ROLE_VALIDATION] || splits[ROLE_TEST]);
}

/* A lone folder with folders of images inside is a wrapper, not a class, and so is one that has splits of its own. */
Match folders_match(const Place *place) {
    const Entries *folders = &place->listing.folders;
    Survey survey = survey_folders(folders);
    if (survey.count == 0) return MATCH_NONE;
    Error ignored;
    Layout layout = choose_layout(place, &survey, &ignored);
    if (layout == LAYOUT_SPLITS) return MATCH_SURE;
    if (survey.count == 1) return has_class_folders(survey.first) ? MATCH_NONE : MATCH_WEAK;
    for (int i = 0; i < folders->count && !survey.split[ROLE_TRAIN]; i++)
        if (is_whole_set(&folders->items[i])) return MATCH_NONE;
    return layout == LAYOUT_CLASSES ? MATCH_SURE : MATCH_LIKELY;
}

static void ignore(Folders *found, const Entry *entry) {
    entries_add(&found->ignored, heap_copy(entry->path), entry->role);
}

/* Where images are being found. */
typedef struct {
    const char *label;
    Role role;
    int depth;
} Descent;

/* A class that has a folder "train" and others like it keeps its own splits. */
static bool has_own_splits(const Entries *folders) {
    bool trains = false;
    for (int i = 0; i < folders->count; i++) {
        if (!name_is_only_role(folders->items[i].name)) return false;
        trains |= folders->items[i].role == ROLE_TRAIN;
    }
    return trains;
}

static bool add_images(Folders *found, const char *folder, Descent descent, Error *error) {
    if (descent.depth > MAX_DEPTH)
        return fail(error, "%s: more than %d folders deep; does a link lead in a circle?", folder, MAX_DEPTH);
    Listing listing;
    if (!listing_read(folder, &listing, error)) return false;
    for (const Entry *file = listing.files.items; file < listing.files.items + listing.files.count; file++)
        if (entry_is_image(file)) samples_add(&found->samples, heap_copy(file->path), descent.label, descent.role);
        else ignore(found, file);
    bool fine = true, splits = descent.role == ROLE_NONE && descent.depth == 0 && has_own_splits(&listing.folders);
    for (const Entry *inner = listing.folders.items; fine && inner < listing.folders.items + listing.folders.count;
         inner++)
        fine = add_images(found, inner->path,
                          (Descent){descent.label, splits ? inner->role : descent.role, descent.depth + 1}, error);
    listing_free(&listing);
    return fine;
}

/* What lies beside the class folders has no class. A broken link there may have been a whole one. */
static bool pass_over_files(Folders *found, const Entries *files, Error *error) {
    for (const Entry *file = files->items; file < files->items + files->count; file++) {
        if (!strchr(file->name, '.') && !file_exists(file->path))
            return fail(error, "%s is a link that leads nowhere; mend it or remove it", file->path);
        if (image_named(file->name) || name_has_extension(file->name, "zip tar tgz 7z rar")) ignore(found, file);
    }
    return true;
}

static bool add_classes(Folders *found, const char *path, Role role, int depth, Error *error) {
    Listing listing;
    if (!listing_read(path, &listing, error)) return false;
    const Entry *folders = listing.folders.items;
    bool fine = true,
         nested = role != ROLE_NONE && listing.folders.count == 1 && depth < GLANCE_DEPTH &&
                  (may_be_split(folders) || (folder_is_container(folders->name) && has_class_folders(folders)));
    if (nested) fine = add_classes(found, folders->path, role, depth + 1, error); /* train/train/, as archives unpack */
    for (int i = 0; i < listing.folders.count && fine && !nested; i++) {
        int32_t before = found->samples.count;
        fine = add_images(found, folders[i].path, (Descent){folders[i].name, role, 0}, error);
        if (found->samples.count == before && role <= ROLE_TRAIN) ignore(found, &folders[i]);
    }
    fine = fine && pass_over_files(found, &listing.files, error);
    listing_free(&listing);
    return fine;
}

/* Competitions put test images without labels into one folder, such as test/images, for ImageFolder's sake. */
static bool lacks_labels(const Entry *split) {
    Listing listing;
    Error ignored;
    if (split->role == ROLE_TRAIN || !listing_read(split->path, &listing, &ignored)) return false;
    const Entry *only = listing.folders.count == 1 ? listing.folders.items : NULL;
    bool generic = only && (name_is_only_role(only->name) || strcmp(only->name, split->name) == 0 ||
                            name_has_word(only->name, "images unknown unlabel*"));
    bool lacks = generic && !has_class_folders(only);
    listing_free(&listing);
    return lacks;
}

static bool add_splits(Folders *found, const Listing *listing, Error *error) {
    Cast cast = {0};
    for (const Entry *folder = listing->folders.items; folder < listing->folders.items + listing->folders.count;
         folder++)
        if (!may_be_split(folder) || lacks_labels(folder)) ignore(found, folder);
        else if (!cast_add(&cast, folder, error)) return false;
    for (Role role = ROLE_TRAIN; role <= ROLE_TEST; role++)
        if (cast.of_role[role] && !add_classes(found, cast.of_role[role]->path, role, 0, error)) return false;
    return pass_over_files(found, &listing->files, error);
}

bool folders_list(const Place *place, Folders *folders, Error *error) {
    *folders = (Folders){0};
    Survey survey = survey_folders(&place->listing.folders);
    Layout layout = choose_layout(place, &survey, error);
    if (layout == LAYOUT_AMBIGUOUS) return false;
    if (!(layout == LAYOUT_SPLITS ? add_splits(folders, &place->listing, error)
                                  : add_classes(folders, place->path, ROLE_NONE, 0, error)))
        return false;

    int32_t loose = 0;
    for (int i = 0; i < folders->ignored.count; i++) loose += image_named(folders->ignored.items[i].name);
    return (folders->samples.count > 0 && loose <= folders->samples.count) ||
           fail(error,
                "%s: most of its images lie in no class folder; they need a folder for each class, as in cat/1.jpg, or "
                "a table of their labels (--labels)",
                place->path);
}

void folders_free(Folders *folders) {
    samples_free(&folders->samples);
    entries_free(&folders->ignored);
}

void folders_note_ignored(const Folders *folders, Dataset *dataset) {
    enum { NAMED = 3 };
    const Entries *ignored = &folders->ignored;
    for (int i = 0; i < ignored->count && i < NAMED; i++)
        if (i == NAMED - 1 && ignored->count > NAMED)
            dataset_note(dataset, "ignored %s and %d more files or folders", ignored->items[i].path,
                         ignored->count - NAMED);
        else dataset_note(dataset, "ignored %s", ignored->items[i].path);
}

static bool add_file_or_folder(Folders *found, const char *path, Error *error) {
    int32_t before = found->samples.count;
    if (!file_is_folder(path)) samples_add(&found->samples, heap_copy(path), "", ROLE_TEST);
    else if (!add_images(found, path, (Descent){"", ROLE_TEST, 0}, error)) return false;
    return found->samples.count > before || fail(error, "%s: this folder has no images", path);
}

bool folders_read_unlabelled(char *const *paths, int count, Dataset *dataset, Error *error) {
    Folders found = {0};
    bool fine = true;
    for (int i = 0; i < count && fine; i++) fine = add_file_or_folder(&found, paths[i], error);
    folders_note_ignored(&found, dataset);
    samples_to_splits(&found.samples, dataset);
    folders_free(&found);
    return fine;
}
