#include "base/json.h"

#include "base/utf8.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static void write_quoted(FILE *file, const char *text) {
    const char *end = text + strlen(text);
    fputc('"', file);
    while (text < end) {
        int length = utf8_length(text, end);
        if (length == 0) fputs("\\ufffd", file);
        else if (*text == '"' || *text == '\\') fprintf(file, "\\%c", *text);
        else if (*text == '\n') fputs("\\n", file);
        else if ((unsigned char)*text < ' ') fprintf(file, "\\u%04x", *text);
        else fwrite(text, 1, (size_t)length, file);
        text += length ? length : 1;
    }
    fputc('"', file);
}

static void begin_value(JsonWriter *json, const char *key) {
    assert((key != NULL) == (json->depth > 0 && json->closers[json->depth - 1] == '}'));
    if (json->needs_comma) fputs(", ", json->file);
    json->needs_comma = true;
    if (!key) return;
    write_quoted(json->file, key);
    fputs(": ", json->file);
}

static void write_word(JsonWriter *json, const char *key, const char *word) {
    begin_value(json, key);
    fputs(word, json->file);
}

static void open_container(JsonWriter *json, const char *key, const char *opener, char closer) {
    assert(json->depth < JSON_MAX_DEPTH);
    write_word(json, key, opener);
    json->closers[json->depth++] = closer;
    json->needs_comma = false;
}

void json_open_object(JsonWriter *json, const char *key) { open_container(json, key, "{", '}'); }
void json_open_array(JsonWriter *json, const char *key) { open_container(json, key, "[", ']'); }

void json_close(JsonWriter *json) {
    assert(json->depth > 0);
    fputc(json->closers[--json->depth], json->file);
    json->needs_comma = json->depth > 0;
    if (json->depth == 0) fputc('\n', json->file);
}

void json_string(JsonWriter *json, const char *key, const char *text) {
    begin_value(json, key);
    if (text) write_quoted(json->file, text);
    else fputs("null", json->file);
}

void json_number(JsonWriter *json, const char *key, double value) {
    char word[32] = "null";
    for (int digits = 15; digits <= 17 && isfinite(value); digits++) {
        snprintf(word, sizeof word, "%.*g", digits, value);
        if (strtod(word, NULL) == value) break;
    }
    write_word(json, key, word);
}

void json_integer(JsonWriter *json, const char *key, int64_t value) {
    begin_value(json, key);
    fprintf(json->file, "%" PRId64, value);
}

void json_bool(JsonWriter *json, const char *key, bool value) { write_word(json, key, value ? "true" : "false"); }
void json_null(JsonWriter *json, const char *key) { write_word(json, key, "null"); }
