#include "nn/model.h"

#include "base/counting.h"
#include "base/heap.h"
#include "cu/random.h"
#include "tests/nn/lab.h"

static Model resolved(const char *name, int classes) {
    Model model;
    Error error;
    CHECK_OK(model_load(name, &model, &error), error);
    CHECK_OK(model_resolve(&model, classes, &error), error);
    return model;
}

TEST(builtin_models_have_pytorchs_parameter_counts) {
    static const struct {
        const char *name;
        int classes;
        int64_t values;
    } cases[] = {{"softmax", 10, 7850},    {"lenet", 10, 61706},         {"resnet9", 10, 6573130},
                 {"alexnet", 0, 61100840}, {"resnet18", 1000, 11689512}, {"resnet50", 1000, 25557032},
                 {"vgg16", 0, 138357544},  {"resnet34", 0, 21797672},    {"resnet101", 0, 44549160}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Model model = resolved(cases[i].name, cases[i].classes);
        CHECK_EQUAL(model_trained_values(&model), cases[i].values);
        model_free(&model);
    }
}

TEST(a_model_file_may_come_from_any_editor) {
    const char text[] = "# a comment\r\n\r\n\tinput 2x5x7  # another\r\ndefaults lr=0.1 nesterov\r\n"
                        "conv conv2 out=3 kernel=2\r\nconv kernel=3 out=4 stride=2\r\nlinear out=classes bias=no";
    test_write_file("mine.model", text, strlen(text));
    Model model = resolved("mine.model", 3);
    CHECK(model.default_count == 2 && model.defaults[1].line == 4 && !model.defaults[1].value);
    CHECK(!strcmp(model.defaults[0].key, "lr") && !strcmp(model.defaults[0].value, "0.1"));
    CHECK(model.layers[2].shape.h == 1 && model.layers[2].shape.w == 2);
    CHECK_EQUAL(model.parameter_count, 5);
    CHECK(!strcmp(model.parameters[2].name, "conv3.weight") && !strcmp(model.parameters[4].name, "linear1.weight"));
    CHECK(model.parameters[4].sizes[0] == 3 && model.parameters[4].sizes[1] == 8);
    model_free(&model);
}

static bool accepts(const char *text, Error *error) {
    Model model;
    if (!model_parse("m", text, &model, error)) return false;
    bool good = model_resolve(&model, 10, error);
    model_free(&model);
    return good;
}

TEST(a_mistake_in_a_model_is_named_with_its_line) {
    static const char *const cases[][2] = {
        {"", "m: there is nothing to train"},
        {"relu", "m:1: a line such as 'input 1x28x28' must come before"},
        {"input 28x28", "m:1: expected 'input CHANNELSxHEIGHTxWIDTH'"},
        {"input 1x0x28", "m:1: input: "},
        {"input 1x8x8\n\ninput 1x8x8", "m:3: the input was already given on line 1"},
        {"input 1x8x8\nconv2d out=4", "m:2: unknown layer 'conv2d'; did you mean 'conv'?"},
        {"input 1x8x8\nconv out=4", "m:2: conv needs kernel="},
        {"input 3x8x8\nconv out=4 kernel=2 init=whiten", "m:2: init=whiten needs out=24"},
        {"input 3x8x8\nrelu\nconv out=24 kernel=2 init=whiten", "m:3: init=whiten needs a filter"},
        {"input 4x8x8\nconv out=4 kernel=3 groups=2 init=identity", "m:2: init=identity and init=whiten need groups=1"},
        {"input 1x8x8\nlinear out=classes rate=1e-30", "m:2: rate: "},
        {"input 1x8x8\nconv out=4 kernel=3 padding=1", "m:2: conv has no key 'padding'; it takes from= out= kernel="},
        {"input 1x8x8\nrelu p=0.5", "relu has no key 'p'"},
        {"input 1x8x8\nconv out=4 kernel = 3", "expected key=value, with no spaces, but found 'kernel'"},
        {"input 1x8x8\nconv out=4 kernel=3 out=5", "out= is given twice"},
        {"input 1x8x8\nconv out=4x kernel=3", "m:2: out: "},
        {"input 1x8x8\nconv out=4 kernel=3 stride=0", "m:2: stride: "},
        {"input 1x8x8\nlinear out=10 bias=false", "bias: 'false' is not one of no|yes"},
        {"input 1x8x8\nlinear out=10 init=xavier", "not one of default|kaiming"},
        {"input 1x8x8\ndropout p=0.99999999999", "it must be below 1"},
        {"input 1x8x8\nrelu a\nrelu a", "m:3: the name 'a' is taken by line 2"},
        {"input 1x8x8\nrelu a:b", "may hold only letters"},
        {"input 1x8x8\nrelu block\nadd with=blok", "no earlier layer is named 'blok'; did you mean 'block'?"},
        {"input 1x8x8\nrelu\nlinear from=input out=10", "m:2: nothing reads the output of this relu"},
        {"input 1x8x8\nconv out=10 kernel=9", "m:2: kernel=9 is larger than the 8x8 image"},
        {"input 1x8x8\nmaxpool kernel=2 pad=2\nlinear out=10", "m:2: pad=2 is more than half of kernel=2"},
        {"input 1x20x20\nmaxpool kernel=17\nlinear out=10", "m:2: kernel=17 is too large"},
        {"input 3x8x8\nconv out=2 kernel=1\nadd with=input", "m:3: cannot add 2x8x8 to the 3x8x8 of 'input'"},
        {"input 3x8x8\nconv out=3 kernel=8x1\nmul with=input", "m:3: cannot multiply 3x1x8 by the 3x8x8 of 'input'"},
        {"input 3x8x8\nconv out=2 kernel=5\nconcat with=input", "m:3: cannot join 4x4 pixels to the 8x8 of 'input'"},
        {"input 3x8x8\nrelu a\nadd with=a,input", "m:3: with: add takes at most 1 name"},
        {"input 3x8x8\nconcat", "m:2: concat needs with="},
        {"input 1x8x8\nconv out=10 kernel=3", "m:2: the last layer makes 10x6x6 values"},
        {"input 1x8x8\nlinear out=9", "m:2: the model has 9 outputs, but the data has 10 classes"},
        {"input 1048576x16384x16384\nlinear out=10", "m:1: 1048576x16384x16384 is too large"},
        {"input 8x4096x4096\nlinear out=1000000", "m:2: linear1.weight would have"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Error error;
        if (accepts(cases[i][0], &error)) FAIL("accepted: %s", cases[i][0]);
        CHECK_CONTAINS(error.message, cases[i][1]);
        CHECK_EQUAL(error.status, STATUS_BAD_INPUT);
    }
}

TEST(a_model_that_is_not_there_or_not_text_is_refused) {
    Model model;
    Error error;
    CHECK(!model_load("vgg", &model, &error));
    CHECK_CONTAINS(error.message, "resnet18, resnet34, resnet50, resnet9, ");
    test_write_file("binary", "input\0x", 7);
    CHECK(!model_load("binary", &model, &error));
    CHECK_CONTAINS(error.message, "binary: a model is plain text");
}

TEST(a_garbled_model_is_planned_or_refused) {
    static const char characters[] = "0123456789 =\nx#-";
    int planned = 0;
    for (uint64_t trial = 0; trial < 1000; trial++) {
        char *text = heap_copy(trial % 2 ? PLAIN_MODEL : RESIDUAL_MODEL);
        text[random_draw(trial, 0) % strlen(text)] = characters[random_draw(trial, 1) % strlen(characters)];
        Model model;
        Summary summary;
        Error error;
        bool parsed = model_parse("m", text, &model, &error);
        if (parsed && model_resolve(&model, 10, &error)) {
            CHECK_OK(summary_make(&model, &(SummaryRequest){.recipe.batch = 3, .workers = 2}, &summary, &error), error);
            summary_free(&summary);
            planned++;
        } else CHECK(!strncmp(error.message, "m:", 2));
        if (parsed) model_free(&model);
        free(text);
    }
    CHECK(planned > 20 && planned < 500);
}

TEST(a_model_file_may_have_a_byte_order_mark_or_be_utf16) {
    static const char marked[] = "\xef\xbb\xbfinput 1x3x4\nlinear out=2";
    char wide[2 * sizeof marked] = "\xff\xfe";
    size_t length = strlen(marked + 3);
    for (size_t i = 0; i < length; i++) wide[2 + 2 * i] = marked[3 + i];
    test_write_file("marked", marked, strlen(marked));
    test_write_file("wide", wide, 2 + 2 * length);
    for (int i = 0; i < 2; i++) {
        Model model;
        Error error;
        CHECK_OK(model_load(i ? "wide" : "marked", &model, &error), error);
        CHECK(model.input.w == 4 && model.layer_count == 2);
        model_free(&model);
    }
}
