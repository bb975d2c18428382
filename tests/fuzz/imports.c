/* What other libraries write: ONNX graphs, and the configs of a hub's folder. */
#include "tests/fuzz/fuzz.h"

#include "nn/import.h"
#include "nn/onnx/onnx.h"
#include "nn/weights.h"

#include <sys/stat.h>
#include <unistd.h>

static void seed_export(const char *text) {
    Model model;
    Error error;
    CHECK_OK(model_parse("seed", text, &model, &error) && model_resolve(&model, 3, &error), error);
    ParameterTable table = parameters_plan_untrained(&model);
    Snapshot snapshot = snapshot_create(&table, false);
    snapshot_draw(&snapshot, 1, 0);
    OnnxExport request = {&snapshot,
                          model.layer_count - 1,
                          {.mean = {0.5F, 0.4F}, .std = {0.2F, 0.3F}},
                          (Metadata[]){{"ringtrain.classes", "[\"a\", \"b\", \"c\"]"}},
                          1};
    CHECK_OK(onnx_export(&request, "seed.onnx", &error), error);
    seed_file("seed.onnx");
    snapshot_free(&snapshot);
    parameters_free(&table);
    model_free(&model);
}

static void sow_graphs(void) {
    seed_export(
        "input 2x6x5\nconv a out=4 kernel=3 pad=1\nbatchnorm\nrelu6\nmaxpool b kernel=2 ceil=yes\nglobalpool\n"
        "hardsigmoid\nmul with=b\nsilu\nconcat with=b\ngroupnorm groups=2\navgpool kernel=2\nlinear out=classes\n");
    seed_export("input 2x8x4\npatches out=2 kernel=4\nclasstoken cls\nposition pos\nlayernorm\ntokenlinear out=24\n"
                "attention heads=1\ngelu\nlayerscale scale\ntokens\nlinear out=classes\n");
    unlink("input.onnx");
    CHECK(symlink(INPUT, "input.onnx") == 0);
}

/* What was imported may still be refused as a model, but if it is one, its own tensors must load. */
static void use_import(const char *path, bool has_own_tensors) {
    WeightsFile file;
    Model model;
    Error error;
    if (!judged(import_open(path, (Extent){0}, &file, &error), &error)) return;
    if (judged(model_parse(path, file.model_text, &model, &error), &error)) {
        if (judged(model_resolve(&model, weights_file_classes(&file, &model), &error), &error) &&
            judged(import_adapt(&file, &model, &error), &error) && has_own_tensors) {
            ParameterTable table = parameters_plan_untrained(&model);
            Snapshot snapshot = snapshot_create(&table, false);
            if (!weights_load(&file, &snapshot, model.parameter_count, &error)) CHECK_CONTAINS(error.message, "finite");
            snapshot_free(&snapshot);
            parameters_free(&table);
        }
        model_free(&model);
    }
    weights_file_close(&file);
}

static void run_graph(char *bytes, size_t size) {
    (void)bytes, (void)size;
    use_import("input.onnx", true);
}

const FuzzTarget onnx_target = {"onnx", sow_graphs, run_graph};

/* One file serves as both configs. */
static void sow_configs(void) {
    SEED("{\"architecture\": \"resnet18\", \"label_names\": [\"a\", \"b\"], \"global_pool\": \"avg\", \"model_args\": "
         "{\"in_chans\": 3}, \"pretrained_cfg\": {\"input_size\": [3, 64, 48], \"interpolation\": \"bilinear\", "
         "\"crop_pct\": 0.9, \"crop_mode\": \"squash\", \"mean\": [0.5, 0.4, 0.3], \"std\": [0.2]}}");
    SEED("{\"model_type\": \"resnet\", \"depths\": [1, 2], \"hidden_sizes\": [8, 16], \"layer_type\": \"basic\", "
         "\"id2label\": {\"1\": \"b\", \"0\": \"a\"}, \"size\": 32, \"crop_pct\": 0.8, \"image_mean\": 0.5, "
         "\"image_std\": [1, 2, 3]}");
    SEED("{\"model_type\": \"dinov2\", \"hidden_size\": 16, \"num_attention_heads\": 2, \"num_hidden_layers\": 1, "
         "\"patch_size\": 4, \"image_processor_type\": \"BitImageProcessor\", \"size\": {\"shortest_edge\": 20}, "
         "\"crop_size\": {\"height\": 16, \"width\": 16}, \"resample\": 3, \"do_rescale\": false}");
    static const float values[5 * 16] = {1, 2, 3};
    StoredTensor table = {"pos_embed", STORED_F32, 3, {1, 5, 16}, values};
    Error error;
    mkdir("hub", 0777);
    CHECK_OK(safetensors_write("hub/model.safetensors", &(Safetensors){.tensors = &table, .tensor_count = 1}, &error),
             error);
    unlink("hub/config.json");
    unlink("hub/preprocessor_config.json");
    CHECK(symlink("../" INPUT, "hub/config.json") == 0 && symlink("../" INPUT, "hub/preprocessor_config.json") == 0);
}

static void run_config(char *bytes, size_t size) {
    (void)bytes, (void)size;
    use_import("hub", false);
}

const FuzzTarget hub_target = {"hub", sow_configs, run_config};
