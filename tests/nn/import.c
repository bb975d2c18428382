/* tests/peer/test_hub.py holds published folders against their libraries. These need neither. */
#include "nn/import.h"

#include "base/counting.h"
#include "base/heap.h"
#include "tests/cli/binary.h"

#include <sys/stat.h>

static const float VALUES[] = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512};

/* Each tensor is 1 x rows x 1, and starts at its own place in VALUES. The names end with NULL. */
static void write_tensors(const char *path, int rows, const char *const *names) {
    StoredTensor tensors[5];
    Safetensors file = {.tensors = tensors};
    for (int i = 0; names[i]; i++)
        tensors[file.tensor_count++] = (StoredTensor){names[i], STORED_F32, 3, {1, rows, 1}, VALUES + i};
    Error error;
    CHECK_OK(safetensors_write(path, &file, &error), error);
}

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool open_for(const char *text, WeightsFile *file, Error *error) {
    Model model;
    CHECK_OK(model_parse("m", text, &model, error) && model_resolve(&model, 2, error), *error);
    CHECK_OK(import_open("weights", (Extent){0}, file, error), *error);
    bool adapted = import_adapt(file, &model, error);
    model_free(&model);
    return adapted;
}

static void check_values(const WeightsFile *file, const char *name, int count, const float *wanted) {
    const StoredTensor *tensor = safetensors_find(&file->contents, name);
    if (!tensor) FAIL("no %s", name);
    CHECK_EQUAL(stored_values(tensor), count);
    float got[16];
    stored_to_floats(tensor, got);
    for (int i = 0; i < count; i++) CHECK_NEAR(got[i], wanted[i], 1e-5);
}

TEST(a_wrappers_prefix_is_dropped_unless_there_are_two) {
    static const char text[] = "input 1x2x2\nlinear fc out=classes";
    WeightsFile file;
    Error error;
    write_tensors("weights", 1, NAMES("net.model._orig_mod.fc.weight", "net.model._orig_mod.fc.bias"));
    CHECK_OK(open_for(text, &file, &error), error);
    check_values(&file, "fc.bias", 1, VALUES + 1);
    weights_file_close(&file);

    write_tensors("weights", 1, NAMES("model.fc.weight", "model.fc.bias", "ema.fc.weight", "ema.fc.bias"));
    CHECK(!open_for(text, &file, &error));
    CHECK_CONTAINS(error.message, "weights: it holds the model twice, behind 'ema.' and 'model.'");
    weights_file_close(&file);
}

TEST(transformers_names_become_timms) {
    WeightsFile file;
    Error error;
    write_tensors("weights", 1,
                  NAMES("vit.embeddings.patch_embeddings.projection.bias",
                        "vit.encoder.layer.10.attention.attention.value.bias",
                        "vit.encoder.layer.10.attention.attention.key.bias",
                        "vit.encoder.layer.10.attention.attention.query.bias", "vit.pooler.dense.bias"));
    CHECK_OK(import_open("weights", (Extent){0}, &file, &error), error);
    CHECK_EQUAL(file.contents.tensor_count, 2);
    check_values(&file, "blocks.10.attn.qkv.bias", 3, (const float[]){8, 4, 2});
    weights_file_close(&file);

    write_tensors(
        "weights", 1,
        NAMES("embedder.embedder.convolution.weight", "encoder.stages.0.layers.2.layer.1.normalization.bias"));
    CHECK_OK(import_open("weights", (Extent){0}, &file, &error), error);
    check_values(&file, "layer1.2.bn2.bias", 1, VALUES + 1);
    weights_file_close(&file);
}

/* The wanted values are those of PyTorch's interpolate(), with antialias=True for timm and without for transformers. */
TEST(a_position_table_is_resampled_as_its_library_does) {
    static const char text[] =
        "input 1x2x6\npatches out=1 kernel=2\nclasstoken cls\nposition pos_embed\nlinear out=classes";
    static const char *const names[][3] = {
        {"pos_embed"}, {"embeddings.position_embeddings", "embeddings.patch_embeddings.projection.bias"}};
    static const float wanted[][4] = {{1, 4.671053F, 7.5F, 10.32895F}, {1, 4.565973F, 7.5F, 10.43403F}};
    for (int i = 0; i < COUNT_OF(names); i++) {
        WeightsFile file;
        Error error;
        write_tensors("weights", 5, names[i]);
        CHECK_OK(open_for(text, &file, &error), error);
        check_values(&file, "pos_embed", 4, wanted[i]);
        weights_file_close(&file);
    }
}

static void write_folder(const char *config) {
    mkdir("hub", 0777);
    write_tensors("hub/model.safetensors", 1, NAMES("conv1.weight"));
    write_text("hub/config.json", config);
}

TEST(a_config_gives_the_model_and_how_its_images_are_prepared) {
    WeightsFile file;
    Error error;
    write_folder(
        "{\"architecture\": \"resnet34\", \"label_names\": [\"cat\", \"dog\"], \"pretrained_cfg\": {\"input_size\": "
        "[3, 160, 128], \"crop_pct\": 0.95, \"mean\": [0.1, 0.2, 0.3], \"std\": [0.5, 0.5, 0.25]}, "
        "\"model_args\": {\"num_classes\": 2, \"in_chans\": 3, \"global_pool\": \"avg\"}}");
    CHECK_OK(import_open("hub", (Extent){0}, &file, &error), error);
    CHECK_CONTAINS(file.model_text, "\ninput 3x160x128\n");
    CHECK(file.fit.crop_share == 0.95 && file.fit.interpolation == INTERPOLATE_BICUBIC && file.has_normalization);
    CHECK(file.normalization.mean[1] == 0.2F && file.normalization.std[2] == 0.25F &&
          !strcmp(file.class_names[1], "dog"));
    weights_file_close(&file);

    write_folder("{\"model_type\": \"resnet\", \"id2label\": {\"1\": \"dog\", \"0\": \"cat\"}}");
    write_text("hub/preprocessor_config.json",
               "{\"size\": 384, \"image_mean\": 0.5, \"image_std\": 0.25, \"resample\": 2}");
    CHECK_OK(import_open("hub", (Extent){0}, &file, &error), error);
    CHECK_CONTAINS(file.model_text, "\ninput 3x384x384\n");
    CHECK(file.fit.mode == FIT_STRETCH && file.fit.interpolation == INTERPOLATE_BILINEAR &&
          !strcmp(file.class_names[1], "dog"));
    weights_file_close(&file);
    CHECK_CONTAINS(ringtrain_ok("show --weights hub --classes 1000")->out, "25,557,032");
}

TEST(a_folder_that_cannot_be_followed_is_refused_by_name) {
    static const char *const cases[][2] = {
        {"{\"architecture\": \"swin_tiny\"}", "the architecture 'swin_tiny' is not known"},
        {"{\"model_type\": \"beit\"}", "'beit' is not known. These of transformers are: resnet, vit and dinov2"},
        {"{\"architecture\": \"resnet18\", \"global_pool\": \"max\"}", "global_pool is 'max'"},
        {"{\"architecture\": \"resnet18\", \"model_args\": {\"global_pool\": \"max\"}}", "global_pool is 'max'"},
        {"{\"architecture\": \"resnet18\", \"model_args\": {\"act_layer\": \"silu\"}}", "model_args changes act_layer"},
        {"{\"model_type\": \"vit\", \"hidden_act\": \"quick_gelu\"}", "hidden_act is 'quick_gelu'"},
        {"{\"model_type\": \"vit\", \"id2label\": {\"0\": \"a\", \"2\": \"c\"}}", "one name to each class"},
        {"{\"model_type\": ", "hub/config.json: "},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_folder(cases[i][0]);
        ringtrain_refuses(cases[i][1], "show --weights hub");
    }
    write_folder("{\"architecture\": \"resnet18\", \"input_size\": [3, 8, 8], \"mean\": 0.5, \"std\": 0.5}");
    ringtrain_refuses("hub has no classifier", "eval --devices sim --workers 1 --weights hub");
    ringtrain_refuses("a folder without config.json", "show --weights .");
    ringtrain_refuses("is part of a hub's folder", "train --init hub/model.safetensors --data digits");
}

TEST(image_size_replaces_the_input_and_is_saved) {
    write_text("mine.model",
               "# input 9x9x9\n  input 1x28x28 # digits\nconv out=2 kernel=3\nglobalpool\nlinear out=classes");
    ringtrain_ok(
        "train --devices sim --workers 1 --model mine.model --image-size 12x10 --steps 1 --no-eval --save mine");
    CHECK_CONTAINS(ringtrain_ok("show --weights mine --text")->out, "# input 9x9x9\n  input 1x12x10\nconv");
    ringtrain_refuses("--image-size", "show --image-size 12x");
}
