/* NumPy's .npz: a zip of .npy files, each "\x93NUMPY", a version, the length of a header, that header as a Python
 * dict, then the values. The arrays' names say what they are, as in Keras's x_train, y_train, x_test and y_test; where
 * they do not, the file's name may. */
#include "base/heap.h"
#include "data/bytes.h"
#include "data/formats/array.h"
#include "data/formats/zip.h"

#include <ctype.h>

static const char IMAGE_WORDS[] = "x xtrain xtest image* img* data", LABEL_WORDS[] = "y ytrain ytest label* target*";

/* What follows the key's colon, or "". */
static const char *dict_value(const char *dict, const char *key) {
    const char *at = strstr(dict, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": ") : "";
}

static bool parse_type(const char *type, Array *array, Error *error) {
    bool known = type[0] && strchr("<>|=", type[0]) && type[1] && strchr("uifb", type[1]) && type[2] &&
                 strchr(type[1] == 'f' ? "248" : "1248", type[2]) && !isdigit((unsigned char)type[3]);
    if (!known)
        return fail(error, "its dtype, %.*s, is not a plain number; use astype() first", (int)strcspn(type, "'\""),
                    type);
    array->big_endian = type[0] == '>';
    array->kind = type[1];
    array->value_bytes = type[2] - '0';
    return true;
}

static bool parse_shape(const char *shape, Array *array, Error *error) {
    if (*shape++ != '(') return fail(error, "its header has no shape");
    for (char *end; isdigit((unsigned char)*shape); shape = end + strspn(end, "L, ")) {
        if (array->rank == MAX_ARRAY_RANK) return fail(error, "it has more than %d dimensions", MAX_ARRAY_RANK);
        array->sizes[array->rank++] = strtoll(shape, &end, 10);
    }
    return (*shape == ')' && array->rank > 0) || fail(error, "its shape is not a list of sizes");
}

static bool parse_header(Array *array, Error *error) {
    const Blob *blob = &array->blob;
    if (blob->size < 12 || !BYTES_START_WITH(blob->bytes, blob->size, "\x93NUMPY"))
        return fail(error, "not a NumPy array");
    int length_bytes = blob->bytes[6] == 1 ? 2 : 4;
    size_t length = bytes_little(blob->bytes + 8, length_bytes);
    array->header_bytes = 8 + length_bytes + length;
    if (array->header_bytes > blob->size) return fail(error, "cut short: it ends inside its header");

    char dict[512] = "";
    memcpy(dict, blob->bytes + 8 + length_bytes, length < sizeof dict ? length : sizeof dict - 1);
    array->column_major = *dict_value(dict, "fortran_order") == 'T';
    return parse_type(dict_value(dict, "descr"), array, error) && parse_shape(dict_value(dict, "shape"), array, error);
}

typedef struct {
    Zip *zips;
    int zip_count;
    Entries entries;           /* one for each array, named FILE/ARRAY */
    const ZipMember **members; /* beside them */
    int member_count;
} Archives;

static bool load(const Entry *entry, const void *source, Array *array, Error *error) {
    const Archives *archives = source;
    return (zip_extract(archives->members[entry - archives->entries.items], &array->blob, error) &&
            parse_header(array, error) && array_check_size(array, error)) ||
           fail(error, "%s: %s", entry->path, error->message);
}

static bool is_npz(const Entry *file) {
    enum { NAME_LENGTH_AT = 26, NAME_AT = 30 };
    Head head = blob_head(file->path);
    size_t name_end = NAME_AT + bytes_little(head.bytes + NAME_LENGTH_AT, 2);
    return name_has_extension(file->name, "npz") ||
           (BYTES_START_WITH(head.bytes, head.size, "PK\3\4") && name_end <= head.size &&
            memcmp(head.bytes + name_end - 4, ".npy", 4) == 0);
}

static bool open_archive(const Entry *file, Archives *archives, Error *error) {
    Zip *zip = APPEND(archives->zips, archives->zip_count);
    if (!zip_open(file->path, zip, error)) return false;
    for (int i = 0; i < zip->count; i++) {
        if (!name_has_extension(zip->members[i].name, "npy")) continue;
        entries_add(&archives->entries, heap_format("%s/%s", file->path, zip->members[i].name), file->role);
        *APPEND(archives->members, archives->member_count) = &zip->members[i];
    }
    return true;
}

/* NULL for an array that is neither images nor labels. */
static Cast *cast_for(const Entry *entry, ArraySet *set) {
    const char *name = entry->name;
    if (name_has_word(name, "name*")) return NULL;
    if (strcmp(name, "arr_0.npy") == 0) /* unnamed, so back to the name of its file */
        for (name--; name > entry->path && name[-1] != '/';) name--;
    return name_has_word(name, LABEL_WORDS) ? &set->labels : name_has_word(name, IMAGE_WORDS) ? &set->images : NULL;
}

static bool refuse_names(const Place *place, const Entries *entries, Error *error) {
    error_set(error, STATUS_BAD_INPUT,
              "%s: expected arrays named x_train and y_train, and perhaps x_test and y_test; found%s", place->path,
              entries->count ? "" : " none");
    for (int i = 0; i < entries->count && i < 12; i++)
        error_set(error, STATUS_BAD_INPUT, "%s %s", error->message, entries->items[i].name);
    return false;
}

static bool read_arrays(const Place *place, const Archives *archives, const DataRequest *request, Dataset *dataset,
                        Error *error) {
    ArraySet set = {.load = load, .source = archives};
    for (int i = 0; i < archives->entries.count; i++) {
        const Entry *entry = &archives->entries.items[i];
        Cast *cast = cast_for(entry, &set);
        const Entry *rival = cast ? cast->of_role[entry->role] : NULL;
        if (rival) return fail(error, "cannot choose between %s and %s", rival->path, entry->path);
        if (cast) cast->of_role[entry->role] = entry;
    }
    bool has_images = false;
    for (Role role = ROLE_NONE; role < ROLES; role++) has_images |= set.images.of_role[role] != NULL;
    if (!has_images) return refuse_names(place, &archives->entries, error);
    return array_set_read(&set, request, dataset, error);
}

static bool open_archives(const Place *place, Archives *archives, Error *error) {
    for (int i = 0; i < place->files.count; i++)
        if (is_npz(&place->files.items[i]) && !open_archive(&place->files.items[i], archives, error)) return false;
    return true;
}

static void close_archives(Archives *archives) {
    for (int i = 0; i < archives->zip_count; i++) zip_close(&archives->zips[i]);
    free(archives->zips);
    free(archives->members);
    entries_free(&archives->entries);
}

static Match match(const Place *place) {
    Archives archives = {0};
    ArraySet set;
    Error ignored;
    bool has_images = false, has_labels = false;
    open_archives(place, &archives, &ignored);
    for (int i = 0; i < archives.entries.count; i++) {
        has_images |= cast_for(&archives.entries.items[i], &set) == &set.images;
        has_labels |= cast_for(&archives.entries.items[i], &set) == &set.labels;
    }
    Match found = has_images && has_labels ? MATCH_SURE : archives.zip_count ? MATCH_WEAK : MATCH_NONE;
    close_archives(&archives);
    return found;
}

static bool read_set(const Place *place, const DataRequest *request, Dataset *dataset, Error *error) {
    Archives archives = {0};
    bool fine = open_archives(place, &archives, error) && read_arrays(place, &archives, request, dataset, error);
    close_archives(&archives);
    return fine;
}

const Format npz_format = {.name = "NumPy", .match = match, .read = read_set};
