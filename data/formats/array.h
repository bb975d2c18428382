/* Typed arrays of any layout, as IDX and NumPy store them, and their meaning as images and labels. */
#pragma once

#include "data/blob.h"
#include "data/formats/format.h"

enum { MAX_ARRAY_RANK = 4 };

typedef struct {
    char kind; /* as in NumPy: 'u', 'i', 'f' or 'b' */
    int value_bytes;
    bool big_endian, column_major;
    int rank;
    int64_t sizes[MAX_ARRAY_RANK];
    Blob blob;
    size_t header_bytes; /* of the blob, before the values */
} Array;

/* The size that the blob should have, or MAX_MAPPED_BYTES + 1 if that is more. */
size_t array_blob_bytes(const Array *array);

/* The messages of these three give only the cause. */
bool array_check_size(const Array *array, Error *error);

/* Takes N x H x W, with channels first, last or not at all; or N x VALUES, as images of one row.
 * The first split to be read decides the set's pixel conversion. May take over the blob. */
bool array_to_images(Array *array, const DataRequest *request, Dataset *dataset, Split *split, Error *error);

/* After the images. Takes a label for each, or a one-hot row. */
bool array_to_labels(const Array *array, Split *split, Error *error);

/* The same for a multi-label set: a row of 0 and 1 for each image, which it adds to the set's table. */
bool array_to_label_sets(const Array *array, Dataset *dataset, Split *split, Error *error);

/* The model's input if it has that many values, or else a square in grey or colour. False if nothing fits. */
bool flat_shape(int32_t values, ImageShape input, ImageShape *shape);

/* Gives originals of one row their shape. Does nothing to others. */
bool flat_unfold(ImageShape input, Dataset *dataset, Error *error);

/* A data set of images and labels for each split. */
typedef struct {
    Cast images, labels;
    bool (*load)(const Entry *entry, const void *source, Array *array, Error *error); /* on several threads at once */
    const void *source;
} ArraySet;

bool array_set_read(const ArraySet *set, const DataRequest *request, Dataset *dataset, Error *error);
