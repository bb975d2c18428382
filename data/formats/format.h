/* A format turns files into originals and labels. data/dataset.c does the rest, the same for all of them. */
#pragma once

#include "data/listing.h"
#include "data/split.h"

/* Somewhere a data set may be: a folder or a single file. */
typedef struct {
    char *path;
    bool single_file;
    Listing listing; /* of a folder */

    /* Those that may hold many images each: of the folder, and of its subfolders with a role, such as train/. */
    Entries files;
} Place;

typedef struct {
    const char *name;

    /* By a glance. A damaged set should pass, so that read() can say what is wrong with it. NULL for a set that the
     * program makes itself, which is asked for by name. */
    bool (*holds)(const Place *place);

    /* Sets count, stored, labels and originals of the training split, and of the test split if there is one; under
     * test_only that one is enough. Sets the classes if it knows their names. The caller cleans up after a failure. */
    bool (*read)(const Place *place, const DataRequest *request, Dataset *dataset, Error *error);
} Format;

extern const Format digits_format, synthetic_format, idx_format, npz_format, cifar_format, folders_format, csv_format;

/* Looks at `path` and then up to three levels below it, where archives and torchvision put things. */
bool format_find(const char *path, const Format **format, Place *place, Error *error);
void place_free(Place *place);

/* Makes a test split, all labelled 0, of these files and of the images in these folders. */
bool folders_read_unlabelled(char *const *paths, int count, Dataset *dataset, Error *error);

/* For formats. */
bool place_has_file(const Place *place, bool (*test)(const Entry *file));
void dataset_note(Dataset *dataset, const char *format, ...) PRINTF_LIKE(2);
