/* Nothing is allocated for a size that the file only claims: tensors point into the mapped file, and every list grows
 * by what is really there. Graphs inside attributes are not entered, so nothing here recurses. */
#include "nn/onnx/file.h"

#include "base/heap.h"
#include "base/text.h"
#include "cu/bf16.h"
#include "data/bytes.h"
#include "nn/onnx/protobuf.h"

#include <libgen.h>
#include <math.h>
#include <string.h>

enum { MAX_NODES = 100000, MAX_VALUES = 400000, MAX_PORTS = 1024, MAX_PROPERTIES = 64, MAX_DATA_FILES = 4096 };
enum { MAX_OPSET = 30, LEAST_OPSET = 11 };

typedef struct {
    const char *path;
    OnnxFile *file;
    Error *error;
} Reading;

int element_bytes(int64_t element) {
    static const int bytes[] = {
        [ELEMENT_FLOAT] = 4, [ELEMENT_UINT8] = 1,   [ELEMENT_INT8] = 1,   [ELEMENT_INT32] = 4,   [ELEMENT_INT64] = 8,
        [ELEMENT_BOOL] = 1,  [ELEMENT_FLOAT16] = 2, [ELEMENT_DOUBLE] = 8, [ELEMENT_BFLOAT16] = 2};
    return element >= 0 && element <= ELEMENT_BFLOAT16 ? bytes[element] : 0;
}

bool element_is_real(Element element) { return element == ELEMENT_FLOAT || element >= ELEMENT_FLOAT16; }

double constant_at(const Constant *constant, int64_t index) {
    float single;
    double twice;
    if (constant->element == ELEMENT_FLOAT) return *(float *)memcpy(&single, constant->bytes + 4 * index, 4);
    if (constant->element == ELEMENT_DOUBLE) return *(double *)memcpy(&twice, constant->bytes + 8 * index, 8);
    int bytes = element_bytes(constant->element);
    uint64_t bits = bytes_little(constant->bytes + bytes * index, bytes);
    switch (constant->element) {
    case ELEMENT_FLOAT16: return f16_to_float((uint16_t)bits);
    case ELEMENT_BFLOAT16: return bf16_to_float((uint16_t)bits);
    case ELEMENT_INT8: return (int8_t)bits;
    case ELEMENT_INT32: return (int32_t)bits;
    default: return (double)(int64_t)bits;
    }
}

int64_t constant_integer(const Constant *constant, int64_t index) {
    return (int64_t)fmin(fmax(constant_at(constant, index), -0x1p62), 0x1p62);
}

void *onnx_keep(OnnxFile *file, void *block) { return *APPEND(file->blocks, file->block_count) = block; }

static const char *read_text(const Reading *reading, ProtoReader bytes) {
    if (!proto_size(bytes)) return "";
    return onnx_keep(reading->file, memcpy(NEW(char, proto_size(bytes) + 1), bytes.at, proto_size(bytes)));
}

static const char *find_text(const Reading *reading, ProtoReader message, int number) {
    return read_text(reading, proto_find(message, number).bytes);
}

/* Tensors */

/* Gathers all fields of that number, packed or not, as values of `bytes` bytes. Varints are cut to that size. */
static const uint8_t *read_numbers(const Reading *reading, ProtoReader message, uint64_t number, bool varints,
                                   int bytes, int64_t *count) {
    HeapText numbers;
    FILE *out = heap_text_open(&numbers);
    uint64_t value;
    for (ProtoField field; proto_next(&message, &field);) {
        if (field.number != number) continue;
        if (!varints) fwrite(field.bytes.at, 1, proto_size(field.bytes), out);
        while (varints && proto_varint(&field.bytes, &value)) fwrite(&value, 1, (size_t)bytes, out);
    }
    const uint8_t *values = onnx_keep(reading->file, heap_text_close(&numbers));
    *count = (int64_t)numbers.length / bytes;
    return values;
}

/* The folder that a path really leads to, for free(). NULL if it leads nowhere. */
static char *real_folder(const char *path) {
    char *real = realpath(path, NULL);
    if (real) *strrchr(real, '/') = '\0';
    return real;
}

/* A model from a stranger must not be able to copy other files into the weights that are saved from it. So the data is
 * in the model's folder, or both are links into one folder, as in a hub's cache. */
static bool lies_beside(const char *data_path, const char *model_folder, const char *model_path) {
    char *data = real_folder(data_path), *folder = realpath(model_folder, NULL), *model = real_folder(model_path);
    bool beside = !data || (folder && !strcmp(data, folder)) || (model && !strcmp(data, model));
    free(data);
    free(folder);
    free(model);
    return beside;
}

static const FileMap *map_data(const Reading *reading, const char *name) {
    OnnxFile *file = reading->file;
    for (int i = 1; i < file->file_count; i++)
        if (!strcmp(file->files[i].name, name)) return &file->files[i].map;
    const char *folder = dirname(onnx_keep(file, heap_copy(reading->path)));
    const char *path = onnx_keep(file, heap_format("%s/%s", folder, name));
    FileMap map;
    if (file->file_count > MAX_DATA_FILES)
        error_set(reading->error, STATUS_BAD_INPUT, "there are more than %d data files", MAX_DATA_FILES);
    else if (!*name || strchr(name, '/') || !lies_beside(path, folder, reading->path))
        error_set(reading->error, STATUS_BAD_INPUT, "its data is in '%.200s', which is not beside the model", name);
    else if (!file_map(path, &map, reading->error))
        error_set(reading->error, STATUS_BAD_INPUT, "%s; keep this file beside the model", reading->error->message);
    else {
        *APPEND(file->files, file->file_count) = (OnnxData){name, map};
        file->stored_bytes += (int64_t)map.size_bytes;
        return &file->files[file->file_count - 1].map;
    }
    return NULL;
}

static bool read_external(const Reading *reading, ProtoReader tensor, int64_t size_bytes, Constant *constant) {
    const char *location = "";
    int64_t offset = 0, length = size_bytes;
    for (ProtoField field; proto_next(&tensor, &field);) {
        if (field.number != INITIALIZER_EXTERNAL) continue;
        const char *key = find_text(reading, field.bytes, ENTRY_KEY),
                   *text = find_text(reading, field.bytes, ENTRY_VALUE);
        if (!strcmp(key, "location")) location = text + (strncmp(text, "./", 2) ? 0 : 2);
        else if (text_is_among(key, "offset|length") &&
                 !text_to_integer(text, 0, INT64_MAX, *key == 'o' ? &offset : &length, reading->error))
            return fail(reading->error, "%s: %s", key, reading->error->message);
    }
    const FileMap *map = map_data(reading, location);
    if (!map) return false;
    if (length != size_bytes) return fail(reading->error, "its length does not suit its shape");
    if (size_bytes > (int64_t)map->size_bytes - offset) return fail(reading->error, "'%.200s' is cut short", location);
    constant->bytes = map->bytes + offset;
    return true;
}

static bool read_shape(const Reading *reading, ProtoReader tensor, Sizes *shape) {
    int64_t rank;
    const uint8_t *sizes = read_numbers(reading, tensor, INITIALIZER_SIZES, true, sizeof(int64_t), &rank);
    if (rank > MAX_RANK) return fail(reading->error, "it has more than %d dimensions", MAX_RANK);
    shape->rank = (int)rank;
    memcpy(shape->sizes, sizes, (size_t)rank * sizeof(int64_t));
    double values = 1;
    for (int axis = 0; axis < rank; axis++) values *= shape->sizes[axis] < 0 ? INFINITY : fmax(1, shape->sizes[axis]);
    return values <= INT32_MAX || fail(reading->error, "it has a negative size, or 2^31 values or more");
}

static bool read_values(const Reading *reading, ProtoReader tensor, Constant *constant) {
    int64_t element = (int64_t)proto_find(tensor, INITIALIZER_TYPE).integer, bytes = element_bytes(element);
    if (!bytes) return fail(reading->error, "its type, number %lld, cannot be read", (long long)element);
    constant->element = (Element)element;
    int64_t wanted = sizes_values(&constant->shape), count;
    if (proto_find(tensor, INITIALIZER_EXTERNAL).number)
        return read_external(reading, tensor, wanted * bytes, constant);
    ProtoField raw = proto_find(tensor, INITIALIZER_RAW);
    if (raw.number) {
        constant->bytes = raw.bytes.at;
        count = (int64_t)proto_size(raw.bytes) / bytes;
    } else {
        int number = element == ELEMENT_FLOAT    ? INITIALIZER_FLOATS
                     : element == ELEMENT_DOUBLE ? INITIALIZER_DOUBLES
                     : element == ELEMENT_INT64  ? INITIALIZER_INT64S
                                                 : INITIALIZER_INT32S;
        bool varints = number == INITIALIZER_INT64S || number == INITIALIZER_INT32S;
        constant->bytes = read_numbers(reading, tensor, number, varints, (int)bytes, &count);
    }
    return count == wanted ||
           fail(reading->error, "it holds %lld values, but its shape has %lld", (long long)count, (long long)wanted);
}

static bool read_tensor(const Reading *reading, ProtoReader tensor, Constant *constant) {
    return (read_shape(reading, tensor, &constant->shape) && read_values(reading, tensor, constant)) ||
           fail(reading->error, "tensor '%.200s': %s", find_text(reading, tensor, INITIALIZER_NAME),
                reading->error->message);
}

/* Values */

static int by_name(const void *a, const void *b) {
    return strcmp(((const OnnxValue *)a)->name, ((const OnnxValue *)b)->name);
}

static int find_value(const OnnxFile *file, const char *name) {
    if (!file->values) return -1;
    const OnnxValue *found =
        bsearch(&(OnnxValue){.name = name}, file->values, (size_t)file->value_count, sizeof(OnnxValue), by_name);
    return found ? (int)(found - file->values) : -1;
}

static bool add_value(const Reading *reading, const char *name, const ProtoReader *tensor) {
    OnnxFile *file = reading->file;
    if (file->value_count == MAX_VALUES) return fail(reading->error, "it has more than %d values", MAX_VALUES);
    OnnxValue *value = APPEND(file->values, file->value_count);
    value->name = value->initializer.name = name;
    return !tensor || read_tensor(reading, *tensor, &value->initializer);
}

static bool sort_values(const Reading *reading) {
    OnnxFile *file = reading->file;
    if (!file->values) return true;
    qsort(file->values, (size_t)file->value_count, sizeof(OnnxValue), by_name);
    for (int i = 1; i < file->value_count; i++)
        if (!by_name(&file->values[i - 1], &file->values[i]))
            return fail(reading->error, "the value '%.200s' is made twice", file->values[i].name);
    return true;
}

static bool read_made_values(const Reading *reading, ProtoReader graph) {
    for (ProtoField field, port; proto_next(&graph, &field);) {
        if (field.number == GRAPH_INITIALIZER &&
            !add_value(reading, find_text(reading, field.bytes, INITIALIZER_NAME), &field.bytes))
            return false;
        while (field.number == GRAPH_NODE && proto_next(&field.bytes, &port))
            if (port.number == NODE_OUTPUT && proto_size(port.bytes) &&
                !add_value(reading, read_text(reading, port.bytes), NULL))
                return false;
    }
    return sort_values(reading);
}

static bool read_input_shape(const Reading *reading, ProtoReader info) {
    ProtoReader type = proto_find(proto_find(info, INFO_TYPE).bytes, TYPE_TENSOR).bytes;
    ProtoReader sizes = proto_find(type, TYPE_SHAPE).bytes;
    Sizes *shape = &reading->file->input_shape;
    for (ProtoField field; shape->rank < MAX_RANK && proto_next(&sizes, &field);) {
        int64_t size = (int64_t)proto_find(field.bytes, DIMENSION_SIZE).integer;
        shape->sizes[shape->rank++] = size > 0 ? size : 0;
    }
    int64_t element = (int64_t)proto_find(type, TYPE_ELEMENT).integer;
    return (element_bytes(element) && element_is_real((Element)element)) ||
           fail(reading->error, "its input is not a tensor of floating-point numbers");
}

/* Old exporters list the initializers among the inputs too. */
static bool read_input(const Reading *reading, ProtoReader graph) {
    const char *input = NULL;
    for (ProtoField field; proto_next(&graph, &field);) {
        const char *name = field.number == GRAPH_INPUT ? find_text(reading, field.bytes, INFO_NAME) : NULL;
        if (!name || find_value(reading->file, name) >= 0) continue;
        if (input)
            return fail(reading->error,
                        "it has the inputs '%.200s' and '%.200s', but a classifier has one; were its weights exported?",
                        input, name);
        input = name;
        if (!read_input_shape(reading, field.bytes)) return false;
    }
    if (!input) return fail(reading->error, "it has no input");
    if (!add_value(reading, input, NULL) || !sort_values(reading)) return false;
    reading->file->input = find_value(reading->file, input);
    return true;
}

/* Nodes */

static bool read_property(const Reading *reading, ProtoReader message, Property *property) {
    property->name = find_text(reading, message, PROPERTY_NAME);
    property->text = find_text(reading, message, PROPERTY_TEXT);
    ProtoField tensor = proto_find(message, PROPERTY_TENSOR);
    if (tensor.number) return read_tensor(reading, tensor.bytes, &property->value);

    /* The type is 1 for a float, 2 for an integer, and 6 and 7 for lists of them. A field that is 0 may be left out. */
    static const uint8_t zero[8];
    uint64_t type = proto_find(message, PROPERTY_TYPE).integer;
    if (type != 1 && type != 2 && type != 6 && type != 7) return true;
    bool integers = type == 2 || type == 7, list = type >= 6;
    Constant *value = &property->value;
    *value = (Constant){.element = integers ? ELEMENT_INT64 : ELEMENT_FLOAT, .shape.rank = list};
    value->bytes = read_numbers(reading, message, type + 1, integers, integers ? 8 : 4, &value->shape.sizes[0]);
    if (!value->shape.sizes[0]) value->bytes = zero;
    return true;
}

static bool read_port(const Reading *reading, ProtoReader bytes, int *value) {
    const char *name = read_text(reading, bytes);
    *value = *name ? find_value(reading->file, name) : -1;
    return !*name || *value >= 0 || fail(reading->error, "nothing makes the value '%.200s'", name);
}

static bool read_node(const Reading *reading, ProtoReader message, OnnxNode *node) {
    const char *domain = find_text(reading, message, NODE_DOMAIN);
    node->type = find_text(reading, message, NODE_OPERATOR);
    node->name = find_text(reading, message, NODE_NAME);
    if (!*node->name) node->name = find_text(reading, message, NODE_OUTPUT);
    if (*domain && strcmp(domain, "ai.onnx") != 0)
        node->type = onnx_keep(reading->file, heap_format("%s.%s", domain, node->type));
    bool good = true;
    for (ProtoField field; good && proto_next(&message, &field);)
        if (node->input_count + node->output_count >= MAX_PORTS || node->property_count >= MAX_PROPERTIES)
            good = fail(reading->error, "it has too many inputs, outputs or attributes");
        else if (field.number == NODE_INPUT)
            good = read_port(reading, field.bytes, APPEND(node->inputs, node->input_count));
        else if (field.number == NODE_OUTPUT)
            good = read_port(reading, field.bytes, APPEND(node->outputs, node->output_count));
        else if (field.number == NODE_ATTRIBUTE)
            good = read_property(reading, field.bytes, APPEND(node->properties, node->property_count));
    return good || fail(reading->error, "node '%.200s': %s", node->name, reading->error->message);
}

/* Of several outputs the first counts, which is where exporters put the logits. */
static bool read_graph(const Reading *reading, ProtoReader graph) {
    OnnxFile *file = reading->file;
    if (!read_made_values(reading, graph) || !read_input(reading, graph)) return false;
    file->output = -1;
    for (ProtoField field; proto_next(&graph, &field);) {
        if (file->node_count > MAX_NODES) return fail(reading->error, "it has more than %d nodes", MAX_NODES);
        if (field.number == GRAPH_NODE && !read_node(reading, field.bytes, APPEND(file->nodes, file->node_count)))
            return false;
        if (field.number == GRAPH_OUTPUT && file->output < 0 &&
            !read_port(reading, proto_find(field.bytes, INFO_NAME).bytes, &file->output))
            return false;
    }
    return file->output >= 0 || fail(reading->error, "it has no output");
}

static bool read_model(const Reading *reading, ProtoReader model) {
    OnnxFile *file = reading->file;
    ProtoField graph = proto_find(model, MODEL_GRAPH);
    for (ProtoField field; proto_next(&model, &field);)
        if (field.number == MODEL_METADATA && file->metadata_count < MAX_PROPERTIES)
            *APPEND(file->metadata, file->metadata_count) =
                (OnnxEntry){find_text(reading, field.bytes, ENTRY_KEY), find_text(reading, field.bytes, ENTRY_VALUE)};
        else if (field.number == MODEL_OPSET) {
            const char *domain = find_text(reading, field.bytes, OPSET_DOMAIN);
            if (!*domain || !strcmp(domain, "ai.onnx"))
                file->opset = (int64_t)proto_find(field.bytes, OPSET_VERSION).integer;
        }
    if (!graph.number) return fail(reading->error, "it holds no ONNX graph");
    if (file->opset < LEAST_OPSET || file->opset > MAX_OPSET)
        return fail(reading->error, "its opset is %lld; export it again with one from %d to %d", (long long)file->opset,
                    LEAST_OPSET, MAX_OPSET);
    return read_graph(reading, graph.bytes);
}

bool onnx_open(const char *path, OnnxFile *file, Error *error) {
    *file = (OnnxFile){0};
    FileMap map;
    if (!file_map(path, &map, error)) return false;
    *APPEND(file->files, file->file_count) = (OnnxData){path, map};
    file->stored_bytes = (int64_t)map.size_bytes;
    if (BYTES_START_WITH(map.bytes, map.size_bytes, "version https://git-lfs"))
        return fail(error, "%s: a Git LFS pointer, not the model; fetch it with `git lfs pull`", path);
    const uint8_t *damage = NULL;
    bool good =
        read_model(&(Reading){path, file, error}, (ProtoReader){map.bytes, map.bytes + map.size_bytes, &damage});
    if (damage) return fail(error, "%s is cut short, damaged or not ONNX, at byte %td", path, damage - map.bytes);
    return good || fail(error, "%s: %s", path, error->message);
}

void onnx_close(OnnxFile *file) {
    for (OnnxNode *node = file->nodes; node < file->nodes + file->node_count; node++) {
        free(node->inputs);
        free(node->outputs);
        free(node->properties);
    }
    for (int i = 0; i < file->file_count; i++) file_unmap(&file->files[i].map);
    for (int i = 0; i < file->block_count; i++) free(file->blocks[i]);
    free(file->nodes);
    free(file->values);
    free(file->metadata);
    free(file->files);
    free(file->blocks);
    *file = (OnnxFile){0};
}
