#include "cli/command.h"

#include "base/heap.h"
#include "cli/flags/help.h"
#include "tests/test.h"

typedef enum { FORM_ROUND, FORM_SQUARE } Form;

typedef struct {
    bool quick;
    const char *path;
    Form form;
    int count;
    int64_t bytes;
    float rate;
    NumberList list;
} Toy;

typedef struct {
    double first;
    Toy toy;
} Settings;

static const Option toy[] = {
    {"quick", NULL, "Hurry", FIELD(Toy, quick)},
    {"path", "FILE", "Where", FIELD(Toy, path)},
    {"form", "round|square", "Which", FIELD(Toy, form)},
    {"count", "N", "How many", FIELD(Toy, count), RANGE(1, 9), .initial = "3", .letter = 'c'},
    {"bytes", "SIZE", "How much", CUSTOM(Toy, bytes, parse_bytes), RANGE(1, 1LL << 32), .letter = 'b'},
    {"rate", "X", "How fast", FIELD(Toy, rate)},
    {"list", "LIST", "Which ones", CUSTOM(Toy, list, parse_number_list), RANGE(1, 1000)},
    {"hidden", NULL, "Not for this command", FIELD(Toy, quick)},
    {0},
};
static const OptionGroup toy_options = {"Toys", toy};
static const OptionUse options[] = {USE(toy_options, Settings, toy, .without = "hidden"), {0}};
static const Example examples[] = {{"play -c 2 ball", "Play twice"}, {0}};
static const Command play = {"play", "Play", "Plays.", "THING...", examples, options, sizeof(Settings), false, NULL};

#define WORDS(...) ((char *const[]){__VA_ARGS__, NULL})

static void check_refused(char *const *words, const char *cause) {
    Error error;
    Invocation invocation = invocation_start(&play);
    CHECK(!invocation_parse(&invocation, words, &error));
    CHECK_EQUAL(error.status, STATUS_BAD_INPUT);
    CHECK_CONTAINS(error.message, cause);
    invocation_free(&invocation);
}

TEST(every_spelling_reaches_its_field) {
    Error error;
    Invocation invocation = invocation_start(&play);
    const Toy *got = &((Settings *)invocation.settings)->toy;
    CHECK_EQUAL(got->count, 3);
    CHECK_OK(invocation_parse(&invocation,
                              WORDS("ball", "--quick", "--path=a=b", "--form", "square", "-c7", "-b", "3m", "--rate",
                                    "5e-4", "--list", "8,2-4,3", "--", "--kite"),
                              &error),
             error);
    CHECK(got->quick && strcmp(got->path, "a=b") == 0 && got->form == FORM_SQUARE && got->rate == 5e-4f);
    CHECK(got->count == 7 && got->bytes == 3 << 20);
    CHECK(got->list.count == 4 && memcmp(got->list.items, (int[]){2, 3, 4, 8}, 4 * sizeof(int)) == 0);
    CHECK(invocation.operand_count == 2 && strcmp(invocation.operands[1], "--kite") == 0);
    invocation_free(&invocation);
}

TEST(a_default_does_not_count_as_given) {
    Error error;
    Invocation invocation = invocation_start(&play);
    CHECK_OK(invocation_parse(&invocation, WORDS("--quick", "--quick=no"), &error), error);
    CHECK(!((Settings *)invocation.settings)->toy.quick);
    CHECK(invocation_given(&invocation, "quick") && !invocation_given(&invocation, "count"));
    invocation_free(&invocation);
}

TEST(mistakes_are_named) {
    check_refused(WORDS("--cuont=2"), "no flag --cuont; did you mean '--count'?");
    check_refused(WORDS("-count", "2"), "did you mean '--count'?");
    check_refused(WORDS("--hidden"), "no flag --hidden");
    check_refused(WORDS("--count"), "--count needs a value");
    check_refused(WORDS("--path", "--quick"), "--path needs a value");
    check_refused(WORDS("--path="), "--path: it is empty");
    check_refused(WORDS("--quick=maybe"), "not one of yes|no");
    check_refused(WORDS("--form", "sqare"), "did you mean 'square'?");
    check_refused(WORDS("--bytes", "5G"), "not from 1 to 4294967296 bytes");
    check_refused(WORDS("--bytes", "99999999999999999G"), "not a size");
    check_refused(WORDS("--list", "5-2"), "runs backwards");
    check_refused(WORDS("--list", "1-999"), "at most 256");
    char *counts[] = {"0", "10", "-1", "2.5", "3x", "", "99999999999999999999"};
    for (int i = 0; i < 7; i++) check_refused(WORDS("--count", counts[i]), "--count: ");
    char *rates[] = {"nan", "inf", "-0.1", "0,1", "1e39"};
    for (int i = 0; i < 5; i++) check_refused(WORDS("--rate", rates[i]), "--rate: ");
    char *lists[] = {"", "1,", "1-", "-3", "1-2-3"};
    for (int i = 0; i < 5; i++) check_refused(WORDS("--list", lists[i]), "--list: ");
}

TEST(help_comes_from_the_table) {
    char *text;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    help_print_command(&play, file);
    fclose(file);
    CHECK_CONTAINS(text, "Usage: ringtrain play [FLAG...] THING...\n");
    CHECK_CONTAINS(text, "  -c, --count N               How many. Default: 3.\n");
    CHECK_CONTAINS(text, "  ringtrain play -c 2 ball\n");
    CHECK(!strstr(text, "hidden"));
    free(text);
}
