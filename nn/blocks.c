/* A small interpreter. The text is cut into statements, each `block`, `repeat` and `if` is matched with its `end`, and
 * the statements are run. Layers refer to each other by number until the end, when those that are referred to and have
 * no name are given one. */
#include "nn/blocks.h"

#include "base/heap.h"
#include "base/text.h"
#include "nn/arithmetic.h"

#include <math.h>
#include <string.h>

/* Work is counted in characters read and names compared, which bounds both time and memory. */
enum { MAX_DEPTH = 32, MAX_VALUE = 200, MAX_WORK = 1 << 26, STATEMENT_WORK = 64 };

static const char BLANKS[] = " \t\r\v\f", OPENERS[] = "block|repeat|if";

typedef struct {
    const char *first, *rest; /* the first word, and what follows it */
    int line;
    int otherwise, end; /* of an opener: the index of its `else` (or its `end`), and of its `end` */
} Statement;

typedef struct {
    char *name, *value; /* `value` is NULL in a parameter that has not been given yet */
} Variable;

/* One use of a block, or the file's top level. */
typedef struct Scope {
    struct Scope *outer;
    const char *prefix; /* of its layers' names: "" or something like "layer1.0." */
    int input;          /* the layer that `in` names */
    int block_count;    /* it may use the blocks that were defined before it, so none can use itself */
    Variable *variables;
    int variable_count;
} Scope;

/* The name of a layer, or of a use of a block, which stands for its last layer. */
typedef struct {
    char *text;
    int output;
} Name;

/* One name in a `from=` or `with=`. If no layer has it, the parser gets it as written and reports it. */
typedef struct {
    char *before; /* the text between the previous reference and this one */
    int output;
} Reference;

/* A plain line in the making. */
typedef struct {
    char *type, *name, *ending;
    Reference *references;
    int reference_count;
    PlainLine place;
} Output;

typedef struct {
    Statement *statements;
    int *blocks; /* the statements that define them */
    Name *names;
    Output *outputs;
    int statement_count, block_count, name_count, output_count, layer_count;
    int current, last; /* the layer that the next one reads, and the one that the parser would take for it */
    Scope *scope, *top;
    PlainLine place;
    int depth;
    int64_t work;
    Error *error;
} Expansion;

/* Statements */

static void cut_statements(Expansion *expansion, char *text) {
    for (int line = 1; text; line++) {
        char *first = text_cut_line(&text);
        first[strcspn(first, "#")] = '\0';
        first += strspn(first, BLANKS);
        if (!*first) continue;
        char *rest = first + strcspn(first, BLANKS);
        if (*rest) *rest++ = '\0';
        *APPEND(expansion->statements, expansion->statement_count) =
            (Statement){.first = first, .rest = rest + strspn(rest, BLANKS), .line = line};
    }
}

static bool match_ends(Expansion *expansion) {
    Statement *open[MAX_DEPTH];
    int depth = 0;
    for (int i = 0; i < expansion->statement_count; i++) {
        Statement *statement = &expansion->statements[i], *inner = depth ? open[depth - 1] : NULL;
        const char *first = statement->first;
        expansion->place.line = statement->line;
        if (inner && text_is_among(first, "block|input|defaults"))
            return fail(expansion->error, "'%s' cannot stand inside the '%s' of line %d; is its 'end' missing?", first,
                        inner->first, inner->line);
        if (text_is_among(first, OPENERS)) {
            if (depth == MAX_DEPTH) return fail(expansion->error, "this nests more than %d deep", MAX_DEPTH);
            open[depth++] = statement;
        }
        if (!text_is_among(first, "else|end")) continue;
        if (*statement->rest) return fail(expansion->error, "'%s' stands alone on its line", first);
        bool ends = !strcmp(first, "end");
        if (!inner || (!ends && (strcmp(inner->first, "if") != 0 || inner->otherwise)))
            return fail(expansion->error, "this '%s' belongs to no %s", first, ends ? "block, repeat or if" : "if");
        if (!inner->otherwise) inner->otherwise = i;
        if (ends) open[--depth]->end = i;
    }
    if (depth) expansion->place.line = open[depth - 1]->line;
    return !depth || fail(expansion->error, "this '%s' has no 'end'", open[depth - 1]->first);
}

static bool spend(Expansion *expansion, size_t work) {
    expansion->work += (int64_t)work;
    return expansion->work <= MAX_WORK || fail(expansion->error, "the blocks and repeats expand to too much text");
}

/* Variables */

static Variable *find_in(const Scope *scope, const char *name) {
    for (int i = 0; i < scope->variable_count; i++)
        if (!strcmp(scope->variables[i].name, name)) return &scope->variables[i];
    return NULL;
}

/* A block sees its own variables and those of the top level. */
static Variable *find_variable(Expansion *expansion, const char *name) {
    expansion->work += expansion->scope->variable_count + expansion->top->variable_count;
    Variable *own = find_in(expansion->scope, name);
    return own ? own : find_in(expansion->top, name);
}

static const char *variable_text(void *context, const char *name, Error *error) {
    Expansion *expansion = context;
    const Variable *variable = find_variable(expansion, name);
    if (variable) return spend(expansion, strlen(variable->value)) ? variable->value : NULL;
    Suggestion suggestion = {.typed = name};
    for (int i = 0; i < expansion->scope->variable_count; i++)
        suggestion_consider(&suggestion, expansion->scope->variables[i].name);
    error_set(error, STATUS_BAD_INPUT, "no variable is named '%s'%s", name, suggestion.advice);
    return NULL;
}

static bool is_variable_name(const char *text) { return *text && !text[arithmetic_name_length(text)]; }

/* Changes `variable`, or adds one to the scope if that is NULL. */
static bool assign(Expansion *expansion, Scope *scope, Variable *variable, const char *name, const char *value) {
    if (!is_variable_name(name))
        return fail(expansion->error, "'%.60s' is no name for a variable: use letters, digits and '_'", name);
    if (value && (!*value || strlen(value) > MAX_VALUE))
        return fail(expansion->error, "%s= needs a value of 1 to %d characters", name, MAX_VALUE);
    if (!variable) {
        variable = APPEND(scope->variables, scope->variable_count);
        variable->name = heap_copy(name);
    }
    free(variable->value);
    variable->value = value ? heap_copy(value) : NULL;
    return spend(expansion, (size_t)scope->variable_count);
}

static void forget_variables(Scope *scope) {
    for (int i = 0; i < scope->variable_count; i++) {
        free(scope->variables[i].name);
        free(scope->variables[i].value);
    }
    free(scope->variables);
}

static bool evaluate(Expansion *expansion, const char *text, double *value) {
    return arithmetic_evaluate(text, (Variables){variable_text, expansion}, value, expansion->error) ||
           fail(expansion->error, "in '%.100s': %s", text, expansion->error->message);
}

/* A variable alone may hold any word, such as the type of a layer. */
static bool print_value(Expansion *expansion, const char *text, FILE *out) {
    if (is_variable_name(text)) {
        const char *word = variable_text(expansion, text, expansion->error);
        return word && fputs(word, out) >= 0;
    }
    double value;
    return evaluate(expansion, text, &value) && fprintf(out, "%.15g", value + 0.0) > 0;
}

/* The statement with each {...} replaced by its value, for free(). NULL on failure. */
static char *substitute(Expansion *expansion, const Statement *statement) {
    char *copy = heap_format("%s %s", statement->first, statement->rest), *rest = copy;
    HeapText result;
    FILE *out = heap_text_open(&result);
    bool good = true;
    while (good && rest) {
        fputs(strsep(&rest, "{"), out);
        if (!rest) break;
        const char *inside = strsep(&rest, "}");
        good = rest ? print_value(expansion, inside, out) : fail(expansion->error, "a '{' has no '}'");
    }
    free(copy);
    char *text = heap_text_close(&result);
    if (good) return text;
    free(text);
    return NULL;
}

static char *next_word(char **rest) { return strtok_r(NULL, BLANKS, rest); }

/* Cuts "key=value" after the key. NULL if there is no value. */
static char *split_value(char *word) {
    strsep(&word, "=");
    return word;
}

/* Layers and their names */

static int find_name(Expansion *expansion, const char *prefix, const char *name) {
    size_t length = strlen(prefix);
    expansion->work += expansion->name_count;
    for (const Name *known = expansion->names; known < expansion->names + expansion->name_count; known++)
        if (!strncmp(known->text, prefix, length) && !strcmp(known->text + length, name)) return known->output;
    return -1;
}

/* Looks in this use of a block first, then in those around it. */
static int find_layer(Expansion *expansion, const char *name) {
    if (expansion->scope->outer && !strcmp(name, "in")) return expansion->scope->input;
    int found = -1;
    for (const Scope *scope = expansion->scope; scope && found < 0; scope = scope->outer)
        found = find_name(expansion, scope->prefix, name);
    return found;
}

static void add_name(Expansion *expansion, const char *text, int output) {
    *APPEND(expansion->names, expansion->name_count) = (Name){heap_copy(text), output};
}

static Output *add_output(Expansion *expansion, const char *type) {
    Output *output = APPEND(expansion->outputs, expansion->output_count);
    *output = (Output){.type = heap_copy(type), .place = expansion->place};
    return output;
}

/* Ends the text that `keys` has collected with a reference, and starts the next. */
static void add_reference(Output *output, HeapText *keys, int layer) {
    *APPEND(output->references, output->reference_count) = (Reference){heap_text_close(keys), layer};
    heap_text_open(keys);
}

static bool add_keys(Expansion *expansion, Output *output, char *word, char **rest) {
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
                int layer = find_layer(expansion, name);
                if (layer >= 0) add_reference(output, &keys, layer);
                fprintf(keys.stream, "%s%s", layer >= 0 ? "" : name, value ? "," : "");
                good = spend(expansion, STATEMENT_WORK);
            }
    }
    if (!has_from && expansion->current != expansion->last) {
        fputs(" from=", keys.stream);
        add_reference(output, &keys, expansion->current);
    }
    output->ending = heap_text_close(&keys);
    return good;
}

static bool add_layer(Expansion *expansion, const char *type, const char *name, char *word, char **rest) {
    if (++expansion->layer_count > MAX_LAYERS)
        return fail(expansion->error, "a model has at most %d layers", MAX_LAYERS);
    Output *output = add_output(expansion, type);
    if (!add_keys(expansion, output, word, rest)) return false;
    expansion->current = expansion->last = expansion->output_count - 1;
    if (!name) return true;
    output->name = heap_format("%s%s", expansion->scope->prefix, name);
    add_name(expansion, output->name, expansion->current);
    return true;
}

static bool add_heading(Expansion *expansion, const char *type, const char *rest) {
    add_output(expansion, type)->ending = heap_format(" %s", rest ? rest : "");
    if (!strcmp(type, "defaults")) return true;
    expansion->current = expansion->last = expansion->output_count - 1;
    expansion->outputs[expansion->current].name = heap_copy(type);
    add_name(expansion, type, expansion->current);
    return true;
}

/* Blocks */

static bool run(Expansion *expansion, int first, int end);

/* The index in `blocks`, or -1. A block hides a layer of the same name, so that a new type of layer breaks no file. */
static int find_block(Expansion *expansion, const char *name) {
    expansion->work += expansion->scope->block_count;
    for (int i = 0; i < expansion->scope->block_count; i++) {
        const char *heading = expansion->statements[expansion->blocks[i]].rest;
        if (strcspn(heading, BLANKS) == strlen(name) && !strncmp(heading, name, strlen(name))) return i;
    }
    return -1;
}

static bool declare_parameters(Expansion *expansion, const Statement *definition, Scope *scope) {
    char *copy = heap_copy(definition->rest), *rest = NULL;
    strtok_r(copy, BLANKS, &rest);
    bool good = spend(expansion, strlen(definition->rest));
    for (char *word = next_word(&rest); word && good; word = next_word(&rest)) {
        const char *value = split_value(word);
        if (!strcmp(word, "from") || find_in(scope, word))
            good = fail(expansion->error, "the block already has a key '%s'", word);
        else if (value && strchr(value, '{')) good = fail(expansion->error, "the default of %s= cannot hold {}", word);
        else good = assign(expansion, scope, NULL, word, value);
    }
    free(copy);
    return good;
}

static bool define_block(Expansion *expansion, int index) {
    const Statement *definition = &expansion->statements[index];
    char *name = heap_format("%.*s", (int)strcspn(definition->rest, BLANKS), definition->rest);
    int earlier = find_block(expansion, name);
    bool well_named = is_variable_name(name) && !text_is_among(name, "block|repeat|if|else|end|let|input|defaults");
    free(name);
    if (!well_named) return fail(expansion->error, "expected 'block NAME KEY KEY=DEFAULT...'");
    if (earlier >= 0)
        return fail(expansion->error, "line %d has already defined this block",
                    expansion->statements[expansion->blocks[earlier]].line);
    *APPEND(expansion->blocks, expansion->block_count) = index;
    expansion->top->block_count++;
    Scope trial = {0};
    bool good = declare_parameters(expansion, definition, &trial);
    forget_variables(&trial);
    return good;
}

static bool fail_unknown_key(const Expansion *expansion, const char *block, const Scope *scope, const char *key) {
    error_set(expansion->error, STATUS_BAD_INPUT, "%s has no key '%.60s'; it takes from=", block, key);
    for (int i = 0; i < scope->variable_count && i < MAX_DEPTH; i++)
        error_set(expansion->error, STATUS_BAD_INPUT, "%s %s=", expansion->error->message, scope->variables[i].name);
    return false;
}

static bool read_arguments(Expansion *expansion, const char *block, Scope *scope, char *word, char **rest) {
    for (; word; word = next_word(rest)) {
        const char *value = split_value(word);
        if (!value) return fail(expansion->error, "expected key=value, with no spaces, but found '%.60s'", word);
        for (const char *later = *rest; later && *later; later += strcspn(later, BLANKS)) {
            later += strspn(later, BLANKS);
            if (!strncmp(later, word, strlen(word)) && later[strlen(word)] == '=')
                return fail(expansion->error, "%s= is given twice", word);
            if (!spend(expansion, strcspn(later, BLANKS))) return false;
        }
        Variable *parameter = find_in(scope, word);
        if (!strcmp(word, "from")) {
            scope->input = find_layer(expansion, value);
            if (scope->input < 0) return fail(expansion->error, "no earlier layer is named '%.60s'", value);
        } else if (!parameter) return fail_unknown_key(expansion, block, scope, word);
        else if (!assign(expansion, scope, parameter, word, value)) return false;
    }
    for (int i = 0; i < scope->variable_count; i++)
        if (!scope->variables[i].value) return fail(expansion->error, "%s needs %s=", block, scope->variables[i].name);
    return true;
}

static bool run_in(Expansion *expansion, Scope *scope, int definition) {
    PlainLine place = expansion->place;
    if (!place.use_line) expansion->place.use_line = place.line;
    expansion->scope = scope;
    expansion->current = scope->input;
    bool good = run(expansion, definition + 1, expansion->statements[definition].end);
    expansion->scope = scope->outer;
    if (good) expansion->place = place;
    return good;
}

/* The name of a use stands for its last layer, and becomes that layer's own if it has none. */
static bool name_use(Expansion *expansion, const char *name, int first_output) {
    char *whole = heap_format("%s%s", expansion->scope->prefix, name);
    int earlier = find_name(expansion, "", whole);
    bool good = earlier < 0 || fail(expansion->error, "the name '%.100s' is taken by line %d", whole,
                                    expansion->outputs[earlier].place.line);
    if (good && expansion->current >= 0) add_name(expansion, whole, expansion->current);
    if (good && expansion->current >= first_output && !expansion->outputs[expansion->current].name)
        expansion->outputs[expansion->current].name = heap_copy(whole);
    free(whole);
    return good;
}

static bool use_block(Expansion *expansion, int block, const char *type, const char *name, char *word, char **rest) {
    char *prefix = heap_format("%s%s%s", expansion->scope->prefix, name ? name : "", name ? "." : "");
    Scope scope = {.outer = expansion->scope, .prefix = prefix, .input = expansion->current, .block_count = block};
    int definition = expansion->blocks[block], first_output = expansion->output_count;
    bool good = (strlen(prefix) <= MAX_VALUE || fail(expansion->error, "the name '%.60s...' is too long", prefix)) &&
                declare_parameters(expansion, &expansion->statements[definition], &scope) &&
                read_arguments(expansion, type, &scope, word, rest) && run_in(expansion, &scope, definition) &&
                (!name || name_use(expansion, name, first_output));
    forget_variables(&scope);
    free(prefix);
    return good;
}

/* Running */

static bool run_let(Expansion *expansion, char **rest) {
    for (char *word = next_word(rest); word; word = next_word(rest)) {
        const char *value = split_value(word);
        if (!value) return fail(expansion->error, "expected 'let NAME=VALUE', with no spaces around '='");
        if (!assign(expansion, expansion->scope, find_variable(expansion, word), word, value)) return false;
    }
    return true;
}

static bool run_words(Expansion *expansion, char *text) {
    char *rest = NULL;
    const char *type = strtok_r(text, BLANKS, &rest);
    if (!strcmp(type, "let")) return run_let(expansion, &rest);
    if (!expansion->depth && text_is_among(type, "input|defaults")) return add_heading(expansion, type, rest);
    char *word = next_word(&rest), *name = word && !strchr(word, '=') ? word : NULL;
    if (name) word = next_word(&rest);
    int block = find_block(expansion, type);
    return block >= 0 ? use_block(expansion, block, type, name, word, &rest)
                      : add_layer(expansion, type, name, word, &rest);
}

/* `text` is "repeat COUNT" or "repeat COUNT as NAME". */
static bool run_repeat(Expansion *expansion, int index, char *text) {
    char *counter = strstr(text, " as "), *rest = NULL;
    if (counter) {
        *counter = '\0';
        counter = strtok_r(counter + strlen(" as "), BLANKS, &rest);
        if (!counter || next_word(&rest)) return fail(expansion->error, "expected 'repeat COUNT as NAME'");
    }
    double count;
    if (!evaluate(expansion, text + strlen("repeat "), &count)) return false;
    if (count < 0 || count > MAX_LAYERS || count != floor(count))
        return fail(expansion->error, "the count is %g, not a whole number from 0 to %d", count, MAX_LAYERS);
    for (int i = 0; i < (int)count; i++) {
        char number[16];
        snprintf(number, sizeof number, "%d", i);
        Scope *scope = expansion->scope;
        if (counter && !assign(expansion, scope, find_in(scope, counter), counter, number)) return false;
        if (!spend(expansion, STATEMENT_WORK) || !run(expansion, index + 1, expansion->statements[index].end))
            return false;
    }
    return true;
}

static bool run_if(Expansion *expansion, int index, const char *text) {
    const Statement *statement = &expansion->statements[index];
    double condition;
    if (!evaluate(expansion, text + strlen("if "), &condition)) return false;
    return condition != 0 ? run(expansion, index + 1, statement->otherwise)
                          : run(expansion, statement->otherwise + 1, statement->end);
}

static bool run_statement(Expansion *expansion, int index) {
    const Statement *statement = &expansion->statements[index];
    expansion->place.line = statement->line;
    if (!spend(expansion, STATEMENT_WORK + strlen(statement->first) + strlen(statement->rest))) return false;
    if (!strcmp(statement->first, "block")) return define_block(expansion, index);
    char *text = substitute(expansion, statement);
    if (!text) return false;
    bool good = !strcmp(statement->first, "repeat") ? run_repeat(expansion, index, text)
                : !strcmp(statement->first, "if")   ? run_if(expansion, index, text)
                                                    : run_words(expansion, text);
    free(text);
    return good;
}

/* Runs the statements from `first` up to `end`, as the body of something. */
static bool run(Expansion *expansion, int first, int end) {
    bool good = ++expansion->depth <= MAX_DEPTH || fail(expansion->error, "this nests more than %d deep", MAX_DEPTH);
    for (int i = first; good && i < end; i++) {
        good = run_statement(expansion, i);
        if (expansion->statements[i].end) i = expansion->statements[i].end;
    }
    expansion->depth--;
    return good;
}

/* Plain lines */

/* Counts within the type, as the parser does for a layer with parameters: conv1, conv2. */
static void name_output(Expansion *expansion, int index) {
    Output *output = &expansion->outputs[index];
    int number = 1;
    for (int i = 0; i < index; i++) number += !strcmp(expansion->outputs[i].type, output->type);
    do {
        free(output->name);
        output->name = heap_format("%s%d", output->type, number++);
    } while (find_name(expansion, "", output->name) >= 0);
    add_name(expansion, output->name, index);
}

static char *output_text(const Expansion *expansion, const Output *output) {
    HeapText text;
    FILE *out = heap_text_open(&text);
    fputs(output->type, out);
    if (output->name && strcmp(output->type, "input") != 0) fprintf(out, " %s", output->name);
    for (int i = 0; i < output->reference_count; i++)
        fprintf(out, "%s%.*s", output->references[i].before, MAX_VALUE,
                expansion->outputs[output->references[i].output].name);
    fputs(output->ending, out);
    return heap_text_close(&text);
}

static void write_lines(Expansion *expansion, PlainLines *lines) {
    const Output *end = expansion->outputs + expansion->output_count;
    for (const Output *output = expansion->outputs; output < end; output++)
        for (int i = 0; i < output->reference_count; i++)
            if (!expansion->outputs[output->references[i].output].name)
                name_output(expansion, output->references[i].output);
    for (const Output *output = expansion->outputs; output < end; output++)
        *APPEND(lines->items, lines->count) =
            (PlainLine){output_text(expansion, output), output->place.line, output->place.use_line};
}

static void expansion_free(Expansion *expansion) {
    for (Output *output = expansion->outputs; output < expansion->outputs + expansion->output_count; output++) {
        for (int i = 0; i < output->reference_count; i++) free(output->references[i].before);
        free(output->references);
        free(output->type);
        free(output->name);
        free(output->ending);
    }
    for (int i = 0; i < expansion->name_count; i++) free(expansion->names[i].text);
    forget_variables(expansion->top);
    free(expansion->outputs);
    free(expansion->names);
    free(expansion->blocks);
    free(expansion->statements);
}

bool blocks_expand(const char *source, const char *text, PlainLines *lines, Error *error) {
    *lines = (PlainLines){0};
    char *copy = text_decode(text, strlen(text), error);
    if (!copy) return fail(error, "%s: %s", source, error->message);
    Scope top = {.prefix = ""};
    Expansion expansion = {.current = -1, .last = -1, .scope = &top, .top = &top, .depth = -1, .error = error};
    cut_statements(&expansion, copy);
    bool good = match_ends(&expansion) && run(&expansion, 0, expansion.statement_count);
    if (good && expansion.current != expansion.last)
        good = fail(error, "the model ends with a block that has no layers");
    if (good) write_lines(&expansion, lines);
    else plain_line_fail(source, &expansion.place, error);
    expansion_free(&expansion);
    free(copy);
    return good;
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

char *text_with_input(const char *text, ImageShape input) {
    for (const char *line = text; *line; line += strcspn(line, "\r\n")) {
        line += strspn(line, " \t\r\v\f\n\uFEFF");
        if (strcspn(line, BLANKS) == strlen("input") && !strncmp(line, "input", strlen("input")))
            return heap_format("%.*sinput %dx%dx%d%s", (int)(line - text), text, input.c, input.h, input.w,
                               line + strcspn(line, "\r\n"));
    }
    return heap_copy(text);
}
