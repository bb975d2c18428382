#include "data/listing.h"

#include "base/counting.h"
#include "base/file.h"
#include "base/heap.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <string.h>

#define TRAIN_WORDS "train training trainset trainingset traindata trainingdata trainimages trainval"
#define TEST_WORDS "test testing testset testingset testdata testingdata testimages t10k"
#define VALIDATION_WORDS "val valid validation valset validset validationset"

static bool is_letter(char c) { return isalpha((unsigned char)c); }

static bool word_edge(const char *name, const char *at) {
    return at == name || !is_letter(at[-1]) || !is_letter(*at) ||
           (islower((unsigned char)at[-1]) && isupper((unsigned char)*at));
}

static const char *next_word(const char *words) {
    words += strcspn(words, " ");
    return words + strspn(words, " ");
}

bool name_has_word(const char *name, const char *words) {
    for (; *words; words = next_word(words)) {
        size_t length = strcspn(words, "* ");
        for (const char *at = name; *at; at++)
            if (strncasecmp(at, words, length) == 0 && word_edge(name, at) &&
                (words[length] == '*' || word_edge(name, at + length)))
                return true;
    }
    return false;
}

bool name_has_extension(const char *name, const char *extensions) {
    const char *dot = strrchr(name, '.');
    for (; dot && *extensions; extensions = next_word(extensions)) {
        size_t length = strcspn(extensions, " ");
        if (strlen(dot + 1) == length && strncasecmp(dot + 1, extensions, length) == 0) return true;
    }
    return false;
}

bool name_has_only(const char *name, const char *words) {
    for (const char *at = name, *end; *at; at = end) {
        for (end = at + 1; *end && !word_edge(name, end);) end++;
        char word[32];
        snprintf(word, sizeof word, "%.*s", (int)(end - at), at);
        if (is_letter(*at) && !name_has_word(word, words)) return false;
    }
    return true;
}

static Role role_by_words(const char *name, const char *train_words, const char *test_words, Role inherited) {
    bool train = name_has_word(name, train_words), test = name_has_word(name, test_words);
    if (train != test) return train ? ROLE_TRAIN : ROLE_TEST;
    return name_has_word(name, VALIDATION_WORDS) ? ROLE_VALIDATION : inherited;
}

/* A folder may be a class, such as "trainers" or "testudo", so only whole words count. */
Role role_of_folder(const char *name) { return role_by_words(name, TRAIN_WORDS, TEST_WORDS, ROLE_NONE); }

bool name_is_only_role(const char *name) {
    return role_of_folder(name) != ROLE_NONE &&
           name_has_only(name,
                         TRAIN_WORDS " " TEST_WORDS " " VALIDATION_WORDS " set data dataset images imgs dir split");
}

Role role_of_cell(const char *cell) {
    bool public_test = name_has_word(cell, "public") && name_has_word(cell, "test"); /* beside a private one */
    if (public_test || name_has_word(cell, "dev development")) return ROLE_VALIDATION;
    return name_has_word(cell, "holdout eval evaluation") ? ROLE_TEST : role_of_folder(cell);
}

const char *role_name(Role role) {
    return role == ROLE_TEST ? "test" : role == ROLE_VALIDATION ? "validation" : "training";
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

void entries_add(Entries *entries, char *path, Role inherited) {
    const char *name = path_name(path);
    Role role = role_by_words(name, "train* xtrain ytrain", "test* t10k xtest ytest", inherited);
    *APPEND(entries->items, entries->count) = (Entry){path, name, role};
}

void entries_free(Entries *entries) {
    for (int i = 0; i < entries->count; i++) free(entries->items[i].path);
    free(entries->items);
    *entries = (Entries){0};
}

static bool is_litter(const char *name) {
    static const char *const names[] = {
        "__MACOSX",     "__pycache__", "Thumbs.db", "ehthumbs.db", "desktop.ini",
        "$RECYCLE.BIN", "@eaDir",      "Icon\r",    "lost+found",  "System Volume Information"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (strcasecmp(name, names[i]) == 0) return true;
    bool hidden = name[0] == '.' && !isdigit((unsigned char)name[1]); /* ".22" is a calibre */
    return hidden || strncmp(name, "~$", 2) == 0 || name[strlen(name) - 1] == '~' || strstr(name, "Zone.Identifier");
}

static int by_name(const void *a, const void *b) { return strcmp(((const Entry *)a)->name, ((const Entry *)b)->name); }

static void sort(Entries *entries) {
    if (entries->items) qsort(entries->items, (size_t)entries->count, sizeof(Entry), by_name);
}

bool listing_read(const char *folder, Listing *listing, Error *error) {
    *listing = (Listing){0};
    DIR *stream = opendir(folder);
    if (!stream) return fail(error, "cannot read %s: %s", folder, strerror(errno));
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    for (const struct dirent *item; (item = readdir(stream));) {
        bool unsure = item->d_type == DT_LNK || item->d_type == DT_UNKNOWN;
        if (is_litter(item->d_name) || !(unsure || item->d_type == DT_REG || item->d_type == DT_DIR)) continue;
        char *path = heap_format("%s%s%s", folder, slash, item->d_name);
        bool is_folder = unsure ? file_is_folder(path) : item->d_type == DT_DIR;
        if (is_folder)
            *APPEND(listing->folders.items, listing->folders.count) =
                (Entry){path, path_name(path), role_of_folder(item->d_name)};
        else entries_add(&listing->files, path, ROLE_NONE);
    }
    closedir(stream);
    sort(&listing->files);
    sort(&listing->folders);
    return true;
}

void listing_free(Listing *listing) {
    entries_free(&listing->files);
    entries_free(&listing->folders);
}

static const char *skip_spelling(const char *name) {
    while (*name && strchr(".-_", *name)) name += strcasecmp(name, ".gz") == 0 ? 3 : 1;
    return name;
}

static bool same_but_for_spelling(const char *a, const char *b) {
    for (;; a++, b++) {
        a = skip_spelling(a);
        b = skip_spelling(b);
        if (tolower((unsigned char)*a) != tolower((unsigned char)*b)) return false;
        if (!*a) return true;
    }
}

bool cast_add(Cast *cast, const Entry *entry, Error *error) {
    const Entry *rival = cast->of_role[entry->role];
    if (rival && !same_but_for_spelling(rival->name, entry->name))
        return fail(error, "cannot choose between %s and %s; keep one, or put 'train' and 'test' in their names",
                    rival->path, entry->path);
    if (!rival || name_has_extension(rival->name, "gz")) cast->of_role[entry->role] = entry;
    return true;
}

const Entry *cast_entry(const Cast *cast, Role role) {
    return cast->of_role[role == ROLE_TRAIN && !cast->of_role[role] ? ROLE_NONE : role];
}

bool names_differ_only_in_digits(const char *a, const char *b) {
    for (;; a++, b++) {
        a += strspn(a, "0123456789");
        b += strspn(b, "0123456789");
        if (*a != *b || !*a) return *a == *b;
    }
}
