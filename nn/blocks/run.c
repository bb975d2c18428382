/* Runs the statements. A use of a block runs its body in a new scope, whose variables are the block's keys. */
#include "nn/blocks/interpreter.h"

#include "base/heap.h"
#include "base/text.h"

#include <math.h>

/* Blocks */

static bool run(Interpreter *interpreter, int first, int end);

/* The index in `blocks`, or -1. A block hides a layer of the same name, so that a new type of layer breaks no file. */
static int find_block(Interpreter *interpreter, const char *name) {
    interpreter->work += interpreter->scope->block_count;
    for (int i = 0; i < interpreter->scope->block_count; i++) {
        const char *heading = interpreter->statements[interpreter->blocks[i]].rest;
        if (strcspn(heading, BLANKS) == strlen(name) && !strncmp(heading, name, strlen(name))) return i;
    }
    return -1;
}

static bool declare_parameters(Interpreter *interpreter, const Statement *definition, Scope *scope) {
    char *copy = heap_copy(definition->rest), *rest = NULL;
    strtok_r(copy, BLANKS, &rest);
    bool good = interpreter_spend(interpreter, strlen(definition->rest));
    for (char *word = next_word(&rest); word && good; word = next_word(&rest)) {
        const char *value = split_value(word);
        if (!strcmp(word, "from") || variable_in(scope, word))
            good = fail(interpreter->error, "the block already has a key '%s'", word);
        else if (value && strchr(value, '{'))
            good = fail(interpreter->error, "the default of %s= cannot hold {}", word);
        else good = variable_assign(interpreter, scope, NULL, word, value);
    }
    free(copy);
    return good;
}

static bool define_block(Interpreter *interpreter, int index) {
    const Statement *definition = &interpreter->statements[index];
    char *name = heap_format("%.*s", (int)strcspn(definition->rest, BLANKS), definition->rest);
    int earlier = find_block(interpreter, name);
    bool well_named = is_variable_name(name) && !text_is_among(name, "block|repeat|if|else|end|let|input|defaults");
    free(name);
    if (!well_named) return fail(interpreter->error, "expected 'block NAME KEY KEY=DEFAULT...'");
    if (earlier >= 0)
        return fail(interpreter->error, "line %d has already defined this block",
                    interpreter->statements[interpreter->blocks[earlier]].line);
    *APPEND(interpreter->blocks, interpreter->block_count) = index;
    interpreter->top->block_count++;
    Scope trial = {0};
    bool good = declare_parameters(interpreter, definition, &trial);
    variables_free(&trial);
    return good;
}

static bool fail_unknown_key(const Interpreter *interpreter, const char *block, const Scope *scope, const char *key) {
    error_set(interpreter->error, STATUS_BAD_INPUT, "%s has no key '%.60s'; it takes from=", block, key);
    for (int i = 0; i < scope->variable_count && i < MAX_DEPTH; i++)
        error_set(interpreter->error, STATUS_BAD_INPUT, "%s %s=", interpreter->error->message,
                  scope->variables[i].name);
    return false;
}

static bool read_arguments(Interpreter *interpreter, const char *block, Scope *scope, char *word, char **rest) {
    for (; word; word = next_word(rest)) {
        const char *value = split_value(word);
        if (!value) return fail(interpreter->error, "expected key=value, with no spaces, but found '%.60s'", word);
        for (const char *later = *rest; later && *later; later += strcspn(later, BLANKS)) {
            later += strspn(later, BLANKS);
            if (!strncmp(later, word, strlen(word)) && later[strlen(word)] == '=')
                return fail(interpreter->error, "%s= is given twice", word);
            if (!interpreter_spend(interpreter, strcspn(later, BLANKS))) return false;
        }
        Variable *parameter = variable_in(scope, word);
        if (!strcmp(word, "from")) {
            scope->input = outputs_find(interpreter, value);
            if (scope->input < 0) return fail(interpreter->error, "no earlier layer is named '%.60s'", value);
        } else if (!parameter) return fail_unknown_key(interpreter, block, scope, word);
        else if (!variable_assign(interpreter, scope, parameter, word, value)) return false;
    }
    for (int i = 0; i < scope->variable_count; i++)
        if (!scope->variables[i].value)
            return fail(interpreter->error, "%s needs %s=", block, scope->variables[i].name);
    return true;
}

static bool run_in(Interpreter *interpreter, Scope *scope, int definition) {
    PlainLine place = interpreter->place;
    if (!place.use_line) interpreter->place.use_line = place.line;
    interpreter->scope = scope;
    interpreter->current = scope->input;
    bool good = run(interpreter, definition + 1, interpreter->statements[definition].end);
    interpreter->scope = scope->outer;
    if (good) interpreter->place = place;
    return good;
}

static bool use_block(Interpreter *interpreter, int block, const char *type, const char *name, char *word,
                      char **rest) {
    char *prefix = heap_format("%s%s%s", interpreter->scope->prefix, name ? name : "", name ? "." : "");
    Scope scope = {.outer = interpreter->scope, .prefix = prefix, .input = interpreter->current, .block_count = block};
    int definition = interpreter->blocks[block], first_output = interpreter->output_count;
    bool good = (strlen(prefix) <= MAX_VALUE || fail(interpreter->error, "the name '%.60s...' is too long", prefix)) &&
                declare_parameters(interpreter, &interpreter->statements[definition], &scope) &&
                read_arguments(interpreter, type, &scope, word, rest) && run_in(interpreter, &scope, definition) &&
                (!name || outputs_name_use(interpreter, name, first_output));
    variables_free(&scope);
    free(prefix);
    return good;
}

/* Running */

static bool run_let(Interpreter *interpreter, char **rest) {
    for (char *word = next_word(rest); word; word = next_word(rest)) {
        const char *value = split_value(word);
        if (!value) return fail(interpreter->error, "expected 'let NAME=VALUE', with no spaces around '='");
        if (!variable_assign(interpreter, interpreter->scope, variable_find(interpreter, word), word, value))
            return false;
    }
    return true;
}

static bool run_words(Interpreter *interpreter, char *text) {
    char *rest = NULL;
    const char *type = strtok_r(text, BLANKS, &rest);
    if (!strcmp(type, "let")) return run_let(interpreter, &rest);
    if (!interpreter->depth && text_is_among(type, "input|defaults")) {
        outputs_add_heading(interpreter, type, rest);
        return true;
    }
    char *word = next_word(&rest), *name = word && !strchr(word, '=') ? word : NULL;
    if (name) word = next_word(&rest);
    int block = find_block(interpreter, type);
    return block >= 0 ? use_block(interpreter, block, type, name, word, &rest)
                      : outputs_add_layer(interpreter, type, name, word, &rest);
}

/* `text` is "repeat COUNT" or "repeat COUNT as NAME". */
static bool run_repeat(Interpreter *interpreter, int index, char *text) {
    char *counter = strstr(text, " as "), *rest = NULL;
    if (counter) {
        *counter = '\0';
        counter = strtok_r(counter + strlen(" as "), BLANKS, &rest);
        if (!counter || next_word(&rest)) return fail(interpreter->error, "expected 'repeat COUNT as NAME'");
    }
    double count;
    if (!variables_evaluate(interpreter, text + strlen("repeat "), &count)) return false;
    if (count < 0 || count > MAX_LAYERS || count != floor(count))
        return fail(interpreter->error, "the count is %g, not a whole number from 0 to %d", count, MAX_LAYERS);
    for (int i = 0; i < (int)count; i++) {
        char number[16];
        snprintf(number, sizeof number, "%d", i);
        Scope *scope = interpreter->scope;
        if (counter && !variable_assign(interpreter, scope, variable_in(scope, counter), counter, number)) return false;
        if (!interpreter_spend(interpreter, STATEMENT_WORK) ||
            !run(interpreter, index + 1, interpreter->statements[index].end))
            return false;
    }
    return true;
}

static bool run_if(Interpreter *interpreter, int index, const char *text) {
    const Statement *statement = &interpreter->statements[index];
    double condition;
    if (!variables_evaluate(interpreter, text + strlen("if "), &condition)) return false;
    return condition != 0 ? run(interpreter, index + 1, statement->otherwise)
                          : run(interpreter, statement->otherwise + 1, statement->end);
}

static bool run_statement(Interpreter *interpreter, int index) {
    const Statement *statement = &interpreter->statements[index];
    interpreter->place.line = statement->line;
    if (!interpreter_spend(interpreter, STATEMENT_WORK + strlen(statement->first) + strlen(statement->rest)))
        return false;
    if (!strcmp(statement->first, "block")) return define_block(interpreter, index);
    char *text = variables_substitute(interpreter, statement);
    if (!text) return false;
    bool good = !strcmp(statement->first, "repeat") ? run_repeat(interpreter, index, text)
                : !strcmp(statement->first, "if")   ? run_if(interpreter, index, text)
                                                    : run_words(interpreter, text);
    free(text);
    return good;
}

/* Runs the statements from `first` up to `end`, as the body of something. */
static bool run(Interpreter *interpreter, int first, int end) {
    bool good =
        ++interpreter->depth <= MAX_DEPTH || fail(interpreter->error, "this nests more than %d deep", MAX_DEPTH);
    for (int i = first; good && i < end; i++) {
        good = run_statement(interpreter, i);
        if (interpreter->statements[i].end) i = interpreter->statements[i].end;
    }
    interpreter->depth--;
    return good;
}

bool blocks_expand(const char *source, const char *text, PlainLines *lines, Error *error) {
    *lines = (PlainLines){0};
    char *copy = text_decode(text, strlen(text), error);
    if (!copy) return fail(error, "%s: %s", source, error->message);
    Scope top = {.prefix = ""};
    Interpreter interpreter = {.current = -1, .last = -1, .scope = &top, .top = &top, .depth = -1, .error = error};
    bool good = statements_read(&interpreter, copy) && run(&interpreter, 0, interpreter.statement_count);
    if (good && interpreter.current != interpreter.last)
        good = fail(error, "the model ends with a block that has no layers");
    if (good) outputs_write(&interpreter, lines);
    else plain_line_fail(source, &interpreter.place, error);
    outputs_free(&interpreter);
    variables_free(&top);
    free(interpreter.blocks);
    free(interpreter.statements);
    free(copy);
    return good;
}
