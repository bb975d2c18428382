/* From a model's text to its layers. Shapes come later, in model.c. */
#include "base/counting.h"
#include "base/heap.h"
#include "base/phrase.h"
#include "base/text.h"
#include "nn/blocks.h"
#include "nn/layers/layer.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { MAX_NAME = 60, MAX_CHANNELS = 1 << 20, MAX_SIDE = 1 << 14, MAX_WINDOW = 255 };

static const char BLANKS[] = " \t\r\v\f";

typedef struct {
    Model *model;
    int line;
    char *rest; /* of the line, for next_word() */
    Error *error;
} Parser;

static char *next_word(Parser *parser) { return strtok_r(NULL, BLANKS, &parser->rest); }

/* Cuts "key=value" after the key. NULL if there is no value. */
static char *split_value(char *word) {
    char *equals = strchr(word, '=');
    if (equals) *equals++ = '\0';
    return equals;
}

static int find_layer(const Model *model, const char *name) {
    for (int i = 0; i < model->layer_count; i++)
        if (model->layers[i].name && !strcmp(model->layers[i].name, name)) return i;
    return -1;
}

static bool read_earlier_layer(const Parser *parser, const char *name, int *index) {
    *index = find_layer(parser->model, name);
    if (*index >= 0) return true;
    Suggestion suggestion = {.typed = name};
    for (int i = 0; i < parser->model->layer_count; i++)
        if (parser->model->layers[i].name) suggestion_consider(&suggestion, parser->model->layers[i].name);
    return fail(parser->error, "no earlier layer is named '%s'%s", name, suggestion.advice);
}

static bool read_from(const Parser *parser, const char *value, Layer *layer) {
    return read_earlier_layer(parser, value, &layer->from);
}

static bool read_with(const Parser *parser, const char *value, Layer *layer) {
    return read_earlier_layer(parser, value, &layer->with);
}

static bool read_out(const Parser *parser, const char *value, Layer *layer) {
    layer->out = OUT_CLASSES;
    return !strcmp(value, "classes") || text_to_int(value, 1, MAX_CHANNELS, &layer->out, parser->error);
}

static bool read_kernel(const Parser *parser, const char *value, Layer *layer) {
    return text_to_int(value, 1, MAX_WINDOW, &layer->kernel, parser->error);
}

static bool read_stride(const Parser *parser, const char *value, Layer *layer) {
    return text_to_int(value, 1, MAX_WINDOW, &layer->stride, parser->error);
}

static bool read_pad(const Parser *parser, const char *value, Layer *layer) {
    return text_to_int(value, 0, MAX_WINDOW, &layer->pad, parser->error);
}

static bool read_bias(const Parser *parser, const char *value, Layer *layer) {
    layer->no_bias = !strcmp(value, "no");
    return layer->no_bias || !strcmp(value, "yes") || fail(parser->error, "'%s' is neither yes nor no", value);
}

static bool read_probability(const Parser *parser, const char *value, Layer *layer) {
    double probability;
    if (!text_to_real(value, 0, 1, &probability, parser->error)) return false;
    layer->probability = (float)probability;
    return layer->probability < 1 || fail(parser->error, "'%s' would drop everything; it must be below 1", value);
}

static bool read_init(const Parser *parser, const char *value, Layer *layer) {
    static const char *const names[] = {[INIT_DEFAULT] = "default", [INIT_KAIMING] = "kaiming", [INIT_SMALL] = "small"};
    for (layer->init = INIT_DEFAULT; layer->init <= INIT_SMALL; layer->init++)
        if (!strcmp(value, names[layer->init])) return true;
    return fail(parser->error, "'%s' is not default, kaiming or small", value);
}

static const struct {
    const char *name;
    bool (*read)(const Parser *parser, const char *value, Layer *layer);
} keys[] = {{"from", read_from},     {"with", read_with},     {"out", read_out},
            {"kernel", read_kernel}, {"stride", read_stride}, {"pad", read_pad},
            {"bias", read_bias},     {"p", read_probability}, {"init", read_init}};

enum { KEY_COUNT = COUNT_OF(keys) };

static bool takes(const LayerType *type, const char *key) {
    return !strcmp(key, "from") || text_is_among(key, type->required_keys) || text_is_among(key, type->optional_keys);
}

static bool fail_unknown_key(const Parser *parser, const LayerType *type, const char *key) {
    char known[128] = "";
    for (int i = 0; i < KEY_COUNT; i++)
        if (takes(type, keys[i].name)) PHRASE_ADD(known, " ", "%s=", keys[i].name);
    return fail(parser->error, "%s has no key '%s'; it takes %s", type->name, key, known);
}

static bool read_key(const Parser *parser, char *word, Layer *layer, bool given[KEY_COUNT]) {
    const char *value = split_value(word);
    if (!value) return fail(parser->error, "expected key=value, with no spaces, but found '%s'", word);
    for (int i = 0; i < KEY_COUNT; i++) {
        if (strcmp(word, keys[i].name) != 0 || !takes(layer->type, word)) continue;
        if (given[i]) return fail(parser->error, "%s= is given twice", word);
        given[i] = true;
        return keys[i].read(parser, value, layer) || fail(parser->error, "%s: %s", word, parser->error->message);
    }
    return fail_unknown_key(parser, layer->type, word);
}

static bool read_keys(Parser *parser, char *word, Layer *layer) {
    bool given[KEY_COUNT] = {0};
    for (; word; word = next_word(parser))
        if (!read_key(parser, word, layer, given)) return false;
    for (int i = 0; i < KEY_COUNT; i++)
        if (!given[i] && text_is_among(keys[i].name, layer->type->required_keys))
            return fail(parser->error, "%s needs %s=", layer->type->name, keys[i].name);
    return true;
}

static bool check_name(const Parser *parser, const char *name) {
    if (strlen(name) > MAX_NAME) return fail(parser->error, "a name has at most %d characters", MAX_NAME);
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("_.-", *at))
            return fail(parser->error, "the name '%s' may hold only letters, digits, '_', '.' and '-'", name);
    int earlier = find_layer(parser->model, name);
    return earlier < 0 ||
           fail(parser->error, "the name '%s' is taken by line %d", name, parser->model->layers[earlier].line);
}

static const LayerType *find_type(const char *name, Error *error) {
    Suggestion suggestion = {.typed = name};
    for (const LayerType *const *type = layer_types; *type; type++) {
        if (!strcmp(name, (*type)->name)) return *type;
        suggestion_consider(&suggestion, (*type)->name);
    }
    error_set(error, STATUS_BAD_INPUT, "unknown layer '%.100s'%s", name, suggestion.advice);
    return NULL;
}

static bool read_layer(Parser *parser, const char *type) {
    Model *model = parser->model;
    Layer layer = {.line = parser->line, .from = model->layer_count - 1, .with = -1, .probability = 0.5F};
    layer.type = find_type(type, parser->error);
    if (!layer.type) return false;
    if (!model->layer_count) return fail(parser->error, "a line such as 'input 1x28x28' must come before the layers");

    char *word = next_word(parser), *name = word && !strchr(word, '=') ? word : NULL;
    if (name && !check_name(parser, name)) return false;
    if (!read_keys(parser, name ? next_word(parser) : word, &layer)) return false;
    if (name) layer.name = heap_copy(name);
    *APPEND(model->layers, model->layer_count) = layer;
    return true;
}

static bool read_input(Parser *parser) {
    Model *model = parser->model;
    if (model->layer_count) return fail(parser->error, "the input was already given on line %d", model->layers[0].line);
    char *c = next_word(parser), *h = c ? strchr(c, 'x') : NULL, *w = h ? strchr(h + 1, 'x') : NULL;
    if (!w || next_word(parser)) return fail(parser->error, "expected 'input CHANNELSxHEIGHTxWIDTH', such as 1x28x28");
    *h++ = *w++ = '\0';
    if (!text_to_int(c, 1, MAX_CHANNELS, &model->input.c, parser->error) ||
        !text_to_int(h, 1, MAX_SIDE, &model->input.h, parser->error) ||
        !text_to_int(w, 1, MAX_SIDE, &model->input.w, parser->error))
        return fail(parser->error, "input: %s", parser->error->message);
    *APPEND(model->layers, model->layer_count) =
        (Layer){.type = &input_layer, .name = heap_format("input"), .line = parser->line, .from = -1, .with = -1};
    return true;
}

static bool read_defaults(Parser *parser) {
    for (char *word = next_word(parser); word; word = next_word(parser)) {
        const char *value = split_value(word);
        *APPEND(parser->model->defaults, parser->model->default_count) =
            (ModelDefault){heap_copy(word), value ? heap_copy(value) : NULL, parser->line};
    }
    return true;
}

static bool read_line(Parser *parser, char *line) {
    const char *first = strtok_r(line, BLANKS, &parser->rest);
    if (!strcmp(first, "input")) return read_input(parser);
    if (!strcmp(first, "defaults")) return read_defaults(parser);
    return read_layer(parser, first);
}

static bool read_lines(Model *model, Error *error) {
    PlainLines lines;
    if (!blocks_expand(model->source, model->text, &lines, error)) return false;
    bool good = true;
    for (const PlainLine *line = lines.items; good && line < lines.items + lines.count; line++) {
        Parser parser = {.model = model, .line = line->line, .error = error};
        good = read_line(&parser, line->text) || plain_line_fail(model->source, line, error);
    }
    plain_lines_free(&lines);
    return good;
}

/* Parameters are saved under their layer's name, so one without is named after its type and counted: conv1, conv2. */
static void name_layer(const Model *model, Layer *layer) {
    int number = 1;
    for (const Layer *earlier = model->layers; earlier < layer; earlier++) number += earlier->type == layer->type;
    char name[MAX_NAME];
    do snprintf(name, sizeof name, "%s%d", layer->type->name, number++);
    while (find_layer(model, name) >= 0);
    layer->name = heap_copy(name);
}

static bool is_read(const Model *model, int index) {
    for (int i = index + 1; i < model->layer_count; i++)
        if (model->layers[i].from == index || model->layers[i].with == index) return true;
    return index == model->layer_count - 1;
}

static bool finish(Model *model, Error *error) {
    bool trainable = false;
    for (int i = 0; i < model->layer_count; i++) {
        Layer *layer = &model->layers[i];
        if (!is_read(model, i))
            return fail(error, "%s:%d: nothing reads the output of this %s", model->source, layer->line,
                        layer->type->name);
        if (layer->type->has_parameters && !layer->name) name_layer(model, layer);
        trainable |= layer->type->has_parameters;
    }
    return trainable || fail(error, "%s: there is nothing to train; a model needs a layer such as 'linear out=classes'",
                             model->source);
}

bool model_parse(const char *source, const char *text, Model *model, Error *error) {
    *model = (Model){.source = heap_copy(source), .text = heap_copy(text)};
    if (read_lines(model, error) && finish(model, error)) return true;
    model_free(model);
    return false;
}
