/* From a model's text to its layers. Shapes come later, in model.c. */
#include "base/heap.h"
#include "base/text.h"
#include "nn/blocks.h"
#include "nn/layers/layer.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { MAX_NAME = 60, MAX_SIDE = 1 << 14 };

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

static bool read_with(const Parser *parser, char *names, Layer *layer) {
    int most = layer->type->most_with;
    while (names) {
        if (layer->input_count > most)
            return fail(parser->error, "%s takes at most %d name%s", layer->type->name, most, plural(most));
        if (!read_earlier_layer(parser, strsep(&names, ","), &layer->inputs[layer->input_count++])) return false;
    }
    return true;
}

/* A line's keys are its type's attributes, and these. */
enum { KEY_FROM = MAX_ATTRIBUTES, KEY_WITH, KEY_RATE, KEY_COUNT };

static int find_key(const LayerType *type, const char *key) {
    if (!strcmp(key, "from")) return KEY_FROM;
    if (type->has_parameters && !strcmp(key, "rate")) return KEY_RATE;
    return type->most_with && !strcmp(key, "with") ? KEY_WITH : attribute_find(type->attributes, key);
}

static bool fail_unknown_key(const Parser *parser, const LayerType *type, const char *key) {
    char known[256] = "from=";
    if (type->most_with) PHRASE_ADD(known, " ", "with=");
    for (int i = 0; i < MAX_ATTRIBUTES && type->attributes[i].name; i++)
        PHRASE_ADD(known, " ", "%s=", type->attributes[i].name);
    if (type->has_parameters) PHRASE_ADD(known, " ", "rate=");
    return fail(parser->error, "%s has no key '%s'; it takes %s", type->name, key, known);
}

/* The decay is divided by it, so it is either 0 or not tiny. */
static bool read_rate(const char *text, double *rate, Error *error) {
    return (text_to_real(text, 0, 1e9, rate, error) && *rate == 0) || text_to_real(text, 1e-9, 1e9, rate, error);
}

static bool read_value(const Parser *parser, int key, char *text, Layer *layer) {
    if (key == KEY_FROM) return read_earlier_layer(parser, text, &layer->inputs[0]);
    if (key == KEY_WITH) return read_with(parser, text, layer);
    if (key == KEY_RATE) return read_rate(text, &layer->rate, parser->error);
    return attribute_parse(&layer->type->attributes[key], text, &layer->values[key], parser->error);
}

static bool read_key(const Parser *parser, char *word, Layer *layer, bool given[KEY_COUNT]) {
    char *value = split_value(word);
    if (!value) return fail(parser->error, "expected key=value, with no spaces, but found '%s'", word);
    int key = find_key(layer->type, word);
    if (key < 0) return fail_unknown_key(parser, layer->type, word);
    if (given[key]) return fail(parser->error, "%s= is given twice", word);
    given[key] = true;
    return read_value(parser, key, value, layer) || fail(parser->error, "%s: %s", word, parser->error->message);
}

static bool read_keys(Parser *parser, char *word, Layer *layer) {
    bool given[KEY_COUNT] = {0};
    for (; word; word = next_word(parser))
        if (!read_key(parser, word, layer, given)) return false;
    if (layer->type->most_with && !given[KEY_WITH]) return fail(parser->error, "%s needs with=", layer->type->name);
    const Attribute *missing = attributes_complete(layer->type->attributes, given, layer->values);
    return !missing || fail(parser->error, "%s needs %s=", layer->type->name, missing->name);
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
    for (int i = 0; layer_type_at(i); i++) {
        if (!strcmp(name, layer_type_at(i)->name)) return layer_type_at(i);
        suggestion_consider(&suggestion, layer_type_at(i)->name);
    }
    error_set(error, STATUS_BAD_INPUT, "unknown layer '%.100s'%s", name, suggestion.advice);
    return NULL;
}

static bool read_layer(Parser *parser, const char *type) {
    Model *model = parser->model;
    Layer layer = {.line = parser->line, .inputs = {model->layer_count - 1}, .input_count = 1, .rate = 1};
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
    if (!text_to_int(c, 1, MAX_LAYER_CHANNELS, &model->input.c, parser->error) ||
        !text_to_int(h, 1, MAX_SIDE, &model->input.h, parser->error) ||
        !text_to_int(w, 1, MAX_SIDE, &model->input.w, parser->error))
        return fail(parser->error, "input: %s", parser->error->message);
    *APPEND(model->layers, model->layer_count) =
        (Layer){.type = &input_layer, .name = heap_format("input"), .line = parser->line};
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
        for (int j = 0; j < model->layers[i].input_count; j++)
            if (model->layers[i].inputs[j] == index) return true;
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
