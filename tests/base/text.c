#include "base/text.h"
#include "base/counting.h"
#include "base/heap.h"
#include "tests/test.h"

TEST(integers_are_whole_and_in_range) {
    Error error;
    int64_t value = 0;
    CHECK_OK(text_to_integer("-42", -42, 7, &value, &error), error);
    const char *wrong[] = {"", " 1", "1 ", "1x", "0x1", "1.0", "1e1", "-", "+-1", "1-", "8", "-43"};
    for (int i = 0; i < COUNT_OF(wrong); i++)
        if (text_to_integer(wrong[i], -42, 7, &value, &error)) FAIL("'%s' was taken", wrong[i]);
    CHECK_CONTAINS(error.message, "from -42 to 7");
    CHECK(!text_to_integer("9223372036854775808", INT64_MIN, INT64_MAX, &value, &error));
    CHECK_EQUAL(value, -42);
}

TEST(reals_are_finite_and_in_range) {
    Error error;
    double value = 0;
    CHECK_OK(text_to_real("5e-4", 0, 1, &value, &error), error);
    const char *wrong[] = {"", "nan", "inf", "1e999", "0x1p2", "0,5", "1e", ".", "1.2.3", " 1", "-0.1"};
    for (int i = 0; i < COUNT_OF(wrong); i++)
        if (text_to_real(wrong[i], 0, INFINITY, &value, &error)) FAIL("'%s' was taken", wrong[i]);
    CHECK_CONTAINS(error.message, "at least 0");
    CHECK_NEAR(value, 5e-4, 0);
}

static Suggestion suggest(const char *typed) {
    const char *known[] = {"conv", "relu", "maxpool", "avgpool", "--batch-size", "--lr"};
    Suggestion suggestion = {.typed = typed};
    for (int i = 0; i < COUNT_OF(known); i++) suggestion_consider(&suggestion, known[i]);
    return suggestion;
}

TEST(suggests_only_near_words) {
    const char *pairs[][2] = {{"Conv2d", "'conv'"}, {"rleu", "'relu'"}, {"avpool", "'avgpool'"}, {"--batch", "-size'"}};
    for (int i = 0; i < COUNT_OF(pairs); i++) {
        Suggestion suggestion = suggest(pairs[i][0]);
        CHECK_CONTAINS(suggestion.advice, pairs[i][1]);
    }
    CHECK_EQUAL(suggest("transformer").advice[0], 0);
    CHECK_EQUAL(suggest("--xr").advice[0], 0);
    CHECK_EQUAL(suggest("").advice[0], 0);
}

TEST(lines_end_in_any_of_three_ways) {
    char text[] = "unix\nwindows\r\n\r\nmac\r\rlast", *rest = text;
    const char *lines[] = {"unix", "windows", "", "mac", "", "last"};
    for (int i = 0; i < COUNT_OF(lines); i++) CHECK(rest && strcmp(text_cut_line(&rest), lines[i]) == 0);
    CHECK(!rest);
}

TEST(append_keeps_earlier_items) {
    int *items = NULL, count = 0;
    for (int i = 0; i < 100; i++) *APPEND(items, count) = 7 * i + 3;
    for (int i = 0; i < 100; i++) CHECK_EQUAL(items[i], 7 * i + 3);
    free(items);
}

TEST(a_phrase_has_separators_between_its_parts_and_is_cut_where_it_is_full) {
    char phrase[9] = "";
    const char *const expected[] = {"17", "17, 18", "17, 18, ", "17, 18, "};
    for (int i = 0; i < 4; i++) {
        PHRASE_ADD(phrase, ", ", "%d", 17 + i);
        CHECK(strcmp(phrase, expected[i]) == 0);
    }
}
