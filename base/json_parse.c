/* Recursive descent over RFC 8259. A value is part of the tree before it is read, so one json_free() of the root
 * cleans up after a failure at any depth. */
#include "base/json.h"

#include "base/heap.h"
#include "base/utf8.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

typedef struct {
    const char *start, *at, *end;
    int values;
    Error *error;
} Parser;

static bool refuse(const Parser *parser, const char *cause) {
    if (parser->at >= parser->end) cause = "the text ends too early";
    return fail(parser->error, "invalid JSON at byte %td: %s", parser->at - parser->start, cause);
}

static bool next_is(const Parser *parser, const char *choices) {
    return parser->at < parser->end && *parser->at && strchr(choices, *parser->at);
}

static bool take_one(Parser *parser, const char *choices) {
    if (!next_is(parser, choices)) return false;
    parser->at++;
    return true;
}

static bool take_all(Parser *parser, const char *choices) {
    const char *from = parser->at;
    while (next_is(parser, choices)) parser->at++;
    return parser->at > from;
}

static void skip_space(Parser *parser) { take_all(parser, " \t\r\n"); }

static bool take_word(Parser *parser, const char *word) {
    size_t length = strlen(word);
    if ((size_t)(parser->end - parser->at) < length || memcmp(parser->at, word, length) != 0) return false;
    parser->at += length;
    return true;
}

static bool take_hex_unit(Parser *parser, uint32_t *unit) {
    char digits[5] = "";
    for (int i = 0; i < 4; i++) {
        if (parser->at == parser->end || !isxdigit((unsigned char)*parser->at)) return false;
        digits[i] = *parser->at++;
    }
    *unit = (uint32_t)strtoul(digits, NULL, 16);
    return true;
}

/* What follows a backslash. */
static bool parse_escape(Parser *parser, uint32_t *code) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    if (take_one(parser, letters)) {
        *code = (uint8_t)meanings[strchr(letters, parser->at[-1]) - letters];
        return true;
    }
    if (!take_word(parser, "u") || !take_hex_unit(parser, code)) return refuse(parser, "an unknown escape");
    if (*code == 0) return refuse(parser, "a string holds U+0000");
    if (!utf16_starts_pair(*code) && !utf16_ends_pair(*code)) return true;

    uint32_t second = 0;
    if (!utf16_starts_pair(*code) || !take_word(parser, "\\u") || !take_hex_unit(parser, &second) ||
        !utf16_ends_pair(second))
        return refuse(parser, "half of a surrogate pair");
    *code = utf16_join(*code, second);
    return true;
}

/* Unescaping never lengthens a string. */
static size_t bytes_to_closing_quote(const Parser *parser) {
    size_t length = 0, left = (size_t)(parser->end - parser->at);
    while (length < left && parser->at[length] != '"') length += parser->at[length] == '\\' ? 2 : 1;
    return length;
}

static bool parse_string(Parser *parser, char **text) {
    if (!take_word(parser, "\"")) return refuse(parser, "expected a string");
    char *to = *text = NEW(char, bytes_to_closing_quote(parser) + 1);
    while (!take_word(parser, "\"")) {
        if (take_word(parser, "\\")) {
            uint32_t code = 0;
            if (!parse_escape(parser, &code)) return false;
            to = utf8_put(to, code);
            continue;
        }
        if (parser->at == parser->end || (unsigned char)*parser->at < ' ')
            return refuse(parser, "a control character in a string");
        int length = utf8_length(parser->at, parser->end);
        if (length == 0) return refuse(parser, "a string is not UTF-8");
        while (length-- > 0) *to++ = *parser->at++;
    }
    return true;
}

static bool parse_number(Parser *parser, double *number) {
    static const char digits[] = "0123456789";
    const char *from = parser->at;
    take_word(parser, "-");
    if (!take_word(parser, "0") && !take_all(parser, digits)) return refuse(parser, "expected a value");
    if (take_word(parser, ".") && !take_all(parser, digits)) return refuse(parser, "expected a digit");
    if (take_one(parser, "eE")) {
        take_one(parser, "+-");
        if (!take_all(parser, digits)) return refuse(parser, "expected a digit");
    }
    char word[64] = "";
    bool fits = parser->at - from < (ptrdiff_t)sizeof word;
    if (fits) *number = strtod(memcpy(word, from, (size_t)(parser->at - from)), NULL);
    if (fits && isfinite(*number)) return true;
    parser->at = from;
    return refuse(parser, "a number is too long or too large");
}

static bool parse_value(Parser *parser, Json *value, int depth);

static bool parse_key(Parser *parser, char **key) {
    skip_space(parser);
    if (!parse_string(parser, key)) return false;
    skip_space(parser);
    return take_word(parser, ":") || refuse(parser, "expected ':'");
}

static bool parse_items(Parser *parser, Json *container, int depth) {
    bool object = container->type == JSON_OBJECT;
    const char *closer = object ? "}" : "]";
    if (depth == JSON_MAX_DEPTH) return refuse(parser, "nested too deeply");
    skip_space(parser);
    if (take_word(parser, closer)) return true;
    do {
        Json *item = APPEND(container->items, container->count);
        if (object && !parse_key(parser, &item->key)) return false;
        if (!parse_value(parser, item, depth + 1)) return false;
        skip_space(parser);
    } while (take_word(parser, ","));
    return take_word(parser, closer) || refuse(parser, object ? "expected ',' or '}'" : "expected ',' or ']'");
}

static bool parse_value(Parser *parser, Json *value, int depth) {
    skip_space(parser);
    if (++parser->values > JSON_MAX_VALUES) return refuse(parser, "too many values");
    if (take_word(parser, "null")) return true;
    if (take_one(parser, "{[")) {
        value->type = parser->at[-1] == '{' ? JSON_OBJECT : JSON_ARRAY;
        return parse_items(parser, value, depth);
    }
    if (next_is(parser, "\"")) {
        value->type = JSON_STRING;
        return parse_string(parser, &value->text);
    }
    value->number = next_is(parser, "t");
    value->type = take_word(parser, "true") || take_word(parser, "false") ? JSON_BOOL : JSON_NUMBER;
    return value->type == JSON_BOOL || parse_number(parser, &value->number);
}

static bool parse_end(Parser *parser) {
    skip_space(parser);
    return parser->at == parser->end || refuse(parser, "more text follows the value");
}

bool json_parse(const char *text, size_t size_bytes, Json *root, Error *error) {
    Parser parser = {.start = text, .at = text, .end = text + size_bytes, .error = error};
    *root = (Json){0};
    if (parse_value(&parser, root, 0) && parse_end(&parser)) return true;
    json_free(root);
    return false;
}

void json_free(Json *root) {
    for (int i = 0; i < root->count; i++) json_free(&root->items[i]);
    free(root->items);
    free(root->key);
    free(root->text);
    *root = (Json){0};
}

const Json *json_member(const Json *object, const char *key) {
    if (!object || object->type != JSON_OBJECT) return NULL;
    for (int i = 0; i < object->count; i++)
        if (strcmp(object->items[i].key, key) == 0) return &object->items[i];
    return NULL;
}

bool json_to_integer(const Json *value, int64_t *integer) {
    if (!value || value->type != JSON_NUMBER) return false;
    if (value->number != floor(value->number) || fabs(value->number) >= 0x1p53) return false;
    *integer = (int64_t)value->number;
    return true;
}
