#include "nn/blocks.h"

#include "base/counting.h"
#include "base/heap.h"
#include "nn/model.h"
#include "tests/test.h"

/* Each line as "LINE text;". */
static void check_expansion(const char *text, const char *wanted) {
    PlainLines lines;
    Error error;
    CHECK_OK(blocks_expand("m", text, &lines, &error), error);
    HeapText all;
    FILE *out = heap_text_open(&all);
    for (int i = 0; i < lines.count; i++) fprintf(out, "%d %s;", lines.items[i].line, lines.items[i].text);
    char *got = heap_text_close(&all);
    if (strcmp(got, wanted) != 0) FAIL("%s\nexpands to\n%s\nnot\n%s", text, got, wanted);
    free(got);
    plain_lines_free(&lines);
}

TEST(blocks_nest_and_name_their_layers_by_path) {
    check_expansion("input 1x8x8\n"
                    "block unit width act=relu\n conv c out={width}\n {act}\n add with=in\nend\n"
                    "block stage count\n repeat count as i\n  unit {i} width={8 * (i + 1)}\n end\nend\n"
                    "maxpool\nstage s count=2\nunit t width=3 act=gelu from=s.0\nconcat with=s,s.1.c",
                    "1 input 1x8x8;12 maxpool maxpool1;"
                    "3 conv s.0.c out=8;4 relu;5 add s.0 with=maxpool1;3 conv s.1.c out=16;4 relu;5 add s.1 with=s.0;"
                    "3 conv t.c out=3 from=s.0;4 gelu;5 add t with=s.0;15 concat with=s.1,s.1.c;");
}

TEST(a_name_is_looked_up_from_the_inside_out) {
    check_expansion("block b\n add with=x\n relu x\n add with=x\nend\nrelu x\nb one\nadd with=x",
                    "6 relu x;2 add with=x;3 relu one.x;4 add one with=one.x;8 add with=x;");
    check_expansion("relu in\nrelu\nadd with=in", "1 relu in;2 relu;3 add with=in;");
}

TEST(a_block_hides_a_layer_except_in_its_own_body) {
    check_expansion("block conv\n conv bias=no\nend\nconv a", "2 conv a bias=no;");
}

TEST(a_block_without_layers_passes_its_input_on) {
    check_expansion("block b\nend\nrelu x\nrelu y\nb z from=x\nrelu\nadd with=z",
                    "3 relu x;4 relu y;6 relu from=x;7 add with=x;");
}

TEST(let_changes_a_variable_of_the_top_level_and_if_chooses) {
    check_expansion("let n=0\nblock b on=yes\n let n={n + 1}\n if on && n > 1\n  a k={n}\n else\n  c k={n}\n end\nend\n"
                    "b\nb\nb on=no\nrepeat 0\n a\nend",
                    "7 c k=1;5 a k=2;7 c k=3;");
}

TEST(arithmetic_has_the_usual_precedence) {
    static const char *const cases[][2] = {
        {"1 + 2 * 3", "7"},
        {"(1 + 2) * 3", "9"},
        {"10 - 3 - 2", "5"},
        {"7 // 2 * 2", "6"},
        {"-7 // 2", "-4"},
        {"-7 % 4", "1"},
        {"1 / 4", "0.25"},
        {"0.1 * 30", "3"},
        {"-0", "0"},
        {"1 < 2 == 1", "1"},
        {"2 <= 1 || 3 >= 3", "1"},
        {"1 != 1 && 1 / 0", "0"},
        {"!0 + 1", "2"},
        {"0 ? 1 : 0 ? 2 : 3", "3"},
        {"1 ? 5 : 1 / 0", "5"},
        {"min(3, max(1, 2))", "2"},
        {"divisible(18, 8)", "24"},
        {"divisible(60, 8)", "64"},
        {"divisible(2, 8)", "8"},
        {"divisible(144.2, 8)", "144"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char text[64], wanted[64];
        snprintf(text, sizeof text, "a k={%s}", cases[i][0]);
        snprintf(wanted, sizeof wanted, "1 a k=%s;", cases[i][1]);
        check_expansion(text, wanted);
    }
}

TEST(a_mistake_in_a_block_is_named_with_its_line) {
    static const char *const cases[][2] = {
        {"block b\nrelu", "m:2: this 'block' has no 'end'"},
        {"block a\nblock b\nend", "m:3: 'block' cannot stand inside the 'block' of line 2"},
        {"end", "m:2: this 'end' belongs to no block"},
        {"repeat 2\nelse\nend", "m:3: this 'else' belongs to no if"},
        {"block b\nend\nblock b\nend", "m:4: line 2 has already defined this block"},
        {"block b w w\nend", "m:2: the block already has a key 'w'"},
        {"block b w\nend\nb", "m:4: b needs w="},
        {"block b w\nend\nb v=1", "m:4: b has no key 'v'; it takes from= w="},
        {"block b w\nend\nb w=1 w=2", "m:4: w= is given twice"},
        {"block b\nrelu\nend\nb x\nb x", "m:6: the name 'x' is taken by line 3"},
        {"block b width\nconv out={widht}\nend\nb width=1", "m:3: no variable is named 'widht'; did you mean 'width'?"},
        {"block b\nconv out=0 kernel=1\nend\n\nb", "(as used on line 6)"},
        {"block b\nb\nend\nb", "m:3: unknown layer 'b'"},
        {"let a=relu\nconv out={a + 1}", "m:3: in 'a + 1': a is 'relu', which is not a number"},
        {"conv out={1 / 0}", "it divides by zero"},
        {"conv out={(1 + 2}", "expected ')' at the end"},
        {"conv out={1 2}", "expected an operator before '2'"},
        {"conv out={1", "m:2: a '{' has no '}'"},
        {"conv out={5 / 2} kernel=1", "m:2: out: "},
        {"repeat 1.5\nend", "m:2: the count is 1.5"},
        {"repeat 2000\nrepeat 2\nrelu\nend\nend", "m:4: a model has at most 2000 layers"},
        {"repeat 2000\nrepeat 2000\nrepeat 2000\nend\nend\nend", "expand to too much text"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char *text = heap_format("input 1x8x8\n%s", cases[i][0]);
        Model model;
        Error error;
        if (model_parse("m", text, &model, &error)) FAIL("accepted: %s", text);
        CHECK_CONTAINS(error.message, cases[i][1]);
        free(text);
    }
}
