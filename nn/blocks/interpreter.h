/* What the files of this folder share. They make a small interpreter:
 *
 *     statements.c   cuts the text into statements, and matches each `block`, `repeat` and `if` with its `end`
 *     run.c          runs them
 *     variables.c    keeps the variables, and fills in each {...} with the help of arithmetic.c
 *     outputs.c      collects the layers, and writes them as plain lines
 */
#pragma once

#include "nn/blocks.h"

#include <string.h>

/* Work is counted in characters read and names compared, which bounds both time and memory. */
enum { MAX_DEPTH = 32, MAX_VALUE = 200, MAX_WORK = 1 << 26, STATEMENT_WORK = 64 };

static const char BLANKS[] = " \t\r\v\f";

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
} Interpreter;

static inline bool interpreter_spend(Interpreter *interpreter, size_t work) {
    interpreter->work += (int64_t)work;
    return interpreter->work <= MAX_WORK || fail(interpreter->error, "the blocks and repeats expand to too much text");
}

static inline char *next_word(char **rest) { return strtok_r(NULL, BLANKS, rest); }

/* Cuts "key=value" after the key. NULL if there is no value. */
static inline char *split_value(char *word) {
    strsep(&word, "=");
    return word;
}

/* statements.c */

/* The statements point into the text, which is cut in place. */
bool statements_read(Interpreter *interpreter, char *text);

/* variables.c */

bool is_variable_name(const char *text);
Variable *variable_in(const Scope *scope, const char *name);

/* A block sees its own variables and those of the top level. */
Variable *variable_find(Interpreter *interpreter, const char *name);

/* Changes `variable`, or adds one to the scope if that is NULL. */
bool variable_assign(Interpreter *interpreter, Scope *scope, Variable *variable, const char *name, const char *value);
void variables_free(Scope *scope);
bool variables_evaluate(Interpreter *interpreter, const char *text, double *value);

/* The statement with each {...} replaced by its value, for free(). NULL on failure. */
char *variables_substitute(Interpreter *interpreter, const Statement *statement);

/* outputs.c */

/* The index of an output, or -1. It looks in this use of a block first, then in those around it. */
int outputs_find(Interpreter *interpreter, const char *name);

/* `word` is the layer's first key, and next_word(rest) gives the others. */
bool outputs_add_layer(Interpreter *interpreter, const char *type, const char *name, char *word, char **rest);

/* An `input` or a `defaults` line. */
void outputs_add_heading(Interpreter *interpreter, const char *type, const char *rest);

/* The name of a use stands for its last layer, and becomes that layer's own if it has none. */
bool outputs_name_use(Interpreter *interpreter, const char *name, int first_output);
void outputs_write(Interpreter *interpreter, PlainLines *lines);
void outputs_free(Interpreter *interpreter);
