/* A folder of images for each class, as torchvision's ImageFolder reads them:
 *
 *     photos/cat/1.jpg
 *     photos/train/cat/1.jpg    beside    photos/val/cat/4.jpg    and    photos/test/cat/7.jpg
 *     photos/cat/train/1.jpg    beside    photos/cat/test/7.jpg
 *
 * Images may lie at any depth inside their class. Since a class may be called "train" or "test_positive", names alone
 * never decide that a folder is a split: its contents and its neighbours must agree. */
#pragma once

#include "data/formats/labels.h"

/* What --labels takes to say that the folders are the classes, whatever a table says. */
#define NO_LABEL_TABLE "none"

/* MATCH_LIKELY is a layout that folders_list() refuses as ambiguous. */
Match folders_match(const Place *place);

/* The images, labelled by their folders, and what was passed over on the way. */
typedef struct {
    Samples samples;
    Entries ignored;
} Folders;

/* Call folders_free() after a failure too. */
bool folders_list(const Place *place, Folders *folders, Error *error);
void folders_free(Folders *folders);
void folders_note_ignored(const Folders *folders, Dataset *dataset);

/* Whether the name is one that people give to a heap of images, such as "images_part_2", and not to a class. */
bool folder_is_container(const char *name);

/* Makes a test split, all labelled 0, of these files and of the images in these folders. */
bool folders_read_unlabelled(char *const *paths, int count, Dataset *dataset, Error *error);
