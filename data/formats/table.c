#include "data/formats/table.h"

#include "base/heap.h"
#include "base/json.h"
#include "base/text.h"
#include "data/listing.h"

#include <string.h>

static const size_t MAX_TABLE_BYTES = 1 << 30;
enum { MAX_JSON_KEYS = 256 };

static bool read_delimited(const char *path, int most_columns, TextTable *table, Error *error) {
    Delimited *text = &table->text;
    while (delimited_next(text)) {
        if (text->count > most_columns)
            return fail(error, "%s:%d: more than the limit of %d columns", path, text->line, most_columns);
        char **cells = memcpy(NEW(char *, text->count), text->cells, text->count * sizeof *cells);
        *APPEND(table->rows, table->count) = (TableRow){cells, text->count, text->line};
        if (text->count > table->columns) table->columns = text->count;
    }
    table->is_damaged = text->open_quote_line;
    return !text->open_quote_line || fail(error, "%s:%d: a quote is never closed", path, text->open_quote_line);
}

static void print_value(FILE *file, const Json *value) {
    if (value->type == JSON_STRING) {
        const char *start = value->text + strspn(value->text, " "), *end = start + strlen(start);
        while (end > start && end[-1] == ' ') end--;
        fwrite(start, 1, (size_t)(end - start), file);
    }
    if (value->type == JSON_NUMBER) fprintf(file, "%.16g", value->number);
    if (value->type == JSON_BOOL) fputs(value->number ? "true" : "false", file);
    if (value->type != JSON_ARRAY) return;
    fputc('[', file);
    for (int i = 0; i < value->count; i++) {
        if (i > 0) fputc('|', file);
        print_value(file, &value->items[i]);
    }
    fputc(']', file);
}

static int column_of_key(TableRow *keys, const char *key) {
    for (int i = 0; i < keys->count; i++)
        if (strcmp(keys->cells[i], key) == 0) return i;
    *APPEND(keys->cells, keys->count) = heap_copy(key);
    return keys->count - 1;
}

static bool add_object(const Json *object, int line, TextTable *table, Error *error) {
    if (object->type != JSON_OBJECT) return fail(error, "expected a JSON object for each image");
    TableRow *row = APPEND(table->rows, table->count);
    row->line = line;
    for (const Json *member = object->items; member < object->items + object->count; member++) {
        int column = column_of_key(&table->rows[0], member->key);
        if (column == MAX_JSON_KEYS) return fail(error, "more than the limit of %d different keys", MAX_JSON_KEYS);
        while (row->count <= column) *APPEND(row->cells, row->count) = heap_copy("");
        HeapText text;
        print_value(heap_text_open(&text), member);
        free(row->cells[column]);
        row->cells[column] = heap_text_close(&text);
    }
    table->columns = table->rows[0].count;
    return true;
}

static bool read_json_lines(const char *path, TextTable *table, Error *error) {
    char *rest = table->text.next;
    for (int number = 1; rest; number++) {
        const char *line = text_cut_line(&rest);
        if (!line[strspn(line, " \t")]) continue;
        Json object;
        bool fine = json_parse(line, strlen(line), &object, error) && add_object(&object, number, table, error);
        json_free(&object);
        table->is_damaged = !fine;
        if (!fine) return fail(error, "%s:%d: %s", path, number, error->message);
    }
    return true;
}

/* Its rows are numbered as the items are, from 1. */
static bool read_json(const char *path, TextTable *table, Error *error) {
    Json root;
    bool fine = json_parse(table->text.next, strlen(table->text.next), &root, error);
    for (int i = 0; fine && i < root.count; i++) {
        Json *item = &root.items[i], pair[] = {{.type = JSON_STRING, .key = "file", .text = item->key}, *item};
        pair[1].key = "label";
        fine = add_object(root.type == JSON_ARRAY ? item : &(Json){.type = JSON_OBJECT, .items = pair, .count = 2},
                          i + 1, table, error);
    }
    json_free(&root);
    return fine || fail(error, "%s: %s", path, error->message);
}

bool text_table_read(const char *path, int most_columns, TextTable *table, Error *error) {
    *table = (TextTable){0};
    if (!delimited_open(path, MAX_TABLE_BYTES, &table->text, error)) return false;
    const char *start = table->text.next + strspn(table->text.next, " \t\r\n"),
               *second = start + strcspn(start, "\r\n");
    bool named_lines = name_has_extension(path, "jsonl ndjson");
    if (!named_lines && *start != '{' && (*start != '[' || !name_has_extension(path, "json")))
        return read_delimited(path, most_columns, table, error);
    table->has_keys = true;
    APPEND(table->rows, table->count)->line = 1;
    bool lines = *start != '[' && (named_lines || second[strspn(second, " \t\r\n")] == '{');
    return (lines ? read_json_lines : read_json)(path, table, error);
}

void text_table_free(TextTable *table) {
    for (TableRow *row = table->rows; row < table->rows + table->count; row++) {
        for (int i = 0; table->has_keys && i < row->count; i++) free(row->cells[i]);
        free(row->cells);
    }
    free(table->rows);
    delimited_close(&table->text);
    *table = (TextTable){0};
}
