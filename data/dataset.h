/* A data set, whatever its format, as labelled images of the model's input shape.
 *
 *     a format reads the files -> a test split is held out if there is none -> images are fitted to the input
 *
 * The last step happens once if the result is small enough to keep, and otherwise for each batch, by streaming.
 * Training gives the same bits either way. */
#pragma once

#include "base/file.h"
#include "cu/input.h"
#include "data/fit.h"
#include "data/identity.h"
#include "data/image/conversion.h"

enum { MAX_CLASSES = 100000, MAX_SAMPLES = 1 << 30, MAX_NOTES = 24 };

typedef enum { DECODE_AUTO, DECODE_GPU, DECODE_CPU } DecodePlace;
typedef enum { CACHE_AUTO, CACHE_HOST, CACHE_NONE } CachePlace;

/* Who decodes images, and where they are kept: --decode and --cache. Neither changes a run's result. */
typedef struct {
    DecodePlace decode;
    CachePlace cache;
} InputRoute;

/* Zero means the default everywhere but in `path` and `shape`. */
typedef struct {
    const char *path; /* a file, a folder, "digits" or "synthetic" */
    ImageShape shape; /* the model's input */
    Fit fit;
    int augment; /* the AUGMENT_ flags of training, since a resized crop needs more of each photo kept */

    /* The classes of a trained model. Where the set names its classes, labels then follow this list. A count
     * without names is that of a model's outputs. */
    char *const *class_names;
    int class_count;

    /* That of trained weights, or NULL. With `may_refit`, data that it does not suit gets one of its own. */
    const PixelConversion *conversion;
    bool may_refit;

    const char *labels;        /* a table of file names and labels (--labels) */
    const char *label_columns; /* titles, parted by commas (--label-column) */
    bool multi_label;          /* an image may have any number of classes (--multi-label) */

    const SeenImages *seen; /* by the weights that are scored or trained on, or NULL: never tested on again */
    bool identify;          /* fill in the set's `seen` and `fingerprint` */
    bool needs_validation;  /* hold a validation split out if there is none */
    bool skip_last;         /* hold out before skipping bad images, as a run did that began without skipping them */

    bool test_only;       /* only the test split, or else all images as one; implies skip_statistics */
    bool skip_statistics; /* leave mean 0 and std 1, because the caller has its own */
    bool skip_bad_images; /* leave out and count the files that do not decode (--skip-bad-images) */
    bool stream;          /* even if the set is small enough to keep (--stream) */
    InputRoute route;
} DataRequest;

/* An array's file, which the splits that came from it share. */
typedef struct {
    FileMap map;
    int users;
} SharedMap;

/* Images that are either in `pixels` or, one each, in the files of `paths`. */
typedef struct {
    uint8_t *pixels; /* NHWC */
    ImageShape shape;
    char **paths;

    /* Both NULL unless `pixels` lies in a mapped file. Its images cannot be moved, so a split that has only some of
     * them lists their places. */
    SharedMap *mapping;
    int32_t *places;
} Originals;

static inline uint8_t *originals_image(const Originals *originals, int32_t index) {
    return originals->pixels +
           (size_t)(originals->places ? originals->places[index] : index) * image_values(originals->shape);
}

/* What a few of a split's images are like. The sizes are of the JPEGs that the GPU can decode, and 0 without any. */
typedef struct {
    double mean_cut_share;                               /* of an image's area, by the fit's crop */
    double baseline_share;                               /* of the files */
    size_t mean_file_bytes, mean_work_bytes, most_bytes; /* the last is of one file and its work memory */
} Preview;

typedef struct {
    int32_t count; /* samples in an epoch; may be 0 */
    bool blank;    /* for timing alone: streamed batches are uploaded without being filled */

    /* The rest is for data/. */
    int32_t stored; /* distinct images: sample i shows image i % stored */
    int32_t *labels;
    bool holds_features;        /* its slots are rows for cu/features.h, and no images */
    ImageId *ids;               /* NULL unless they were needed */
    Originals originals;        /* released once `slots` holds the images */
    PixelConversion conversion; /* for image files; arrays were converted as they were read */
    ImageShape shape;           /* the model's input */
    Fitting fitting;
    InputRoute route;
    Preview preview;
    int32_t slot_bytes;
    uint8_t *slots;  /* the fitted images; NULL if the split is streamed */
    Extent *extents; /* beside `slots`, if roomy */
} Split;

typedef struct {
    const char *format;            /* for the banner, such as "IDX" or "class folders" */
    const char *built_in;          /* the name of a set that the program makes itself, else NULL */
    Split train, validation, test; /* the second is empty unless the set has all three */
    bool test_is_validation;       /* the set has no test split, and its validation split stands in */
    char **class_names;            /* "0", "1" and so on where the set has only numbers */
    int class_count;

    /* NULL unless the set is multi-label. Then a sample's label is a row of this table, which has a 0 or a 1 for each
     * class. Images with the same classes share a row. */
    uint8_t *label_sets;
    int32_t label_set_count;

    SeenImages seen;        /* the request's, and those of this training: to store with the weights */
    uint64_t fingerprint;   /* of the training and validation images and their labels, as they were found */
    bool skipped_first;     /* bad images were left out before any split was held out */
    bool carved_validation; /* the validation split was held out of the training images */
    bool undivided;         /* under test_only: the set has no test split, so all its images stand in */

    Fit fit;                     /* to store with the weights */
    PixelConversion conversion;  /* to store with the weights */
    Normalization normalization; /* of the training split */
    int32_t skipped;             /* files left out under skip_bad_images */
    char **image_names;          /* the path of each test image, and then NULL; NULL for arrays */

    /* What a person should be told, a line each: a held-out split, converted images, skipped files, streaming. */
    char *notes[MAX_NOTES];
    int note_count;
} Dataset;

enum { SPLITS = 3 };

/* The training, validation or test split, for an index from 0 to SPLITS - 1. */
static inline Split *dataset_split(Dataset *dataset, int index) {
    return index == 0 ? &dataset->train : index == 1 ? &dataset->validation : &dataset->test;
}

/* Recognises the format by content. Needs no device, so it can run on a thread while they open. After a failure
 * there is nothing to close. */
bool dataset_open(const DataRequest *request, Dataset *dataset, Error *error);

/* Image files to classify, and folders of them, as the test split, in the order given, each labelled 0. Of the
 * request, only `shape`, `skip_bad_images` and `stream` count. */
bool dataset_open_images(const DataRequest *request, char *const *paths, int count, Dataset *dataset, Error *error);

void dataset_close(Dataset *dataset);

/* How many training images have each class. For free(). */
int64_t *dataset_class_counts(const Dataset *dataset);

/* Tells whether two machines hold the same set: covers the labels, and the pixels of images that are in memory. */
uint64_t dataset_checksum(const Dataset *dataset);

/* Such as "resized-crop, flip", for the banner; empty for none. */
void augment_describe(int augment, char *text, size_t room_bytes);

/* "none", or a list such as "crop,flip", as AUGMENT_ flags. */
bool augment_parse(const char *text, int *augment, Error *error);
