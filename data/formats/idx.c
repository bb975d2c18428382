/* IDX, the format of MNIST: two zero bytes, the type, the rank, a 32-bit size for each dimension, then the values, all
 * big-endian. A file's rank tells labels from images, and its name tells training from test. */
#include "data/bytes.h"
#include "data/formats/array.h"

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
    if (!read_header(file->path, array, error) || !blob_read(file->path, array_blob_bytes(array), &array->blob, error))
        return false;
    return array_check_size(array, error) || fail(error, "%s: %s", file->path, error->message);
}

static bool holds_labels(const Entry *file) {
    Head head = blob_head(file->path);
    return name_has_word(file->name, "label*") ||
           (has_magic(&head) && head.bytes[3] == 1 && !name_has_word(file->name, "image*"));
}

static bool holds(const Place *place) { return place_has_file(place, is_idx); }

static bool read_set(const Place *place, const DataRequest *request, Dataset *dataset, Error *error) {
    if (place->single_file)
        return fail(error, "%s: IDX keeps images and labels in separate files; give --data their folder", place->path);
    ArraySet set = {.load = load};
    for (int i = 0; i < place->files.count; i++) {
        const Entry *file = &place->files.items[i];
        if (is_idx(file) && !cast_add(holds_labels(file) ? &set.labels : &set.images, file, error)) return false;
    }
    return array_set_read(&set, request, dataset, error);
}

const Format idx_format = {.name = "IDX", .holds = holds, .read = read_set};
