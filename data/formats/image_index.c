#include "data/formats/image_index.h"

#include "base/file.h"
#include "base/heap.h"
#include "base/text.h"
#include "data/blob.h"
#include "data/image/image.h"

#include <string.h>
#include <sys/stat.h>

enum { MAX_DEPTH = 12 };

bool entry_is_image(const Entry *file) {
    if (image_named(file->name)) return true;
    Head head = blob_head(file->path);
    return image_recognized(head.bytes, head.size);
}

/* Reversed, the paths that end alike start alike, and so are neighbours once sorted. Each key ends in a slash. */
static char *make_key(const char *path) {
    char *text = text_as_utf8(path), *start = text;
    for (char *at = text; (at = strchr(at, '\\'));) *at = '/';
    if (image_named(path_name(text))) *strrchr(text, '.') = 0;
    size_t digits = strspn(text, "0123456789");
    if (digits && strcmp(text + digits, ".0") == 0) text[digits] = 0; /* a number that pandas took for a float */
    while (*start == '/' || strncmp(start, "./", 2) == 0 || strncmp(start, "../", 3) == 0) start++;
    size_t length = strlen(start);
    char *key = NEW(char, length + 2);
    for (size_t i = 0; i < length; i++) key[i] = start[length - 1 - i];
    key[length] = '/';
    free(text);
    return key;
}

/* The chain of folders above, so that a link to one of them is not followed. */
typedef struct Ancestor {
    const struct Ancestor *parent;
    struct stat status;
} Ancestor;

static void add_folder(ImageIndex *index, const char *path, size_t root_length, Role role, const Ancestor *parent) {
    Ancestor self = {.parent = parent};
    int depth = 0;
    if (stat(path, &self.status) != 0) return;
    for (; parent; parent = parent->parent, depth++)
        if (parent->status.st_ino == self.status.st_ino && parent->status.st_dev == self.status.st_dev) return;
    Listing listing;
    Error ignored;
    if (depth > MAX_DEPTH || !listing_read(path, &listing, &ignored)) return;
    for (const Entry *file = listing.files.items; file < listing.files.items + listing.files.count; file++)
        if (image_named(file->name) || (!name_has_extension(file->name, "txt xml json") && entry_is_image(file)))
            *APPEND(index->items, index->count) =
                (IndexedImage){heap_copy(file->path), make_key(file->path + root_length), role};
    for (const Entry *inner = listing.folders.items; inner < listing.folders.items + listing.folders.count; inner++)
        add_folder(index, inner->path, root_length, name_is_only_role(inner->name) ? inner->role : role, &self);
    listing_free(&listing);
}

static int by_key(const void *left, const void *right) {
    const IndexedImage *a = left, *b = right;
    int order = strcmp(a->key, b->key);
    return order ? order : strcmp(a->path, b->path);
}

void image_index_build(ImageIndex *index) {
    if (index->built) return;
    index->built = true;
    const char *given = index->given;
    size_t length = file_is_folder(given) ? strlen(given) : (size_t)(path_name(given) - given);
    while (length > 1 && given[length - 1] == '/') length--;
    char *root = length ? heap_format("%.*s", (int)length, given) : heap_copy(".");
    add_folder(index, root, strlen(root), ROLE_NONE, NULL);
    if (index->items) qsort(index->items, (size_t)index->count, sizeof *index->items, by_key);
    free(root);
}

void image_index_free(ImageIndex *index) {
    for (int32_t i = 0; i < index->count; i++) {
        free(index->items[i].path);
        free(index->items[i].key);
    }
    free(index->items);
    *index = (ImageIndex){0};
}

/* The first item whose key, cut to `length`, is above `key`, or is not below it unless `strictly`. */
static int32_t bound(const ImageIndex *index, const char *key, size_t length, bool strictly) {
    int32_t low = 0, high = index->count;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (strncmp(index->items[middle].key, key, length) < (int)strictly) low = middle + 1;
        else high = middle;
    }
    return low;
}

static Matches starting_with(const ImageIndex *index, const char *key, size_t length) {
    return (Matches){bound(index, key, length, false), bound(index, key, length, true)};
}

/* Failing the whole cell, its first folders are dropped one by one. What is left must then be a whole key. */
Matches image_index_match(const ImageIndex *index, const char *cell) {
    char *key = make_key(cell);
    size_t length = strlen(key);
    Matches matches = starting_with(index, key, length);
    for (char *slash; matches.first == matches.end && (slash = memrchr(key, '/', length - 1));) {
        length = (size_t)(slash + 1 - key);
        key[length] = 0;
        matches = starting_with(index, key, length + 1);
    }
    free(key);
    return matches;
}

static bool row_names_folder(const Hints *hints, const char *path) {
    const char *end = path_name(path) - 1, *slash = memrchr(path, '/', (size_t)(end - path));
    const char *folder = slash ? slash + 1 : path;
    for (int i = 0; i < hints->columns; i++)
        if (strncmp(hints->row[i], folder, (size_t)(end - folder)) == 0 && !hints->row[i][end - folder]) return true;
    return false;
}

/* Higher is better, and 0 rules the image out: train/7.jpg and test/7.jpg are different images. */
static int fitness(const IndexedImage *image, const char *cell, const Hints *hints) {
    bool bare = !strpbrk(cell, "/\\"), stranger = image->role != ROLE_NONE && image->role != hints->role;
    if (bare && hints->role == ROLE_TRAIN && image->role == ROLE_TEST) return 0;
    size_t folder_length = (size_t)(path_name(hints->table) - hints->table);
    bool near = strncmp(image->path, hints->table, folder_length) == 0;
    bool exact = near && strcmp(image->path + folder_length, cell) == 0;
    bool same_name = strcmp(path_name(image->path), path_name(cell)) == 0;
    bool own_split = hints->role == ROLE_NONE ? image->role == ROLE_TRAIN : !stranger;
    bool mask =
        name_has_word(image->path + (near ? folder_length : 0), "mask masks segmentation* thumb thumbs thumbnail*");
    return 1 + 32 * exact + 16 * near + 8 * own_split + 4 * same_name + 2 * !mask +
           row_names_folder(hints, image->path);
}

int32_t image_index_find(const ImageIndex *index, const char *cell, const Hints *hints, Error *error) {
    Matches matches = image_index_match(index, cell);
    int32_t best = IMAGE_MISSING, equal = IMAGE_MISSING;
    int most = 0;
    for (int32_t i = matches.first; i < matches.end; i++) {
        int own = fitness(&index->items[i], cell, hints);
        if (own > 0 && own == most) equal = i;
        if (own > most) most = own, best = i, equal = IMAGE_MISSING;
    }
    if (best < 0) error_set(error, STATUS_BAD_INPUT, "the image '%.200s' is missing from %s", cell, index->given);
    if (equal < 0) return best;
    error_set(error, STATUS_BAD_INPUT,
              "'%.200s' could be %s or %s; give --data the folder of one of them, and --labels the table", cell,
              index->items[best].path, index->items[equal].path);
    return IMAGE_AMBIGUOUS;
}

int32_t image_index_of_path(const ImageIndex *index, const char *path) {
    Matches matches = image_index_match(index, path);
    for (int32_t i = matches.first; i < matches.end; i++)
        if (strcmp(index->items[i].path, path) == 0) return i;
    return IMAGE_MISSING;
}
