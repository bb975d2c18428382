/* CIFAR's binary version: records of a label and a 32x32 image as three planes. CIFAR-100 puts a coarse label first,
 * which is not used. There is no header, so the size of a file tells the two apart. */
#include "base/heap.h"
#include "data/blob.h"
#include "data/formats/format.h"

#include <string.h>

enum { SIDE = 32, PLANE_BYTES = SIDE * SIDE, IMAGE_BYTES = 3 * PLANE_BYTES };

typedef struct {
    const char *name, *names_file;
    int label_bytes, classes;
} Variant;

static const Variant cifar10 = {"CIFAR-10", "batches.meta.txt", 1, 10},
                     cifar100 = {"CIFAR-100", "fine_label_names.txt", 2, 100};

static size_t record_bytes(const Variant *variant) { return (size_t)variant->label_bytes + IMAGE_BYTES; }

/* A file that is named like a batch counts whatever it holds, so that a damaged one is reported. */
static Match match_file(const Entry *file) {
    Head head = blob_head(file->path);
    bool named =
        name_has_extension(file->name, "bin") && (file->role != ROLE_NONE || name_has_word(file->name, "batch"));
    bool whole_records = head.file_size % record_bytes(&cifar10) == 0 || head.file_size % record_bytes(&cifar100) == 0;
    if (head.size > 0 && whole_records && head.bytes[0] < 20 && !head_is_text(&head))
        return named ? MATCH_SURE : MATCH_LIKELY;
    return named ? MATCH_WEAK : MATCH_NONE;
}

/* Of a cut file too: in CIFAR-10 every 3073rd byte is below 10. */
static const Variant *variant_of(const Blob *blob) {
    for (size_t at = 0; at < blob->size; at += record_bytes(&cifar10))
        if (blob->bytes[at] >= cifar10.classes) return blob->size % record_bytes(&cifar10) == 0 ? &cifar10 : &cifar100;
    return blob->size % record_bytes(&cifar100) == 0 && blob->size % record_bytes(&cifar10) != 0 ? &cifar100 : &cifar10;
}

static bool add_records(const Blob *blob, const Variant *variant, Split *split, Error *error) {
    size_t size = record_bytes(variant), count = blob->size / size;
    if (count == 0 || blob->size % size != 0)
        return fail(error, "cut short: %zu bytes are no whole number of %s's records of %zu", blob->size, variant->name,
                    size);
    split->originals.shape = (ImageShape){3, SIDE, SIDE};
    split->originals.pixels = heap_resize(split->originals.pixels, split->count + count, IMAGE_BYTES);
    split->labels = heap_resize(split->labels, split->count + count, sizeof(int32_t));
    for (size_t i = 0; i < count; i++) {
        const uint8_t *planes = blob->bytes + i * size + variant->label_bytes;
        if (planes[-1] >= variant->classes)
            return fail(error, "record %zu has label %d, but %s has %d classes", i, planes[-1], variant->name,
                        variant->classes);
        uint8_t *image = split->originals.pixels + (size_t)split->count * IMAGE_BYTES;
        for (int pixel = 0; pixel < PLANE_BYTES; pixel++)
            for (int c = 0; c < 3; c++) *image++ = planes[c * PLANE_BYTES + pixel];
        split->labels[split->count] = planes[-1];
        split->stored = ++split->count;
    }
    return true;
}

static bool add_batch(const char *path, const Variant **variant, Split *split, Error *error) {
    Blob blob;
    if (!blob_read(path, MAX_BLOB_BYTES, &blob, error)) return false;
    if (!*variant) *variant = variant_of(&blob);
    bool fine = add_records(&blob, *variant, split, error);
    free(blob.bytes);
    return fine || fail(error, "%s: %s", path, error->message);
}

/* A name a line. */
static bool read_names(const char *path, const Variant *variant, Dataset *dataset, Error *error) {
    Blob blob;
    if (!blob_read(path, 1 << 20, &blob, error)) return false;
    char *rest = NULL;
    for (char *name = strtok_r((char *)blob.bytes, "\r\n", &rest); name; name = strtok_r(NULL, "\r\n", &rest))
        *APPEND(dataset->class_names, dataset->class_count) = heap_copy(name);
    free(blob.bytes);
    return dataset->class_count == variant->classes || fail(error, "%s: %d names, but %s has %d classes", path,
                                                            dataset->class_count, variant->name, variant->classes);
}

static Match match(const Place *place) { return place_match_files(place, match_file); }

static bool read_set(const Place *place, const DataRequest *request, Dataset *dataset, Error *error) {
    (void)request;
    const Variant *variant = NULL;
    for (int i = 0; i < place->files.count; i++) {
        const Entry *file = &place->files.items[i];
        Split *split = dataset_split_for(dataset, file->role);
        if (match_file(file) && !add_batch(file->path, &variant, split, error)) return false;
    }
    if (!variant) return fail(error, "%s: changed while it was being read", place->path);
    dataset->format = variant->name;
    for (int i = 0; i < place->files.count; i++)
        if (strcmp(place->files.items[i].name, variant->names_file) == 0)
            return read_names(place->files.items[i].path, variant, dataset, error);
    return true;
}

const Format cifar_format = {.name = "CIFAR", .match = match, .read = read_set};
