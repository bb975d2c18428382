/* 8 bytes: the header's length | {"__metadata__": {...}, NAME: {"dtype", "shape", "data_offsets"}, ...} | values
 *
 * Offsets count from the first value, and the tensors must cover the rest of the file exactly. */
#include "data/safetensors.h"

#include "base/file.h"
#include "base/heap.h"
#include "base/json.h"
#include "cu/bf16.h"
#include "data/bytes.h"

#include <inttypes.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "values are stored as they lie in memory");

enum { LENGTH_BYTES = 8, MAX_HEADER_BYTES = 100 << 20 };
static const char METADATA_KEY[] = "__metadata__";

static const struct {
    const char *name;
    int bytes;
} types[] = {
    [STORED_F32] = {"F32", 4}, [STORED_F16] = {"F16", 2}, [STORED_BF16] = {"BF16", 2}, [STORED_I64] = {"I64", 8}};

struct SafetensorsSource {
    FileMap map;
    Json header;
    const uint8_t *values;
    int64_t values_bytes;
    void **blocks; /* from safetensors_own() */
    int block_count;
};

int64_t stored_values(const StoredTensor *tensor) {
    int64_t count = 1;
    for (int i = 0; i < tensor->rank; i++) count *= tensor->sizes[i];
    return count;
}

static int64_t stored_bytes(const StoredTensor *tensor) { return stored_values(tensor) * types[tensor->type].bytes; }

void stored_to_floats(const StoredTensor *tensor, float *values) {
    const uint8_t *bytes = tensor->data;
    int64_t count = stored_values(tensor);
    if (tensor->type == STORED_F32) memcpy(values, bytes, (size_t)count * sizeof *values);
    else if (tensor->type == STORED_I64)
        for (int64_t i = 0; i < count; i++) values[i] = (float)(int64_t)bytes_little(bytes + 8 * i, 8);
    else
        for (int64_t i = 0; i < count; i++) {
            uint16_t half = (uint16_t)bytes_little(bytes + 2 * i, 2);
            values[i] = tensor->type == STORED_F16 ? f16_to_float(half) : bf16_to_float(half);
        }
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const StoredTensor *)a)->name, ((const StoredTensor *)b)->name);
}

const StoredTensor *safetensors_find(const Safetensors *file, const char *name) {
    return bsearch(&(StoredTensor){.name = name}, file->tensors, (size_t)file->tensor_count, sizeof(StoredTensor),
                   by_name);
}

const char *safetensors_metadata(const Safetensors *file, const char *key) {
    for (int i = 0; i < file->metadata_count; i++)
        if (strcmp(file->metadata[i].key, key) == 0) return file->metadata[i].value;
    return NULL;
}

static bool read_header(struct SafetensorsSource *source, Error *error) {
    const uint8_t *bytes = source->map.bytes;
    size_t size = source->map.size_bytes;
    if (BYTES_START_WITH(bytes, size, "version https://git-lfs"))
        return fail(error, "a Git LFS pointer, not the weights; fetch them with `git lfs pull`");
    if (size <= LENGTH_BYTES) return fail(error, "too short for a safetensors file: %zu bytes", size);
    if (bytes[LENGTH_BYTES] != '{')
        return fail(error, "not a safetensors file; convert a PyTorch checkpoint with safetensors.torch.save_file()");

    uint64_t header_bytes = bytes_little(bytes, LENGTH_BYTES);
    if (header_bytes > size - LENGTH_BYTES)
        return fail(error, "cut short: its header alone should have %" PRIu64 " bytes, and the file has %zu",
                    header_bytes, size);
    if (header_bytes > MAX_HEADER_BYTES)
        return fail(error, "its header is over the limit of %d MiB", MAX_HEADER_BYTES >> 20);
    source->values = bytes + LENGTH_BYTES + header_bytes;
    source->values_bytes = (int64_t)(size - LENGTH_BYTES - header_bytes);
    return json_parse((const char *)bytes + LENGTH_BYTES, header_bytes, &source->header, error) ||
           fail(error, "header: %s", error->message);
}

static bool read_type(const Json *name, StoredType *type, Error *error) {
    if (!name || name->type != JSON_STRING) return fail(error, "no dtype");
    for (*type = STORED_F32; *type <= STORED_I64; ++*type)
        if (strcmp(types[*type].name, name->text) == 0) return true;
    return fail(error, "dtype %.20s cannot be read; save it as F32, F16 or BF16", name->text);
}

static bool read_shape(const Json *shape, StoredTensor *tensor, Error *error) {
    if (!shape || shape->type != JSON_ARRAY) return fail(error, "no shape");
    if (shape->count > MAX_STORED_RANK) return fail(error, "more than %d dimensions", MAX_STORED_RANK);
    tensor->rank = shape->count;
    double values = 1;
    for (int i = 0; i < tensor->rank; i++) {
        if (!json_to_integer(&shape->items[i], &tensor->sizes[i]) || tensor->sizes[i] < 0)
            return fail(error, "its shape holds something other than a size");
        values *= fmax(1, (double)tensor->sizes[i]);
    }
    return values < 0x1p53 || fail(error, "its shape is impossibly large");
}

static bool read_offsets(const Json *offsets, const struct SafetensorsSource *source, StoredTensor *tensor,
                         Error *error) {
    int64_t first, end;
    if (!offsets || offsets->type != JSON_ARRAY || offsets->count != 2 ||
        !json_to_integer(&offsets->items[0], &first) || !json_to_integer(&offsets->items[1], &end) || first < 0)
        return fail(error, "data_offsets is not a pair of offsets");
    if (end - first != stored_bytes(tensor))
        return fail(error, "its shape needs %" PRId64 " bytes, but its offsets span %" PRId64, stored_bytes(tensor),
                    end - first);
    if (end > source->values_bytes)
        return fail(error, "the file is cut short: it ends %" PRId64 " bytes before this tensor does",
                    end - source->values_bytes);
    tensor->data = source->values + first;
    return true;
}

static bool read_tensor(const Json *entry, Safetensors *file, Error *error) {
    StoredTensor *tensor = APPEND(file->tensors, file->tensor_count);
    tensor->name = entry->key;
    return (read_type(json_member(entry, "dtype"), &tensor->type, error) &&
            read_shape(json_member(entry, "shape"), tensor, error) &&
            read_offsets(json_member(entry, "data_offsets"), file->source, tensor, error)) ||
           fail(error, "tensor '%.200s': %s", entry->key, error->message);
}

static bool read_metadata(const Json *entry, Safetensors *file, Error *error) {
    if (entry->type != JSON_OBJECT && entry->type != JSON_NULL) return fail(error, "its metadata is not an object");
    for (int i = 0; i < entry->count; i++) {
        const Json *item = &entry->items[i];
        if (item->type != JSON_STRING) return fail(error, "metadata '%.200s' is not a string", item->key);
        *APPEND(file->metadata, file->metadata_count) = (Metadata){item->key, item->text};
    }
    return true;
}

/* An empty tensor comes before the one that starts at the same place. */
static int by_place(const void *a, const void *b) {
    const StoredTensor *first = a, *second = b;
    if (first->data != second->data) return first->data < second->data ? -1 : 1;
    return (stored_bytes(first) > 0) - (stored_bytes(second) > 0);
}

bool safetensors_reindex(Safetensors *file, Error *error) {
    int kept = 0;
    for (int i = 0; i < file->tensor_count; i++)
        if (file->tensors[i].name) file->tensors[kept++] = file->tensors[i];
    file->tensor_count = kept;
    if (!kept) return fail(error, "holds no tensors");
    qsort(file->tensors, (size_t)file->tensor_count, sizeof(StoredTensor), by_name);
    for (int i = 1; i < file->tensor_count; i++)
        if (by_name(&file->tensors[i - 1], &file->tensors[i]) == 0)
            return fail(error, "tensor '%.200s' appears twice", file->tensors[i].name);
    return true;
}

static bool check_places(Safetensors *file, Error *error) {
    qsort(file->tensors, (size_t)file->tensor_count, sizeof(StoredTensor), by_place);
    const uint8_t *expected = file->source->values;
    for (int i = 0; i < file->tensor_count; i++) {
        const StoredTensor *tensor = &file->tensors[i];
        if (tensor->data != expected)
            return fail(error, "tensor '%.200s' %s", tensor->name,
                        (const uint8_t *)tensor->data < expected ? "overlaps another" : "follows a gap");
        expected += stored_bytes(tensor);
    }
    int64_t left = file->source->values + file->source->values_bytes - expected;
    return left == 0 || fail(error, "%" PRId64 " bytes follow the last tensor", left);
}

static bool read_entries(Safetensors *file, Error *error) {
    const Json *header = &file->source->header;
    for (int i = 0; i < header->count; i++) {
        const Json *entry = &header->items[i];
        if (!(strcmp(entry->key, METADATA_KEY) == 0 ? read_metadata : read_tensor)(entry, file, error)) return false;
    }
    if (!file->tensors) return fail(error, "holds no tensors");
    return check_places(file, error) && safetensors_reindex(file, error);
}

bool safetensors_read(const char *path, Safetensors *file, Error *error) {
    *file = (Safetensors){0};
    FileMap map;
    if (!file_map(path, &map, error)) return false;
    file->source = NEW(struct SafetensorsSource, 1);
    file->source->map = map;
    if (read_header(file->source, error) && read_entries(file, error)) return true;
    safetensors_free(file);
    return fail(error, "%s: %s", path, error->message);
}

void *safetensors_own(Safetensors *file, void *block) {
    if (!file->source) file->source = NEW(struct SafetensorsSource, 1);
    return *APPEND(file->source->blocks, file->source->block_count) = block;
}

void safetensors_free(Safetensors *file) {
    if (!file->source) return;
    file_unmap(&file->source->map);
    json_free(&file->source->header);
    for (int i = 0; i < file->source->block_count; i++) free(file->source->blocks[i]);
    free(file->source->blocks);
    free(file->source);
    free(file->tensors);
    free(file->metadata);
    *file = (Safetensors){0};
}

/* Wider types go first, so that every tensor is aligned for readers that map the file. */
static const StoredTensor **in_stored_order(const Safetensors *file) {
    const StoredTensor **order = NEW(const StoredTensor *, (size_t)file->tensor_count + 1), **next = order;
    for (int bytes = 8; bytes >= 2; bytes /= 2)
        for (int i = 0; i < file->tensor_count; i++)
            if (types[file->tensors[i].type].bytes == bytes) *next++ = &file->tensors[i];
    return order;
}

static void write_integers(JsonWriter *json, const char *key, const int64_t *values, int count) {
    json_open_array(json, key);
    for (int i = 0; i < count; i++) json_integer(json, NULL, values[i]);
    json_close(json);
}

static void write_header(FILE *text, const Safetensors *file, const StoredTensor **order) {
    JsonWriter json = {.file = text};
    json_open_object(&json, NULL);
    json_open_object(&json, METADATA_KEY);
    for (int i = 0; i < file->metadata_count; i++) json_string(&json, file->metadata[i].key, file->metadata[i].value);
    json_close(&json);
    for (int64_t offset = 0; *order; offset += stored_bytes(*order++)) {
        json_open_object(&json, (*order)->name);
        json_string(&json, "dtype", types[(*order)->type].name);
        write_integers(&json, "shape", (*order)->sizes, (*order)->rank);
        write_integers(&json, "data_offsets", (int64_t[]){offset, offset + stored_bytes(*order)}, 2);
        json_close(&json);
    }
    json_close(&json);
    while (ftell(text) % LENGTH_BYTES) fputc(' ', text);
}

bool safetensors_write(const char *path, const Safetensors *file, Error *error) {
    FileWriter writer;
    if (!file_begin(path, &writer, error)) return false;
    const StoredTensor **order = in_stored_order(file);
    HeapText text;
    write_header(heap_text_open(&text), file, order);
    char *header = heap_text_close(&text);

    fwrite(&(uint64_t){text.length}, LENGTH_BYTES, 1, writer.stream);
    fwrite(header, 1, text.length, writer.stream);
    for (int i = 0; order[i]; i++) fwrite(order[i]->data, 1, (size_t)stored_bytes(order[i]), writer.stream);
    free(header);
    free(order);
    return file_commit(&writer, error);
}
