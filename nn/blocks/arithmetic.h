/* The arithmetic between braces in a model file, such as `{i == 0 ? stride : 1}`. docs/models.md lists the operators.
 */
#pragma once

#include "base/error.h"

/* `find` gives the text of a variable, or NULL after setting the error. */
typedef struct {
    const char *(*find)(void *context, const char *name, Error *error);
    void *context;
} Variables;

/* The result is finite. The message gives only the cause: put the place in front. */
bool arithmetic_evaluate(const char *text, Variables variables, double *value, Error *error);

enum { MAX_VARIABLE_NAME = 60 };

/* The length of the variable's name that `text` starts with, or 0. */
int arithmetic_name_length(const char *text);
