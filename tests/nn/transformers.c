/* The layers of transformers. tests/peer/test_transformers.py holds their gradients against PyTorch's. */
#include "base/counting.h"
#include "base/heap.h"
#include "tests/nn/lab.h"

static const char TOKEN_MODEL[] =
    "input 3x8x8\ngroupnorm groups=3\npatches out=12 kernel=3\nclasstoken\nposition start\n"
    "layernorm\ntokenlinear out=48\nattention heads=2\ntokenlinear out=12\n"
    "layerscale value=0.5\ndroppath p=0.4\nadd with=start\ntokens\nlinear out=classes\n";

TEST(backbones_have_timms_parameter_counts) {
    static const struct {
        const char *name;
        int64_t values;
    } cases[] = {{"vit_small_patch16_224", 22050664}, {"vit_base_patch16_224", 86567656}, {"convnext_tiny", 28589128}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Model model;
        Error error;
        CHECK_OK(model_load(cases[i].name, &model, &error) && model_resolve(&model, 0, &error), error);
        CHECK_EQUAL(model_trained_values(&model), cases[i].values);
        model_free(&model);
    }
}

TEST(a_transformer_trains_alike_on_three_workers_and_unfused) {
    Lab *lab = lab_open(TOKEN_MODEL);
    lab_save_start(lab, "start");
    lab_train(lab, "one");
    lab->options.no_fusion = true;
    lab_train(lab, "unfused");
    check_weights_same("unfused", "one");
    lab_set_workers(lab, 3);
    lab_train(lab, "three");
    check_weights_near("three", "one", "start", 1e-3);
}

/* With one image, a dropped branch gets no gradient at all, and a kept one gets one in every channel. */
TEST(stochastic_depth_drops_whole_images_at_its_rate) {
    enum { RUNS = 40, CHANNELS = 3 };
    Lab *lab = lab_open("input 3x8x8\nlayerscale gamma value=1\ndroppath p=0.25\nadd with=input\nlinear out=classes\n");
    Recipe *recipe = &lab->options.recipe;
    recipe->steps = recipe->batch = 1, recipe->optimizer = (Optimizer){0};
    lab->options.no_evaluation = true;
    int dropped = 0;
    for (recipe->seed = 0; recipe->seed < RUNS; recipe->seed++) {
        lab_train(lab, "after");
        int64_t count, unmoved = 0;
        float *gamma = read_tensor("after", "gamma", &count);
        for (int i = 0; i < count; i++) unmoved += gamma[i] == 1;
        CHECK(count == CHANNELS && unmoved % CHANNELS == 0);
        dropped += unmoved != 0;
        free(gamma);
    }
    CHECK(dropped >= 4 && dropped <= 17);
}

TEST(token_layers_name_what_does_not_fit) {
    static const char *const cases[][2] = {
        {"patches out=8 kernel=9", "m:2: kernel=9 is larger than the 8x8 image"},
        {"groupnorm groups=2", "groups=2 does not divide the 3 channels"},
        {"tokenlinear out=50\nattention heads=2", "m:3: the 50 channels that reach it are not queries"},
        {"tokenlinear out=36\nattention heads=1", "heads of 12 channels"},
        {"tokenlinear out=408\nattention heads=1", "heads of 136 channels"},
        {"tokenlinear out=8193\nlayernorm", "at most 8192 channels"},
        {"tokens first=60 count=5", "beyond the 64 tokens"},
        {"tokens first=64 count=0", "beyond the 64 tokens"},
        {"layernorm a\nlayerscale a.bias", "m:3: line 2 has a parameter called 'a.bias' too"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char *text = heap_format("input 3x8x8\n%s\nlinear out=classes\n", cases[i][0]);
        Model model;
        Error error;
        CHECK_OK(model_parse("m", text, &model, &error), error);
        CHECK(!model_resolve(&model, 10, &error));
        CHECK_CONTAINS(error.message, cases[i][1]);
        model_free(&model);
        free(text);
    }
}
