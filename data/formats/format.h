/* A format turns files into originals and labels. data/dataset.c does the rest, the same for all of them. */
#pragma once

#include "data/formats/image_index.h"
#include "data/listing.h"
#include "data/split.h"

/* Somewhere a data set may be: a folder or a single file. */
typedef struct {
    char *path;
    bool single_file;
    Listing listing; /* of a folder */

    /* Those that may hold many images each: of the folder, and of its subfolders with a role, such as train/. */
    Entries files;

    /* Those that may be label tables. The ones from number `inherited_tables` on are the place's own, and the others
     * lie in the folders above it. */
    Entries tables;
    int inherited_tables;
    ImageIndex *images; /* borrowed: all that lie under --data */
} Place;

typedef enum {
    MATCH_NONE,
    MATCH_WEAK,   /* a file has the format, but is no data set or a damaged one; read() can say what is wrong */
    MATCH_LIKELY, /* it may well be a data set */
    MATCH_SURE,   /* it has images and labels */
} Match;

typedef struct {
    const char *name;

    /* By a glance. NULL for a set that the program makes itself, which is asked for by name. */
    Match (*match)(const Place *place);

    /* Sets count, stored, labels and originals of each split that there is; under test_only the last of them is enough.
     * Sets the classes if it knows their names. The caller cleans up after a failure. */
    bool (*read)(const Place *place, const DataRequest *request, Dataset *dataset, Error *error);
} Format;

extern const Format digits_format, synthetic_format, idx_format, npz_format, cifar_format, folders_format,
    label_table_format, csv_format;

/* `parent` is NULL for --data itself. Call place_free() after a failure too. */
bool place_open(const char *path, const Place *parent, ImageIndex *images, Place *place, Error *error);
void place_free(Place *place);

/* The best match of any of the place's `files`. */
Match place_match_files(const Place *place, Match (*match)(const Entry *file));

/* Samples without a role train. */
Split *dataset_split_for(Dataset *dataset, Role role);

void dataset_note(Dataset *dataset, const char *format, ...) PRINTF_LIKE(2);
