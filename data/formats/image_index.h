/* Finds the image that a cell of a label table means. People write "7", "7.jpg", "cats/7.jpg" or the path on another
 * machine, so an image matches if its path ends in the cell, or the cell ends in its path, extensions aside. */
#pragma once

#include "data/listing.h"

#include <stdint.h>

typedef struct {
    char *path;
    char *key; /* the path below the root, without its extension, backwards */
    Role role; /* of the nearest folder above it that has one */
} IndexedImage;

/* Starts as {.given = PATH}. A file stands for its folder. */
typedef struct {
    const char *given;
    bool built;
    IndexedImage *items; /* sorted by key */
    int32_t count;
} ImageIndex;

/* Does nothing the second time. Folders that cannot be read count as empty. */
void image_index_build(ImageIndex *index);
void image_index_free(ImageIndex *index);

/* The matches of a cell are items[first] up to items[end]. */
typedef struct {
    int32_t first, end;
} Matches;

Matches image_index_match(const ImageIndex *index, const char *cell);

/* What else is known about the cell. */
typedef struct {
    const char *table; /* its path */
    Role role;
    char *const *row; /* any of its cells may name the image's folder */
    int columns;
} Hints;

enum { IMAGE_MISSING = -1, IMAGE_AMBIGUOUS = -2 };

/* The best of the matches, or one of those two with the cause in `error`. */
int32_t image_index_find(const ImageIndex *index, const char *cell, const Hints *hints, Error *error);

/* The image with exactly this path, or IMAGE_MISSING. */
int32_t image_index_of_path(const ImageIndex *index, const char *path);

/* By its name, so that a damaged image is reported and not passed over, or else by its content. */
bool entry_is_image(const Entry *file);
