#include "base/json.h"
#include "base/counting.h"
#include "tests/test.h"

#include <stdlib.h>

static char *example_document(void) {
    char *text = NULL;
    size_t size = 0;
    JsonWriter json = {.file = open_memstream(&text, &size)};
    json_open_object(&json, NULL);
    json_string(&json, "na\"me", "caf\xc3\xa9\\\n\t\xff");
    json_open_array(&json, "rows");
    json_number(&json, NULL, 0.1);
    json_number(&json, NULL, 0.1 + 0.2);
    json_number(&json, NULL, NAN);
    json_number(&json, NULL, -INFINITY);
    json_open_object(&json, NULL);
    json_close(&json);
    json_close(&json);
    json_integer(&json, "count", -5000000000);
    json_bool(&json, "yes", true);
    json_string(&json, "absent", NULL);
    json_close(&json);
    fclose(json.file);
    return text;
}

TEST(json_writer_escapes_and_never_writes_nan) {
    char *text = example_document();
    CHECK_CONTAINS(text,
                   "{\"na\\\"me\": \"caf\xc3\xa9\\\\\\n\\u0009\\ufffd\", \"rows\": [0.1, 0.30000000000000004, null, "
                   "null, {}], \"count\": -5000000000, \"yes\": true, \"absent\": null}\n");
    free(text);
}

TEST(json_parser_reads_what_the_writer_wrote_but_no_part_of_it) {
    char *text = example_document();
    Json root;
    Error error;
    int64_t count;
    CHECK_OK(json_parse(text, strlen(text), &root, &error), error);
    CHECK(strcmp(json_member(&root, "na\"me")->text, "caf\xc3\xa9\\\n\t\xef\xbf\xbd") == 0);
    CHECK(json_member(&root, "rows")->items[1].number == 0.1 + 0.2);
    CHECK(json_to_integer(json_member(&root, "count"), &count) && count == -5000000000);
    CHECK(!json_to_integer(&json_member(&root, "rows")->items[0], &count));
    CHECK(json_member(&root, "yes")->number == 1 && !json_member(&root, "no"));
    json_free(&root);
    for (size_t size = 0; size < strlen(text) - 1; size++) CHECK(!json_parse(text, size, &root, &error));
    free(text);
}

TEST(json_parser_joins_surrogates) {
    const char text[] = "\"\\ud83d\\ude00\\u00e9\"";
    Json root;
    Error error;
    CHECK_OK(json_parse(text, strlen(text), &root, &error), error);
    CHECK(strcmp(root.text, "\xf0\x9f\x98\x80\xc3\xa9") == 0);
    json_free(&root);
}

TEST(json_parser_names_the_place_and_the_cause) {
    static const char *const cases[][2] = {
        {"[1,]", "byte 3: expected a value"},
        {"[01]", "expected ',' or ']'"},
        {"[1.]", "expected a digit"},
        {"[NaN]", "expected a value"},
        {"1e999", "too large"},
        {"{1:2}", "expected a string"},
        {"{} x", "more text"},
        {"\"\\u0000\"", "U+0000"},
        {"\"\\ud83dx\"", "surrogate"},
        {"\"\xc0\x80\"", "not UTF-8"},
        {"\"a\nb\"", "control character"},
        {"\"\\q\"", "unknown escape"},
        {"[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[", "nested too deeply"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Json root;
        Error error;
        CHECK(!json_parse(cases[i][0], strlen(cases[i][0]), &root, &error));
        CHECK_CONTAINS(error.message, cases[i][1]);
    }
}
