/* What a folder holds, and what people mean by the names in it. */
#pragma once

#include "base/error.h"

typedef enum { ROLE_NONE, ROLE_TRAIN, ROLE_VALIDATION, ROLE_TEST, ROLES } Role;

typedef struct {
    char *path;
    const char *name; /* the end of `path` */
    Role role;
} Entry;

typedef struct {
    Entry *items;
    int count;
} Entries;

typedef struct {
    Entries files, folders;
} Listing;

/* Sorted by name, byte for byte, and without the litter that macOS, Windows and notebooks leave. Follows links. */
bool listing_read(const char *folder, Listing *listing, Error *error);
void listing_free(Listing *listing);

/* Takes over `path`. Unless its name says otherwise, the entry gets the role `inherited`. */
void entries_add(Entries *entries, char *path, Role inherited);
void entries_free(Entries *entries);

/* Both take a list such as "train t10k" and ignore case. Words part at other signs than letters, and where a capital
 * follows a small letter. A word that ends in * may go on. */
bool name_has_word(const char *name, const char *words);
bool name_has_extension(const char *name, const char *extensions);
bool name_has_only(const char *name, const char *words); /* whether it has no other words */

bool names_differ_only_in_digits(const char *a, const char *b);

/* What follows the last slash. */
const char *path_name(const char *path);

/* By the words in a folder's name, or in a cell of a table's split column. */
Role role_of_folder(const char *name);
Role role_of_cell(const char *cell);

/* True of "Training" and "test_set", and false of "test_positive". */
bool name_is_only_role(const char *name);

/* "training", "validation" or "test". */
const char *role_name(Role role);

/* At most one entry for each role, of things that play the same part, such as the files of labels. */
typedef struct {
    const Entry *of_role[ROLES];
} Cast;

/* Fails if the role is taken, unless by another spelling of the same name, such as an unpacked copy. */
bool cast_add(Cast *cast, const Entry *entry, Error *error);

/* May be NULL. An entry without a role trains, where there is none better. */
const Entry *cast_entry(const Cast *cast, Role role);
