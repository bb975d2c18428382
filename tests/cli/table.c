#include "cli/report/table.h"

#include "base/heap.h"
#include "tests/test.h"

static const Column columns[] = {{"name", "layer", TEXT}, {"ms", "time", 2}, {"bytes", NULL, 0}, {NULL, "", TEXT}, {0}};

static void add_row(Table *table, const char *name, double ms, double bytes, const char *remark) {
    table_text(table, "%s", name);
    table_number(table, ms);
    table_number(table, bytes);
    table_text(table, "%s", remark);
}

static void check_printed(void (*print)(const Table *, FILE *), const char *want) {
    Table table = {.columns = columns, .prefix = "# "};
    add_row(&table, "café", 12.3456, 4294967296, "slow");
    add_row(&table, "=A1,\"\033", NAN, -1, "");
    char *text;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    print(&table, file);
    fclose(file);
    CHECK_CONTAINS(text, want);
    CHECK_EQUAL(size, strlen(want));
    free(text);
    table_free(&table);
}

TEST(text_is_aligned_and_harmless) {
    check_printed(table_print, "# layer    time\n"
                               "  café    12.35  slow\n"
                               "  =A1,\"?      -\n");
}

TEST(csv_has_no_formulas) {
    check_printed(table_print_csv, "name,ms,bytes\ncafé,12.3456,4294967296\n\"'=A1,\"\"\033\",,-1\n");
}

static void print_json(const Table *table, FILE *file) {
    JsonWriter json = {.file = file};
    table_write_json(table, &json, NULL);
}

TEST(json_has_keys_and_unrounded_numbers) {
    check_printed(print_json, "[{\"name\": \"café\", \"ms\": 12.3456, \"bytes\": 4294967296}, "
                              "{\"name\": \"=A1,\\\"\\u001b\", \"ms\": null, \"bytes\": -1}]\n");
}
