#include "nn/model.h"

#include "base/counting.h"
#include "base/file.h"
#include "base/heap.h"
#include "base/text.h"
#include "nn/layers/layer.h"
#include "runtime/embedded.h"

#include <string.h>

enum { MAX_TEXT_BYTES = 1 << 20, UNKNOWN_CLASSES = 1000 };

/* With padding. A layer's weights must be countable in 31 bits, and so must a batch of a few images. */
static const int64_t MAX_IMAGE_VALUES = 1 << 28, MAX_PARAMETER_VALUES = INT32_MAX;

static const char BUILTIN_FOLDER[] = "nn/models/";

char *model_builtin_names(void) {
    HeapText names;
    FILE *text = heap_text_open(&names);
    for (const EmbeddedFile *file = embedded_files; file->path; file++) {
        if (strncmp(file->path, BUILTIN_FOLDER, strlen(BUILTIN_FOLDER)) != 0) continue;
        const char *name = file->path + strlen(BUILTIN_FOLDER);
        fprintf(text, "%s%.*s", ftell(text) ? ", " : "", (int)strcspn(name, "."), name);
    }
    return heap_text_close(&names);
}

static bool load_file(const char *path, Model *model, Error *error) {
    size_t size_bytes;
    char *bytes = file_read(path, MAX_TEXT_BYTES, &size_bytes, error);
    if (!bytes) return false;
    char *text = text_decode(bytes, size_bytes, error);
    bool good =
        text ? model_parse(path, text, model, error) : fail(error, "%s: a model is plain text, and this is not", path);
    free(bytes);
    free(text);
    return good;
}

bool model_load(const char *name_or_path, Model *model, Error *error) {
    char *path = heap_format("%s%s.model", BUILTIN_FOLDER, name_or_path);
    const char *builtin = embedded_text(path);
    free(path);
    if (builtin) return model_parse(name_or_path, builtin, model, error);
    if (file_exists(name_or_path)) return load_file(name_or_path, model, error);

    char *names = model_builtin_names();
    error_set(error, STATUS_BAD_INPUT, "model '%s' is neither a file nor built in (%s)", name_or_path, names);
    free(names);
    return false;
}

static void forget_parameters(Model *model) {
    for (int i = 0; i < model->parameter_count; i++) free(model->parameters[i].name);
    free(model->parameters);
    model->parameters = NULL;
    model->parameter_count = 0;
}

static bool check_sizes(const Model *model, const Layer *layer, Error *error) {
    ImageShape shape = layer->shape;
    if (round_up(shape.c, VECTOR) * shape.h * shape.w > MAX_IMAGE_VALUES)
        return fail(error, "%dx%dx%d is too large: the limit is 2^28 values an image", shape.c, shape.h, shape.w);
    for (int i = layer->first_parameter; i < model->parameter_count; i++) {
        const Parameter *parameter = &model->parameters[i];
        int64_t stored = round_up(parameter->rows, VECTOR) * round_up(parameter->channels, VECTOR) * parameter->pixels;
        if (stored > MAX_PARAMETER_VALUES)
            return fail(error, "%s would have %lld values, padding included; the limit is 2^31", parameter->name,
                        (long long)stored);
    }
    return true;
}

/* Layers differ in name, but one whose parameter takes that name as it is could be called "other.bias". */
static bool check_parameter_names(const Model *model, const Layer *layer, Error *error) {
    for (int own = layer->first_parameter; own < model->parameter_count; own++)
        for (const Parameter *other = model->parameters; other < model->parameters + layer->first_parameter; other++)
            if (!strcmp(other->name, model->parameters[own].name))
                return fail(error, "line %d has a parameter called '%s' too", model->layers[other->layer].line,
                            other->name);
    return true;
}

static bool resolve_layer(Model *model, Layer *layer, int32_t classes, Error *error) {
    layer->shape = layer->input = layer->input_count ? model->layers[layer->inputs[0]].shape : model->input;
    for (int i = 0; i < MAX_ATTRIBUTES; i++)
        if (layer->type->attributes[i].kind == ATTRIBUTE_CHANNELS)
            layer->shape.c = layer->values[i].first == OUT_CLASSES ? classes : (int32_t)layer->values[i].first;
    layer->first_parameter = model->parameter_count;
    if (layer->type->resolve && !layer->type->resolve(model, layer, error)) return false;
    layer->parameter_count = model->parameter_count - layer->first_parameter;
    for (int i = layer->first_parameter; i < model->parameter_count; i++)
        model->parameters[i].fixed |= layer->rate == 0;
    return check_parameter_names(model, layer, error) && check_sizes(model, layer, error);
}

static bool check_output(ImageShape shape, int32_t classes, Error *error) {
    if (shape.h != 1 || shape.w != 1)
        return fail(error, "the last layer makes %dx%dx%d values, not one per class; end with 'linear out=classes'",
                    shape.c, shape.h, shape.w);
    return shape.c >= classes ||
           fail(error, "the model has %d outputs, but the data has %d classes; use out=classes", shape.c, classes);
}

static bool only_flatteners_read_input(const Model *model) {
    for (const Layer *layer = model->layers; layer < model->layers + model->layer_count; layer++)
        for (int i = 0; i < layer->input_count; i++)
            if (layer->inputs[i] == 0 && !layer->type->flattens) return false;
    return true;
}

bool model_resolve(Model *model, int32_t classes, Error *error) {
    forget_parameters(model);
    model->dense_input = only_flatteners_read_input(model);
    Layer *last = &model->layers[model->layer_count - 1];
    for (Layer *layer = model->layers; layer <= last; layer++)
        if (!resolve_layer(model, layer, classes ? classes : UNKNOWN_CLASSES, error) ||
            (layer == last && !check_output(layer->shape, classes, error)))
            return fail(error, "%s:%d: %s", model->source, layer->line, error->message);
    model->outputs = last->shape.c;
    return true;
}

void model_free(Model *model) {
    forget_parameters(model);
    for (int i = 0; i < model->layer_count; i++) free(model->layers[i].name);
    for (int i = 0; i < model->default_count; i++) {
        free(model->defaults[i].key);
        free(model->defaults[i].value);
    }
    free(model->layers);
    free(model->defaults);
    free(model->source);
    free(model->text);
    *model = (Model){0};
}

uint64_t model_hash(const Model *model) {
    uint64_t hash = HASH_START;
    for (const Layer *layer = model->layers; layer < model->layers + model->layer_count; layer++) {
        hash = hash_add(hash, layer->type->name, strlen(layer->type->name) + 1);
        hash = hash_add(hash, layer->inputs, (size_t)layer->input_count * sizeof *layer->inputs);
        hash = hash_add(hash, &layer->shape, sizeof layer->shape);
        hash = hash_add(hash, &layer->rate, sizeof layer->rate);
        for (int i = 0; i < MAX_ATTRIBUTES; i++) {
            const Attribute *attribute = &layer->type->attributes[i]; /* the shape already has the channels */
            if (attribute->name && attribute->kind != ATTRIBUTE_CHANNELS && !attribute->only_first_values)
                hash = hash_add(hash, &layer->values[i], sizeof *layer->values);
        }
    }
    return hash;
}

InputLayout model_input_layout(const Model *model, int32_t rows, Precision precision) {
    ImageShape image = model->input;
    int32_t channel_pitch = model->dense_input ? image.c : (int32_t)round_up(image.c, VECTOR);
    int32_t image_pitch = (int32_t)round_up((int64_t)channel_pitch * image.h * image.w, VECTOR);
    return (InputLayout){rows, channel_pitch, image_pitch, precision};
}

const char *layer_type_name(const Layer *layer) { return layer->type->name; }

bool layer_makes_classes(const Layer *layer) {
    int out = attribute_find(layer->type->attributes, "out");
    return out >= 0 && layer->values[out].first == OUT_CLASSES;
}

static AttributeValue value_of(const Layer *layer, const char *key) {
    int index = attribute_find(layer->type->attributes, key);
    if (index < 0) fatal("%s has no key %s", layer->type->name, key);
    return layer->values[index];
}

int32_t layer_integer(const Layer *layer, const char *key) { return (int32_t)value_of(layer, key).first; }
double layer_real(const Layer *layer, const char *key) { return value_of(layer, key).first; }

Extent layer_extent(const Layer *layer, const char *key) {
    AttributeValue value = value_of(layer, key);
    return (Extent){(int32_t)value.first, (int32_t)value.second};
}

LayerLabel layer_label(const Layer *layer) {
    LayerLabel label;
    if (layer->name) snprintf(label.text, sizeof label.text, "%s", layer->name);
    else snprintf(label.text, sizeof label.text, "%s:%d", layer->type->name, layer->line);
    return label;
}

int64_t layer_trained_values(const Model *model, const Layer *layer) {
    int64_t values = 0;
    for (int i = 0; i < layer->parameter_count; i++) {
        const Parameter *parameter = &model->parameters[layer->first_parameter + i];
        if (parameter->role != PARAMETER_STATISTIC) values += parameter_values(parameter);
    }
    return values;
}

int64_t model_trained_values(const Model *model) {
    int64_t values = 0;
    for (int i = 0; i < model->layer_count; i++) values += layer_trained_values(model, &model->layers[i]);
    return values;
}
