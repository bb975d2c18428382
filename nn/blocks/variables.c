/* Variables hold text, so that one can name a type of layer. They become numbers only within arithmetic. */
#include "nn/blocks/interpreter.h"

#include "base/heap.h"
#include "base/text.h"
#include "nn/blocks/arithmetic.h"

Variable *variable_in(const Scope *scope, const char *name) {
    for (int i = 0; i < scope->variable_count; i++)
        if (!strcmp(scope->variables[i].name, name)) return &scope->variables[i];
    return NULL;
}

Variable *variable_find(Interpreter *interpreter, const char *name) {
    interpreter->work += interpreter->scope->variable_count + interpreter->top->variable_count;
    Variable *own = variable_in(interpreter->scope, name);
    return own ? own : variable_in(interpreter->top, name);
}

static const char *variable_text(void *context, const char *name, Error *error) {
    Interpreter *interpreter = context;
    const Variable *variable = variable_find(interpreter, name);
    if (variable) return interpreter_spend(interpreter, strlen(variable->value)) ? variable->value : NULL;
    Suggestion suggestion = {.typed = name};
    for (int i = 0; i < interpreter->scope->variable_count; i++)
        suggestion_consider(&suggestion, interpreter->scope->variables[i].name);
    error_set(error, STATUS_BAD_INPUT, "no variable is named '%s'%s", name, suggestion.advice);
    return NULL;
}

bool is_variable_name(const char *text) { return *text && !text[arithmetic_name_length(text)]; }

bool variable_assign(Interpreter *interpreter, Scope *scope, Variable *variable, const char *name, const char *value) {
    if (!is_variable_name(name))
        return fail(interpreter->error, "'%.60s' is no name for a variable: use letters, digits and '_'", name);
    if (value && (!*value || strlen(value) > MAX_VALUE))
        return fail(interpreter->error, "%s= needs a value of 1 to %d characters", name, MAX_VALUE);
    if (!variable) {
        variable = APPEND(scope->variables, scope->variable_count);
        variable->name = heap_copy(name);
    }
    free(variable->value);
    variable->value = value ? heap_copy(value) : NULL;
    return interpreter_spend(interpreter, (size_t)scope->variable_count);
}

void variables_free(Scope *scope) {
    for (int i = 0; i < scope->variable_count; i++) {
        free(scope->variables[i].name);
        free(scope->variables[i].value);
    }
    free(scope->variables);
}

bool variables_evaluate(Interpreter *interpreter, const char *text, double *value) {
    return arithmetic_evaluate(text, (Variables){variable_text, interpreter}, value, interpreter->error) ||
           fail(interpreter->error, "in '%.100s': %s", text, interpreter->error->message);
}

/* A variable alone may hold any word, such as the type of a layer. */
static bool print_value(Interpreter *interpreter, const char *text, FILE *out) {
    if (is_variable_name(text)) {
        const char *word = variable_text(interpreter, text, interpreter->error);
        return word && fputs(word, out) >= 0;
    }
    double value;
    return variables_evaluate(interpreter, text, &value) && fprintf(out, "%.15g", value + 0.0) > 0;
}

char *variables_substitute(Interpreter *interpreter, const Statement *statement) {
    char *copy = heap_format("%s %s", statement->first, statement->rest), *rest = copy;
    HeapText result;
    FILE *out = heap_text_open(&result);
    bool good = true;
    while (good && rest) {
        fputs(strsep(&rest, "{"), out);
        if (!rest) break;
        const char *inside = strsep(&rest, "}");
        good = rest ? print_value(interpreter, inside, out) : fail(interpreter->error, "a '{' has no '}'");
    }
    free(copy);
    char *text = heap_text_close(&result);
    if (good) return text;
    free(text);
    return NULL;
}
