#include "nn/weights_file.h"

#include "base/file.h"
#include "base/heap.h"
#include "base/json.h"
#include "base/text.h"
#include "cu/launch.h"

#include <float.h>
#include <string.h>

enum { MAX_NAMES_BYTES = 16 << 20 };

static const char VERSION[] = "1";
static const char VERSION_KEY[] = "ringtrain.version", MODEL_KEY[] = "ringtrain.model",
                  CLASSES_KEY[] = "ringtrain.classes", MEAN_KEY[] = "ringtrain.mean", STD_KEY[] = "ringtrain.std",
                  FIT_KEY[] = "ringtrain.fit", PIXELS_KEY[] = "ringtrain.pixels",
                  MULTI_LABEL_KEY[] = "ringtrain.multi_label", SEEN_KEY[] = "ringtrain.seen",
                  DATA_KEY[] = "ringtrain.built_in_data";

void weights_file_note(Safetensors *draft, const char *key, char *value) {
    *APPEND(draft->metadata, draft->metadata_count) = (Metadata){key, value};
}

/* A JSON array on its way into a string. */
typedef struct {
    JsonWriter json;
    HeapText text;
} List;

static void list_open(List *list) {
    list->json = (JsonWriter){.file = heap_text_open(&list->text)};
    json_open_array(&list->json, NULL);
}

static char *list_close(List *list) {
    json_close(&list->json);
    char *text = heap_text_close(&list->text);
    text[list->text.length - 1] = '\0'; /* the newline */
    return text;
}

static char *names_text(char *const *names, int count) {
    List list;
    list_open(&list);
    for (int i = 0; i < count; i++) json_string(&list.json, NULL, names[i]);
    return list_close(&list);
}

static char *numbers_text(const float *numbers, int count) {
    List list;
    list_open(&list);
    for (int i = 0; i < count; i++) json_number(&list.json, NULL, numbers[i]);
    return list_close(&list);
}

void weights_file_describe(Safetensors *draft, const Model *model, const Dataset *dataset,
                           const Normalization *normalization) {
    int channels = model->input.c <= NORMALIZED_CHANNELS ? model->input.c : 1;
    weights_file_note(draft, "format", heap_format("pt"));
    weights_file_note(draft, VERSION_KEY, heap_copy(VERSION));
    weights_file_note(draft, MODEL_KEY, heap_copy(model->text));
    weights_file_note(draft, CLASSES_KEY, names_text(dataset->class_names, dataset->class_count));
    weights_file_note(draft, MEAN_KEY, numbers_text(normalization->mean, channels));
    weights_file_note(draft, STD_KEY, numbers_text(normalization->std, channels));
    weights_file_note(draft, FIT_KEY, fit_format(dataset->fit));
    weights_file_note(draft, PIXELS_KEY, conversion_to_text(&dataset->conversion));
    if (dataset->label_sets) weights_file_note(draft, MULTI_LABEL_KEY, heap_copy("yes"));
    if (dataset->built_in) weights_file_note(draft, DATA_KEY, heap_copy(dataset->built_in));
    if (dataset->fingerprint) weights_file_note(draft, SEEN_KEY, seen_to_text(&dataset->seen));
}

void weights_file_describe_usage(Safetensors *draft, const WeightsFile *file, Fit fit) {
    if (file->class_count) weights_file_note(draft, CLASSES_KEY, names_text(file->class_names, file->class_count));
    weights_file_note(draft, FIT_KEY, fit_format(fit));
    if (file->has_conversion) weights_file_note(draft, PIXELS_KEY, conversion_to_text(&file->conversion));
    if (file->multi_label) weights_file_note(draft, MULTI_LABEL_KEY, heap_copy("yes"));
}

static bool read_list(const WeightsFile *file, const char *key, JsonType type, int most, Json *list, Error *error) {
    const char *text = safetensors_metadata(&file->contents, key);
    if (!text) return fail(error, "%s is missing", key);
    if (!json_parse(text, strlen(text), list, error)) return fail(error, "%s: %s", key, error->message);
    bool good = list->type == JSON_ARRAY && list->count >= 1 && list->count <= most;
    for (int i = 0; good && i < list->count; i++) good = list->items[i].type == type;
    if (good) return true;
    json_free(list);
    return fail(error, "%s is not a list of 1 to %d %s", key, most, type == JSON_STRING ? "names" : "numbers");
}

static bool read_classes(WeightsFile *file, Error *error) {
    Json list;
    if (!read_list(file, CLASSES_KEY, JSON_STRING, MAX_CLASSES, &list, error)) return false;
    for (int i = 0; i < list.count; i++) *APPEND(file->class_names, file->class_count) = heap_copy(list.items[i].text);
    json_free(&list);
    return true;
}

static bool read_channels(const WeightsFile *file, const char *key, double least, float *values, Error *error) {
    Json list;
    if (!read_list(file, key, JSON_NUMBER, NORMALIZED_CHANNELS, &list, error)) return false;
    bool good = true;
    for (int i = 0; good && i < NORMALIZED_CHANNELS; i++) {
        double number = list.items[smaller(i, list.count - 1)].number;
        good = number >= least && number <= FLT_MAX;
        if (good) values[i] = (float)number;
    }
    json_free(&list);
    return good || fail(error, "%s holds a number that is out of range", key);
}

static bool read_data_description(WeightsFile *file, Error *error) {
    const Safetensors *contents = &file->contents;
    const char *seen = safetensors_metadata(contents, SEEN_KEY);
    file->has_fit = true;
    file->has_conversion = file->ours || safetensors_metadata(contents, PIXELS_KEY);
    file->multi_label = safetensors_metadata(contents, MULTI_LABEL_KEY);
    file->built_in_data = safetensors_metadata(contents, DATA_KEY);
    file->knows_images = seen;
    if (!fit_parse(safetensors_metadata(contents, FIT_KEY), &file->fit, error))
        return fail(error, "%s: %s", FIT_KEY, error->message);
    if (!conversion_parse(safetensors_metadata(contents, PIXELS_KEY), &file->conversion, error))
        return fail(error, "%s: %s", PIXELS_KEY, error->message);
    return !seen || seen_parse(seen, &file->seen, error) || fail(error, "%s: %s", SEEN_KEY, error->message);
}

bool weights_file_read_usage(WeightsFile *file, Error *error) {
    return (!safetensors_metadata(&file->contents, FIT_KEY) || read_data_description(file, error)) &&
           (!safetensors_metadata(&file->contents, CLASSES_KEY) || read_classes(file, error));
}

static bool read_description(WeightsFile *file, Error *error) {
    file->model_text = safetensors_metadata(&file->contents, MODEL_KEY);
    file->ours = file->has_normalization = true;
    return read_data_description(file, error) && read_classes(file, error) &&
           read_channels(file, MEAN_KEY, -FLT_MAX, file->normalization.mean, error) &&
           read_channels(file, STD_KEY, FLT_MIN, file->normalization.std, error);
}

bool weights_file_open(const char *path, WeightsFile *file, Error *error) {
    *file = (WeightsFile){.path = path};
    if (!safetensors_read(path, &file->contents, error)) return false;
    const char *version = safetensors_metadata(&file->contents, VERSION_KEY);
    if (!version) return true;

    if (strcmp(version, VERSION) != 0)
        error_set(error, STATUS_BAD_INPUT, "%s has format version %.20s, and this ringtrain reads version %s", path,
                  version, VERSION);
    else if (read_description(file, error)) return true;
    else error_set(error, STATUS_BAD_INPUT, "%s has damaged metadata: %s", path, error->message);
    weights_file_close(file);
    return false;
}

static void forget_classes(WeightsFile *file) {
    for (int i = 0; i < file->class_count; i++) free(file->class_names[i]);
    free(file->class_names);
    file->class_names = NULL;
    file->class_count = 0;
}

static char *trimmed(char *line) {
    line += strspn(line, " \t");
    for (size_t end = strlen(line); end > 0 && strchr(" \t", line[end - 1]); end--) line[end - 1] = '\0';
    return line;
}

/* Empty lines may only end the file, since a line's number is its class's. */
static bool read_name_lines(WeightsFile *file, const char *path, char *rest, Error *error) {
    for (int number = 1; rest; number++) {
        const char *name = trimmed(text_cut_line(&rest));
        if (!*name) continue;
        if (number > file->class_count + 1) return fail(error, "%s:%d: the line is empty", path, file->class_count + 1);
        if (number > MAX_CLASSES) return fail(error, "%s has more than %d lines", path, MAX_CLASSES);
        *APPEND(file->class_names, file->class_count) = heap_copy(name);
    }
    return file->class_count || fail(error, "%s holds no class names", path);
}

bool weights_file_name_classes(WeightsFile *file, const char *path, Error *error) {
    size_t size_bytes;
    char *text = file_read(path, MAX_NAMES_BYTES, &size_bytes, error);
    if (!text) return false;
    forget_classes(file);
    bool good = strlen(text) == size_bytes
                    ? read_name_lines(file, path, text + (strncmp(text, "\uFEFF", 3) ? 0 : 3), error)
                    : fail(error, "%s: save the class names as plain text in UTF-8", path);
    free(text);
    return good;
}

void weights_file_close(WeightsFile *file) {
    forget_classes(file);
    seen_free(&file->seen);
    for (int i = 0; i < file->remark_count; i++) free(file->remarks[i]);
    free(file->remarks);
    safetensors_free(&file->contents);
    *file = (WeightsFile){0};
}

void weights_file_remark(WeightsFile *file, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    *APPEND(file->remarks, file->remark_count) = heap_vformat(format, arguments);
    va_end(arguments);
}

bool weights_file_is_checkpoint(const char *path) {
    Safetensors file;
    Error ignored;
    if (!safetensors_read(path, &file, &ignored)) return false;
    bool is_checkpoint = safetensors_metadata(&file, "checkpoint.step");
    safetensors_free(&file);
    return is_checkpoint;
}

const StoredTensor *weights_file_find(const WeightsFile *file, const char *name, const char *suffix) {
    char whole[160];
    snprintf(whole, sizeof whole, "%s%s", name, suffix);
    return safetensors_find(&file->contents, whole);
}

int32_t weights_file_classes(const WeightsFile *file, const Model *model) {
    for (const Layer *layer = model->layers; layer < model->layers + model->layer_count; layer++) {
        if (!layer_makes_classes(layer)) continue;
        const StoredTensor *tensor = weights_file_find(file, layer->name, ".weight");
        if (tensor && tensor->rank && tensor->sizes[0] >= 1 && tensor->sizes[0] <= MAX_CLASSES)
            return (int32_t)tensor->sizes[0];
    }
    return file->class_count;
}
