/* Precedence climbing over doubles. A division by zero flows on as NaN and is refused only at the end, so that it does
 * no harm in the branch of `?:` that is not taken. */
#include "nn/blocks/arithmetic.h"

#include "base/counting.h"
#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NESTING = 64 };

typedef struct {
    const char *at;
    Variables variables;
    int nesting;
    Error *error;
} Reader;

typedef enum { OR, AND, EQUAL, UNEQUAL, AT_MOST, AT_LEAST, BELOW, ABOVE, PLUS, MINUS, TIMES, QUOTIENT, OVER, MOD } Sign;

/* A sign comes before any that it starts with. */
static const struct {
    const char *text;
    int precedence;
} signs[] = {
    [OR] = {"||", 1},       [AND] = {"&&", 2},  [EQUAL] = {"==", 3},    [UNEQUAL] = {"!=", 3}, [AT_MOST] = {"<=", 3},
    [AT_LEAST] = {">=", 3}, [BELOW] = {"<", 3}, [ABOVE] = {">", 3},     [PLUS] = {"+", 4},     [MINUS] = {"-", 4},
    [TIMES] = {"*", 5},     [OVER] = {"/", 5},  [QUOTIENT] = {"//", 5}, [MOD] = {"%", 5}};

static double apply(Sign sign, double a, double b) {
    if ((sign == OR && a != 0 && !isnan(a)) || (sign == AND && a == 0)) return sign == OR;
    if (isnan(a) || isnan(b) || (sign >= QUOTIENT && b == 0)) return NAN;
    switch (sign) {
    case OR:
    case AND: return b != 0;
    case EQUAL: return a == b;
    case UNEQUAL: return a != b;
    case AT_MOST: return a <= b;
    case AT_LEAST: return a >= b;
    case BELOW: return a < b;
    case ABOVE: return a > b;
    case PLUS: return a + b;
    case MINUS: return a - b;
    case TIMES: return a * b;
    case QUOTIENT: return floor(a / b);
    case OVER: return a / b;
    case MOD: return a - b * floor(a / b);
    }
    return NAN;
}

/* timm's make_divisible(): the nearest multiple of `unit`, or the next one up if that would lose over a tenth. */
static double divisible(double value, double unit) {
    double nearest = fmax(unit, floor(value / unit + 0.5) * unit);
    return nearest < 0.9 * value ? nearest + unit : nearest;
}

static const struct {
    const char *name;
    double (*apply)(double, double);
} functions[] = {{"min", fmin}, {"max", fmax}, {"divisible", divisible}};

int arithmetic_name_length(const char *text) {
    int length = 0;
    if (isdigit((unsigned char)*text)) return 0;
    while (length < MAX_VARIABLE_NAME && (isalnum((unsigned char)text[length]) || text[length] == '_')) length++;
    return length;
}

static bool skip(Reader *reader, const char *word) {
    while (isspace((unsigned char)*reader->at)) reader->at++;
    if (strncmp(reader->at, word, strlen(word)) != 0) return false;
    reader->at += strlen(word);
    return true;
}

static bool fail_expected(const Reader *reader, const char *what) {
    if (!*reader->at) return fail(reader->error, "expected %s at the end", what);
    return fail(reader->error, "expected %s before '%.20s'", what, reader->at);
}

static bool expect(Reader *reader, const char *word) {
    char quoted[8];
    snprintf(quoted, sizeof quoted, "'%s'", word);
    return skip(reader, word) || fail_expected(reader, quoted);
}

static bool read_choice(Reader *reader, double *value);

static bool read_call(Reader *reader, const char *name, double *value) {
    for (int i = 0; i < COUNT_OF(functions); i++) {
        if (strcmp(name, functions[i].name) != 0) continue;
        double a = 0, b = 0;
        if (!read_choice(reader, &a) || !expect(reader, ",") || !read_choice(reader, &b)) return false;
        *value = isnan(a) || isnan(b) ? NAN : functions[i].apply(a, b);
        return expect(reader, ")");
    }
    return fail(reader->error, "the functions are min, max and divisible, not '%s'", name);
}

static bool read_variable(const Reader *reader, const char *name, double *value) {
    const char *text = reader->variables.find(reader->variables.context, name, reader->error);
    if (!text) return false;
    *value = !strcmp(text, "yes");
    return text_is_among(text, "yes|no") || text_to_real(text, -INFINITY, INFINITY, value, reader->error) ||
           fail(reader->error, "%s is '%.60s', which is not a number", name, text);
}

static bool read_operand(Reader *reader, double *value) {
    if (skip(reader, "(")) return read_choice(reader, value) && expect(reader, ")");
    if (isdigit((unsigned char)*reader->at)) {
        char *end;
        *value = strtod(reader->at, &end);
        reader->at = end;
        return true;
    }
    int length = arithmetic_name_length(reader->at);
    if (!length) return fail_expected(reader, "a number or a variable");
    char name[MAX_VARIABLE_NAME + 1];
    snprintf(name, sizeof name, "%.*s", length, reader->at);
    reader->at += length;
    return skip(reader, "(") ? read_call(reader, name, value) : read_variable(reader, name, value);
}

static bool read_signed(Reader *reader, double *value) {
    bool minus = skip(reader, "-"), negated = !minus && skip(reader, "!");
    if (!read_operand(reader, value)) return false;
    if (minus) *value = -*value;
    if (negated) *value = apply(EQUAL, *value, 0);
    return true;
}

/* Reads operands for as long as the signs between them bind more tightly than `above`. */
static bool read_operations(Reader *reader, int above, double *value) {
    if (!read_signed(reader, value)) return false;
    for (;;) {
        Sign sign = OR;
        while (sign <= MOD && !(signs[sign].precedence > above && skip(reader, signs[sign].text))) sign++;
        if (sign > MOD) return true;
        double right = 0;
        if (!read_operations(reader, signs[sign].precedence, &right)) return false;
        *value = apply(sign, *value, right);
    }
}

static bool read_choice(Reader *reader, double *value) {
    if (++reader->nesting > MAX_NESTING) return fail(reader->error, "it nests more than %d deep", MAX_NESTING);
    if (!read_operations(reader, 0, value)) return false;
    if (skip(reader, "?")) {
        double chosen = 0, other = 0;
        if (!read_choice(reader, &chosen) || !expect(reader, ":") || !read_choice(reader, &other)) return false;
        if (!isnan(*value)) *value = *value != 0 ? chosen : other;
    }
    reader->nesting--;
    return true;
}

bool arithmetic_evaluate(const char *text, Variables variables, double *value, Error *error) {
    Reader reader = {.at = text, .variables = variables, .error = error};
    if (!read_choice(&reader, value)) return false;
    if (*reader.at) return fail_expected(&reader, "an operator");
    return isfinite(*value) || fail(error, "it divides by zero or is too large");
}
