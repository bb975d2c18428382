/* IDX, the format of MNIST: two zero bytes, the type, the rank, a 32-bit size for each dimension, then the values, all
 * big-endian. A file's rank tells labels from images, and its name tells training from test. Naming one file
 * picks its set among several in the folder. */
#include "base/counting.h"
#include "base/heap.h"
#include "data/bytes.h"
#include "data/formats/array.h"

#include <ctype.h>

static bool has_magic(const Head *head) {
    const uint8_t *bytes = head->bytes;
    return head->size >= 4 && bytes[0] == 0 && bytes[1] == 0 && bytes[2] >= 8 && bytes[2] <= 14 && bytes[2] != 10 &&
           bytes[3] >= 1 && bytes[3] <= MAX_ARRAY_RANK;
}

/* A file that is named like MNIST's counts whatever it holds, so that a damaged one is reported. Its companions do
 * not, and nor do CIFAR's files, whose pixels can look like the magic. */
static bool is_idx(const Entry *file) {
    if (name_has_extension(file->name, "md5 sha1 sha256 txt zip part crdownload bin")) return false;
    Head head = blob_head(file->path);
    return has_magic(&head) || name_has_word(file->name, "ubyte");
}

static bool read_header(const char *path, Array *array, Error *error) {
    static const struct {
        char kind;
        int bytes;
    } types[] = {[8] = {'u', 1}, [9] = {'i', 1}, [11] = {'i', 2}, [12] = {'i', 4}, [13] = {'f', 4}, [14] = {'f', 8}};
    Head head = blob_head(path);
    *array = (Array){.big_endian = true, .rank = head.bytes[3], .header_bytes = 4 + 4 * (size_t)head.bytes[3]};
    if (!has_magic(&head) || head.size < array->header_bytes) {
        if (!blob_read(path, MAX_BLOB_BYTES, &array->blob, error)) return false; /* it may not unpack */
        return fail(error, "%s: %s", path,
                    head.size < 4 || has_magic(&head) ? "cut short: it ends inside its IDX header"
                    : head_is_text(&head)             ? "holds text, not IDX data; did a download fail?"
                                                      : "does not start as an IDX file does");
    }
    array->kind = types[head.bytes[2]].kind;
    array->value_bytes = types[head.bytes[2]].bytes;
    for (int i = 0; i < array->rank; i++) array->sizes[i] = (int64_t)bytes_big(head.bytes + 4 + 4 * i, 4);
    return true;
}

static bool load(const Entry *file, const void *source, Array *array, Error *error) {
    (void)source;
    if (!read_header(file->path, array, error) || !blob_map(file->path, array_blob_bytes(array), &array->blob, error))
        return false;
    return array_check_size(array, error) || fail(error, "%s: %s", file->path, error->message);
}

static bool holds_labels(const Entry *file) {
    Head head = blob_head(file->path);
    return name_has_word(file->name, "label*") ||
           (has_magic(&head) && head.bytes[3] == 1 && !name_has_word(file->name, "image*"));
}

static Match match_file(const Entry *file) {
    if (!is_idx(file)) return MATCH_NONE;
    Head head = blob_head(file->path);
    return has_magic(&head) && holds_labels(file) ? MATCH_SURE : MATCH_WEAK;
}

static Match match(const Place *place) { return place_match_files(place, match_file); }

/* What tells the sets in one folder apart: "emnistletters" for emnist-letters-train-images-idx3-ubyte.gz. */
typedef struct {
    char text[256];
} SetName;

static SetName set_name(const Entry *file) {
    static const char *const common[] = {"training", "train", "testing", "test",  "t10k", "validation", "valid", "val",
                                         "images",   "image", "labels",  "label", "idx1", "idx2",       "idx3",  "idx4",
                                         "idx",      "ubyte", ".gz",     ".",     "-",    "_",          " "};
    SetName name = {0};
    size_t length = 0;
    for (const char *at = file->name; *at && length + 1 < sizeof name.text;) {
        int word = 0;
        while (word < COUNT_OF(common) && strncasecmp(at, common[word], strlen(common[word])) != 0) word++;
        if (word < COUNT_OF(common)) at += strlen(common[word]);
        else name.text[length++] = (char)tolower((unsigned char)*at++);
    }
    if (length == 1) name.text[0] = 0; /* the X or Y of trainX */
    return name;
}

/* With `chosen`, only the files of its set count. Without, all must be of one set. */
static bool cast_files(const Entries *files, const Entry *chosen, ArraySet *set, Error *error) {
    const Entry *named = chosen;
    for (const Entry *file = files->items; file < files->items + files->count; file++) {
        if (!is_idx(file)) continue;
        SetName own = set_name(file), wanted = named ? set_name(named) : own;
        if (chosen && strcmp(own.text, wanted.text) != 0) continue;
        if (named && !strstr(own.text, wanted.text) && !strstr(wanted.text, own.text))
            return fail(error, "%s and %s are of different sets; give --data one file of the set that you want",
                        named->path, file->path);
        if (!chosen && *own.text) named = file;
        if (!cast_add(holds_labels(file) ? &set->labels : &set->images, file, error))
            return fail(error, "%s, or give --data one file of the set that you want", error->message);
    }
    return true;
}

static bool read_set(const Place *place, const DataRequest *request, Dataset *dataset, Error *error) {
    ArraySet set = {.load = load};
    if (!place->single_file)
        return cast_files(&place->files, NULL, &set, error) && array_set_read(&set, request, dataset, error);

    const Entry *chosen = place->files.items;
    char *path = heap_format("%.*s", (int)(chosen->name - chosen->path), chosen->path);
    Listing folder;
    bool fine = listing_read(*path ? path : ".", &folder, error) && cast_files(&folder.files, chosen, &set, error) &&
                array_set_read(&set, request, dataset, error);
    listing_free(&folder);
    free(path);
    return fine;
}

const Format idx_format = {.name = "IDX", .match = match, .read = read_set};
