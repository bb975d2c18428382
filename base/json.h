/* JSON: a writer that streams to a file, and a strict parser that builds a tree.
 *
 *     JsonWriter json = {.file = stdout};
 *     json_open_object(&json, NULL);
 *     json_integer(&json, "workers", 4);
 *     json_close(&json);                        {"workers": 4}
 */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <stdio.h>

enum { JSON_MAX_DEPTH = 32 };

/* Writes one line, and the newline when the outermost value closes. For text in memory, use heap_text_open(). */
typedef struct {
    FILE *file;
    int depth;
    bool needs_comma;
    char closers[JSON_MAX_DEPTH];
} JsonWriter;

/* `key` names the value inside an object, and is NULL anywhere else. */
void json_open_object(JsonWriter *json, const char *key);
void json_open_array(JsonWriter *json, const char *key);
void json_close(JsonWriter *json);

/* NULL is written as null, and a byte that is not UTF-8 as U+FFFD. */
void json_string(JsonWriter *json, const char *key, const char *text);

/* With the fewest digits that read back as the same double. NaN and the infinities are written as null. */
void json_number(JsonWriter *json, const char *key, double value);
void json_integer(JsonWriter *json, const char *key, int64_t value);
void json_bool(JsonWriter *json, const char *key, bool value);
void json_null(JsonWriter *json, const char *key);

typedef enum { JSON_NULL, JSON_BOOL, JSON_NUMBER, JSON_STRING, JSON_ARRAY, JSON_OBJECT } JsonType;

typedef struct Json {
    JsonType type;
    char *key;          /* of a member of an object */
    double number;      /* of a number; 0 or 1 for a bool */
    char *text;         /* of a string */
    struct Json *items; /* of an array or an object, in the order of the text */
    int count;
} Json;

/* Refuses nesting beyond JSON_MAX_DEPTH, more than JSON_MAX_VALUES values, and U+0000 in a string. The message gives
 * the byte and the cause; put the file's name in front. After a failure there is nothing to free. */
enum { JSON_MAX_VALUES = 1 << 21 };
bool json_parse(const char *text, size_t size_bytes, Json *root, Error *error);
void json_free(Json *root);

/* The first member of that name. NULL if there is none, or if `object` is NULL or not an object. */
const Json *json_member(const Json *object, const char *key);

/* False unless `value` is a whole number that a double holds exactly. It may be NULL. */
bool json_to_integer(const Json *value, int64_t *integer);
