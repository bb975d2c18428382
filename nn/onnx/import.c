/* Runs the graph's nodes in order, and writes the layers that they drafted as a model's text. */
#include "nn/onnx/import.h"

#include "base/counting.h"
#include "base/heap.h"
#include "base/text.h"
#include "nn/onnx/onnx.h"

#include <math.h>
#include <string.h>
#include <strings.h>

/* A free batch is run as a small one: views follow it by its pitch, not by its size. */
enum { FREE_BATCH = 3, FREE_SIDE = 224, MAX_SIDE = 1 << 14, MAX_BATCH = 1 << 16 };

bool onnx_is_named(const char *path) {
    const char *ending = strrchr(path, '.');
    return ending && !strcasecmp(ending, ".onnx");
}

/* Running */

static const Operator *find_operator(const char *type) {
    const Operator *const tables[] = {constant_operators, shape_operators, layer_operators};
    for (int i = 0; i < COUNT_OF(tables); i++)
        for (const Operator *entry = tables[i]; entry->type; entry++)
            if (!strcmp(entry->type, type)) return entry;
    return find_pointwise_operator(type);
}

/* How many nodes read each value's numbers, among those that lead to the output. A value that is needed only for its
 * shape has 0, and one that is not needed at all has -1. */
static int *count_readers(const OnnxFile *file, bool *needed) {
    int *readers = NEW(int, (size_t)file->value_count);
    for (int i = 0; i < file->value_count; i++) readers[i] = i == file->output ? 1 : -1;
    for (int i = file->node_count; i--;) {
        const OnnxNode *node = &file->nodes[i];
        for (int j = 0; j < node->output_count; j++)
            needed[i] |= node->outputs[j] >= 0 && readers[node->outputs[j]] >= 0;
        for (int j = 0; needed[i] && j < node->input_count; j++) {
            bool reads = !text_is_among(node->type, "Shape|Size") && !(j == 1 && !strcmp(node->type, "CastLike"));
            if (node->inputs[j] >= 0) readers[node->inputs[j]] = (int)larger(readers[node->inputs[j]], 0) + reads;
        }
    }
    return readers;
}

static bool check_inputs(const Import *import, const Operator *entry) {
    for (int i = 0; i < entry->least_inputs; i++)
        if (!operand(import, i)) return REFUSE(import, "it lacks an input");
    for (int i = 0; i < import->node->input_count; i++) {
        const Value *value = operand(import, i);
        if (value && value->kind == VALUE_UNMADE)
            return REFUSE(import, "no supported node before it makes input %d", i);
        if (value && value->kind == VALUE_PARTS && strcmp(entry->type, "SequenceAt") != 0)
            return REFUSE(import, "its input %d is a sequence", i);
        if (value && i >= entry->variable_inputs && value->kind != VALUE_CONSTANT)
            return REFUSE(import, "its input %d depends on the image", i);
    }
    return true;
}

/* The nodes that were refused, by operator and cause. */
typedef struct {
    const char *type;
    char cause[128], nodes[160];
    int count;
} Refusal;

typedef struct {
    Refusal items[24];
    int count;
} Refusals;

static void note_refusal(Refusals *refusals, const OnnxNode *node, const char *cause) {
    enum { NAMED_NODES = 2 };
    Refusal *refusal = refusals->items, *end = refusals->items + refusals->count;
    while (refusal < end && (strcmp(refusal->type, node->type) != 0 || strncmp(refusal->cause, cause, 127) != 0))
        refusal++;
    if (refusal == refusals->items + COUNT_OF(refusals->items)) return;
    if (refusal == end) {
        refusals->count++;
        refusal->type = node->type;
        snprintf(refusal->cause, sizeof refusal->cause, "%.127s", cause);
    }
    if (refusal->count++ < NAMED_NODES) PHRASE_ADD(refusal->nodes, ", ", "'%.70s'", node->name);
}

static bool fail_refusals(const Refusals *refusals, Error *error) {
    char list[sizeof error->message - 256] = "";
    for (const Refusal *refusal = refusals->items; refusal < refusals->items + refusals->count; refusal++) {
        PHRASE_ADD(list, "; ", "%.60s at %s", refusal->type, refusal->nodes);
        if (refusal->count > 2) PHRASE_ADD(list, " ", "and %d more", refusal->count - 2);
        if (*refusal->cause) PHRASE_ADD(list, " ", "(%s)", refusal->cause);
    }
    return fail(error, "these operators are not supported: %s", list);
}

/* After a refusal the run goes on, so that one message can list them all. A node that reads a refused value is only
 * checked by its operator's name. */
static void run_node(Import *import, const int *readers, Refusals *refusals) {
    const OnnxNode *node = import->node;
    const Operator *entry = find_operator(node->type);
    bool good = entry;
    if (!entry) note_refusal(refusals, node, "");
    for (int i = 0; i < node->input_count; i++)
        good &= !operand(import, i) || operand(import, i)->kind != VALUE_REFUSED;
    Value *results = NEW(Value, (size_t)node->output_count);
    if (good && !(check_inputs(import, entry) && entry->import(import, results))) {
        note_refusal(refusals, import->blamed ? import->blamed : node, import->error->message);
        good = false;
    }
    import->blamed = NULL;
    for (int i = 0; i < node->output_count; i++) {
        if (node->outputs[i] < 0) continue;
        results[i].alone &= readers[node->outputs[i]] <= 1;
        import->values[node->outputs[i]] = good ? results[i] : (Value){.kind = VALUE_REFUSED};
    }
    free(results);
}

static bool run_nodes(Import *import) {
    const OnnxFile *file = &import->file;
    bool *needed = NEW(bool, (size_t)file->node_count + 1);
    int *readers = count_readers(file, needed);
    Refusals refusals = {0};
    import->values[file->input].alone = readers[file->input] <= 1;
    for (int i = 0; i < file->node_count; i++) {
        import->node = &file->nodes[i];
        if (needed[i]) run_node(import, readers, &refusals);
    }
    free(readers);
    free(needed);
    return !refusals.count || fail_refusals(&refusals, import->error);
}

/* The two ends of the graph */

static bool start(Import *import, Extent size) {
    const OnnxFile *file = &import->file;
    import->values = NEW(Value, (size_t)file->value_count);
    for (int i = 0; i < file->value_count; i++)
        if (file->values[i].initializer.bytes) import->values[i] = constant_value(file->values[i].initializer);
    import->budget_bytes = (1 << 26) + 16 * file->stored_bytes;

    const int64_t *sizes = file->input_shape.sizes;
    bool channels_last = sizes[3] >= 1 && sizes[3] <= 4 && (sizes[1] > 4 || !sizes[1]);
    int64_t channels = sizes[channels_last ? 3 : 1], h = sizes[2 - channels_last], w = sizes[3 - channels_last];
    if (file->input_shape.rank != 4 || !channels || channels > MAX_LAYER_CHANNELS || sizes[0] > MAX_BATCH ||
        h > MAX_SIDE || w > MAX_SIDE)
        return REFUSE(import, "its input must be batch x channels x height x width, with a fixed number of channels");
    if ((!h || !w) && !size.h) {
        size = (Extent){FREE_SIDE, FREE_SIDE};
        weights_file_remark(import->result,
                            "the graph takes any size of image; %d is used, unless --image-size gives one", FREE_SIDE);
    }
    import->batch = sizes[0] ? sizes[0] : FREE_BATCH;
    Draft *input = APPEND(import->layers, import->layer_count);
    *input = (Draft){.type = "input", .name = "input"};
    if (!draft_set_shape(import, input, channels, h ? h : size.h, w ? w : size.w)) return false;
    Value *images = &import->values[file->input];
    *images = activation_of_images(import);
    if (channels_last) view_transpose(&images->view, (int[]){0, 2, 3, 1});
    for (int c = 0; c < NORMALIZED_CHANNELS; c++) import->result->normalization.std[c] = 1;
    return true;
}

static bool find_output(Import *import, int *last) {
    Value *logits = &import->values[import->file.output];
    if (logits->kind != VALUE_ACTIVATION) return REFUSE(import, "its output does not come from the image");
    if (!settle(import, logits)) return REFUSE(import, "its output: %s", import->error->message);
    const Draft *layer = &import->layers[ *last = logits->layer];
    if (draft_pixels(layer) != 1 || !loops_are(&logits->view.loops, import->batch * layer->shape.c, 1))
        return REFUSE(import, "its output is %dx%dx%d for an image, not one value for each class", layer->shape.c,
                      layer->shape.h, layer->shape.w);
    return strcmp(layer->type, "sigmoid") != 0 ||
           REFUSE(import, "it ends in a Sigmoid; export it without, and use --multi-label");
}

/* A graph that divides by about 58, or by 255, wants bytes. We hand it pixels from 0 to 1. */
static void rescale_normalization(WeightsFile *result) {
    enum { BYTE_RANGE = 255, LARGEST_UNIT_STD = 4 };
    Normalization *normalization = &result->normalization;
    bool bytes = normalization->std[0] > LARGEST_UNIT_STD || normalization->mean[0] > LARGEST_UNIT_STD;
    for (int c = 0; bytes && c < NORMALIZED_CHANNELS; c++) {
        normalization->mean[c] /= BYTE_RANGE;
        normalization->std[c] /= BYTE_RANGE;
    }
    if (result->has_normalization)
        weights_file_remark(result, "the graph normalises its input, taken as pixels from 0 to %d",
                            bytes ? BYTE_RANGE : 1);
}

static void remark_on_batchnorm(const Import *import) {
    int biased_convolutions = 0;
    for (const Draft *layer = import->layers; layer < import->layers + import->layer_count; layer++) {
        if (strstr(layer->type, "norm")) return;
        biased_convolutions += !strcmp(layer->type, "conv") && layer->tensor_count == 2 && !layer->fixed;
    }
    if (biased_convolutions)
        weights_file_remark(import->result,
                            "the graph has no BatchNorm: the exporter folds it into the convolutions. To "
                            "train with it, export with optimize=False");
}

static bool translate(Import *import, Extent size) {
    int last = 0;
    if (!start(import, size) || !run_nodes(import) || !find_output(import, &last)) return false;
    import_write_model(import, last);
    if (!import->result->contents.tensor_count) return REFUSE(import, "it has no weights");
    rescale_normalization(import->result);
    Safetensors *contents = &import->result->contents;
    for (const OnnxEntry *entry = import->file.metadata; entry < import->file.metadata + import->file.metadata_count;
         entry++)
        *APPEND(contents->metadata, contents->metadata_count) = (Metadata){
            safetensors_own(contents, heap_copy(entry->key)), safetensors_own(contents, heap_copy(entry->text))};
    if (!weights_file_read_usage(import->result, import->error)) return false;
    import->result->normalizes_inside = import->result->has_normalization && !import->result->has_fit;
    if (!import->result->has_fit) remark_on_batchnorm(import); /* which our own exports keep */
    return safetensors_reindex(contents, import->error);
}

bool onnx_import(WeightsFile *file, Extent size, Error *error) {
    Import import = {.result = file, .error = error};
    bool good = onnx_open(file->path, &import.file, error) &&
                (translate(&import, size) || fail(error, "%s: %s", file->path, error->message));
    free(import.values);
    free(import.layers);
    onnx_close(&import.file);
    return good;
}
