#include "data/formats/format.h"

#include "base/file.h"
#include "base/heap.h"
#include "data/image/image.h"

#include <string.h>

/* A model's own answers are no labels. */
static bool may_be_label_table(const Entry *file) {
    bool packed = name_has_extension(file->name, "gz") && name_has_word(file->name, "csv tsv jsonl");
    bool json = name_has_extension(file->name, "json") &&
                (file->role != ROLE_NONE || name_has_word(file->name, "label* meta* annotation* class*"));
    return (packed || json || name_has_extension(file->name, "csv tsv txt jsonl ndjson")) &&
           !name_has_word(file->name,
                          "submission* samplesubmission predict* pred preds result* readme license licence");
}

/* A folder above may have brought it already. */
static void add_table(Place *place, const char *path, Role inherited) {
    for (int i = 0; i < place->inherited_tables; i++)
        if (strcmp(place->tables.items[i].path, path) == 0) return;
    entries_add(&place->tables, heap_copy(path), inherited);
}

static void add_files(Place *place, const Entries *files, Role inherited, bool only_tables) {
    for (const Entry *file = files->items; file < files->items + files->count; file++) {
        if (!only_tables && !image_named(file->name)) entries_add(&place->files, heap_copy(file->path), inherited);
        if (may_be_label_table(file)) add_table(place, file->path, inherited);
    }
}

/* Hugging Face keeps a table in each folder of images. */
static void add_metadata(Place *place, const Entry *folder) {
    for (int i = 0; i < 2; i++) {
        char *path = heap_format("%s/metadata.%s", folder->path, i ? "jsonl" : "csv");
        if (file_exists(path)) add_table(place, path, ROLE_NONE);
        free(path);
    }
}

static bool add_subfolder(Place *place, const Entry *folder, Error *error) {
    bool for_tables =
        name_has_word(folder->name, "meta metadata annotation* label* list* split* csv* groundtruth gt info table*");
    if (folder->role == ROLE_NONE && !for_tables) {
        add_metadata(place, folder);
        return true;
    }
    Listing inner;
    if (!listing_read(folder->path, &inner, error)) return false;
    add_files(place, &inner.files, folder->role, folder->role == ROLE_NONE);
    listing_free(&inner);
    return true;
}

bool place_open(const char *path, const Place *parent, ImageIndex *images, Place *place, Error *error) {
    *place = (Place){.path = heap_copy(path), .single_file = !file_is_folder(path), .images = images};
    if (place->single_file) {
        entries_add(&place->files, heap_copy(path), ROLE_NONE);
        if (may_be_label_table(place->files.items)) entries_add(&place->tables, heap_copy(path), ROLE_NONE);
        return true;
    }
    for (; parent && place->inherited_tables < parent->tables.count; place->inherited_tables++) {
        const Entry *table = &parent->tables.items[place->inherited_tables];
        entries_add(&place->tables, heap_copy(table->path), table->role);
    }
    for (size_t length = strlen(path); length > 1 && path[length - 1] == '/'; length--) place->path[length - 1] = 0;
    if (!listing_read(place->path, &place->listing, error)) return false;
    add_files(place, &place->listing.files, ROLE_NONE, false);
    for (int i = 0; i < place->listing.folders.count; i++)
        if (!add_subfolder(place, &place->listing.folders.items[i], error)) return false;
    return true;
}

void place_free(Place *place) {
    free(place->path);
    listing_free(&place->listing);
    entries_free(&place->files);
    entries_free(&place->tables);
    *place = (Place){0};
}

Match place_match_files(const Place *place, Match (*match)(const Entry *file)) {
    Match best = MATCH_NONE;
    for (int i = 0; i < place->files.count && best < MATCH_SURE; i++) {
        Match own = match(&place->files.items[i]);
        if (own > best) best = own;
    }
    return best;
}

Split *dataset_split_for(Dataset *dataset, Role role) {
    return role == ROLE_TEST ? &dataset->test : role == ROLE_VALIDATION ? &dataset->validation : &dataset->train;
}

void dataset_note(Dataset *dataset, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (dataset->note_count < MAX_NOTES) dataset->notes[dataset->note_count++] = heap_vformat(format, arguments);
    va_end(arguments);
}
