/* Images known by their content, so that weights can remember what they were trained on, wherever the files go.
 *
 * An image's id is a hash of its pixels if it is part of an array, and of its file otherwise. Renaming a file keeps the
 * id, and so does tagging a JPEG or a PNG. Scaling or re-encoding it makes a new image. Weights store ids, so the
 * hash must never change. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

/* 47 bits, above a lowest bit of 0. Against a million others, a new image collides once in a hundred million. */
typedef uint64_t ImageId;

ImageId image_id_of_bytes(const void *bytes, size_t size_bytes);

/* A file that cannot be read counts as empty: decoding reports it. */
ImageId image_id_of_file(const char *path);

typedef enum { SEEN_NEVER, SEEN_IN_VALIDATION, SEEN_IN_TRAINING } Seen;

/* The most that fit a weights file's header. A record of this size has forgotten the rest. */
enum { MAX_SEEN_IMAGES = 5000000 };

/* The images that shaped some weights: in training, or by choosing the best epoch. Starts as {0}. */
typedef struct {
    uint64_t *entries; /* ids in rising order, each plus 1 if it was seen only in validation */
    int32_t count;
} SeenImages;

/* Adds `count` images, or all of another record. */
void seen_add(SeenImages *seen, const ImageId *ids, int32_t count, Seen how);
void seen_add_all(SeenImages *seen, const SeenImages *other);

/* `seen` may be NULL. */
Seen seen_find(const SeenImages *seen, ImageId id);
void seen_free(SeenImages *seen);

/* Eight characters of base64 for each entry. For free(). */
char *seen_to_text(const SeenImages *seen);

/* The message gives only the cause. After a failure there is nothing to free. */
bool seen_parse(const char *text, SeenImages *seen, Error *error);
