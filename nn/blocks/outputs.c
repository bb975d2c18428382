/* Layers refer to each other by number until the end. Then those that are referred to and have no name get one. */
#include "nn/blocks/interpreter.h"

#include "base/heap.h"
#include "base/text.h"

static int find_name(Interpreter *interpreter, const char *prefix, const char *name) {
    size_t length = strlen(prefix);
    interpreter->work += interpreter->name_count;
    for (const Name *known = interpreter->names; known < interpreter->names + interpreter->name_count; known++)
        if (!strncmp(known->text, prefix, length) && !strcmp(known->text + length, name)) return known->output;
    return -1;
}

int outputs_find(Interpreter *interpreter, const char *name) {
    if (interpreter->scope->outer && !strcmp(name, "in")) return interpreter->scope->input;
    int found = -1;
    for (const Scope *scope = interpreter->scope; scope && found < 0; scope = scope->outer)
        found = find_name(interpreter, scope->prefix, name);
    return found;
}

static void add_name(Interpreter *interpreter, const char *text, int output) {
    *APPEND(interpreter->names, interpreter->name_count) = (Name){heap_copy(text), output};
}

static Output *add_output(Interpreter *interpreter, const char *type) {
    Output *output = APPEND(interpreter->outputs, interpreter->output_count);
    *output = (Output){.type = heap_copy(type), .place = interpreter->place};
    return output;
}

/* Ends the text that `keys` has collected with a reference, and starts the next. */
static void add_reference(Output *output, HeapText *keys, int layer) {
    *APPEND(output->references, output->reference_count) = (Reference){heap_text_close(keys), layer};
    heap_text_open(keys);
}

static bool add_keys(Interpreter *interpreter, Output *output, char *word, char **rest) {
    HeapText keys;
    heap_text_open(&keys);
    bool has_from = false, good = true;
    for (; word && good; word = next_word(rest)) {
        char *value = split_value(word);
        fprintf(keys.stream, " %s%s", word, value ? "=" : "");
        has_from |= !strcmp(word, "from");
        if (value && !text_is_among(word, "from|with")) fputs(value, keys.stream);
        else
            while (value && good) {
                const char *name = strsep(&value, ",");
                int layer = outputs_find(interpreter, name);
                if (layer >= 0) add_reference(output, &keys, layer);
                fprintf(keys.stream, "%s%s", layer >= 0 ? "" : name, value ? "," : "");
                good = interpreter_spend(interpreter, STATEMENT_WORK);
            }
    }
    if (!has_from && interpreter->current != interpreter->last) {
        fputs(" from=", keys.stream);
        add_reference(output, &keys, interpreter->current);
    }
    output->ending = heap_text_close(&keys);
    return good;
}

bool outputs_add_layer(Interpreter *interpreter, const char *type, const char *name, char *word, char **rest) {
    if (++interpreter->layer_count > MAX_LAYERS)
        return fail(interpreter->error, "a model has at most %d layers", MAX_LAYERS);
    Output *output = add_output(interpreter, type);
    if (!add_keys(interpreter, output, word, rest)) return false;
    interpreter->current = interpreter->last = interpreter->output_count - 1;
    if (!name) return true;
    output->name = heap_format("%s%s", interpreter->scope->prefix, name);
    add_name(interpreter, output->name, interpreter->current);
    return true;
}

void outputs_add_heading(Interpreter *interpreter, const char *type, const char *rest) {
    add_output(interpreter, type)->ending = heap_format(" %s", rest ? rest : "");
    if (!strcmp(type, "defaults")) return;
    interpreter->current = interpreter->last = interpreter->output_count - 1;
    interpreter->outputs[interpreter->current].name = heap_copy(type);
    add_name(interpreter, type, interpreter->current);
}

bool outputs_name_use(Interpreter *interpreter, const char *name, int first_output) {
    char *whole = heap_format("%s%s", interpreter->scope->prefix, name);
    int earlier = find_name(interpreter, "", whole);
    bool good = earlier < 0 || fail(interpreter->error, "the name '%.100s' is taken by line %d", whole,
                                    interpreter->outputs[earlier].place.line);
    if (good && interpreter->current >= 0) add_name(interpreter, whole, interpreter->current);
    if (good && interpreter->current >= first_output && !interpreter->outputs[interpreter->current].name)
        interpreter->outputs[interpreter->current].name = heap_copy(whole);
    free(whole);
    return good;
}

/* Counts within the type, as the parser does for a layer with parameters: conv1, conv2. */
static void name_output(Interpreter *interpreter, int index) {
    Output *output = &interpreter->outputs[index];
    int number = 1;
    for (int i = 0; i < index; i++) number += !strcmp(interpreter->outputs[i].type, output->type);
    do {
        free(output->name);
        output->name = heap_format("%s%d", output->type, number++);
    } while (find_name(interpreter, "", output->name) >= 0);
    add_name(interpreter, output->name, index);
}

static char *output_text(const Interpreter *interpreter, const Output *output) {
    HeapText text;
    FILE *out = heap_text_open(&text);
    fputs(output->type, out);
    if (output->name && strcmp(output->type, "input") != 0) fprintf(out, " %s", output->name);
    for (int i = 0; i < output->reference_count; i++)
        fprintf(out, "%s%.*s", output->references[i].before, MAX_VALUE,
                interpreter->outputs[output->references[i].output].name);
    fputs(output->ending, out);
    return heap_text_close(&text);
}

void outputs_write(Interpreter *interpreter, PlainLines *lines) {
    const Output *end = interpreter->outputs + interpreter->output_count;
    for (const Output *output = interpreter->outputs; output < end; output++)
        for (int i = 0; i < output->reference_count; i++)
            if (!interpreter->outputs[output->references[i].output].name)
                name_output(interpreter, output->references[i].output);
    for (const Output *output = interpreter->outputs; output < end; output++)
        *APPEND(lines->items, lines->count) =
            (PlainLine){output_text(interpreter, output), output->place.line, output->place.use_line};
}

void outputs_free(Interpreter *interpreter) {
    for (Output *output = interpreter->outputs; output < interpreter->outputs + interpreter->output_count; output++) {
        for (int i = 0; i < output->reference_count; i++) free(output->references[i].before);
        free(output->references);
        free(output->type);
        free(output->name);
        free(output->ending);
    }
    for (int i = 0; i < interpreter->name_count; i++) free(interpreter->names[i].text);
    free(interpreter->outputs);
    free(interpreter->names);
}

void plain_lines_free(PlainLines *lines) {
    for (int i = 0; i < lines->count; i++) free(lines->items[i].text);
    free(lines->items);
    *lines = (PlainLines){0};
}

bool plain_line_fail(const char *source, const PlainLine *line, Error *error) {
    if (!line->use_line) return fail(error, "%s:%d: %s", source, line->line, error->message);
    return fail(error, "%s:%d: %s (as used on line %d)", source, line->line, error->message, line->use_line);
}
