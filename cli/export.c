/* ringtrain export: weights and their model as an ONNX file. */
#include "cli/commands.h"

#include "base/file.h"
#include "base/heap.h"
#include "cli/flags/groups.h"
#include "cli/report/banner.h"
#include "cli/report/table.h"
#include "cli/saved.h"
#include "nn/import.h"
#include "nn/onnx/onnx.h"
#include "nn/weights.h"

typedef struct {
    SavedFlags saved;
    Output output;
} Settings;

static const OptionUse options[] = {
    USE(weights_options, Settings, saved),
    USE(model_options, Settings, saved.job),
    USE(pass_options, Settings, saved.job, .without = "batch-size|precision|tta"),
    USE(output_options, Settings, output, .without = "csv"),
    {0},
};

static bool check_operand(const Invocation *invocation, const SavedFlags *flags, Error *error) {
    const char *path = invocation->operand_count == 1 ? invocation->operands[0] : "";
    if (!onnx_is_named(path)) return fail(error, "export needs one file to write, whose name ends in .onnx");
    if ((flags->weights && file_is_same(path, flags->weights)) ||
        (flags->job.model && file_is_same(path, flags->job.model)))
        return fail(error, "%s is also what is read; give another name", path);
    return file_check_writable(path, error);
}

static void print_result(const Job *job, int last_layer, const char *path) {
    const Settings *settings = job->invocation->settings;
    const Model *model = &job->model;
    const char *output = last_layer == model->layer_count - 1 ? "logits" : "features";
    int32_t values = image_values(model->layers[last_layer].shape);
    if (!settings->output.json) {
        banner_line(stdout, "wrote", "%s: images Nx%dx%dx%d from 0 to 1, %s Nx%d", path, model->input.c, model->input.h,
                    model->input.w, output, values);
        return;
    }
    JsonWriter json = {.file = stdout};
    json_open_object(&json, NULL);
    json_string(&json, "file", path);
    json_string(&json, "output", output);
    json_integer(&json, "outputs", values);
    json_close(&json);
}

/* Weights without a classifier end at the layer that it would read. */
static bool write_file(const Job *job, Snapshot *snapshot, const char *path, Error *error) {
    const Model *model = &job->model;
    int loaded = import_parameters_held(&job->weights, model);
    bool whole = loaded == model->parameter_count;
    Safetensors usage = {0};
    weights_file_describe_usage(&usage, &job->weights, job_data_request(job).fit);
    OnnxExport request = {.snapshot = snapshot,
                          .last_layer =
                              whole ? model->layer_count - 1 : model->layers[model->parameters[loaded].layer].inputs[0],
                          .normalization = job_normalization(job),
                          .metadata = usage.metadata,
                          .metadata_count = usage.metadata_count};
    bool done = weights_load(&job->weights, snapshot, loaded, error) && onnx_export(&request, path, error);
    for (int i = 0; i < usage.metadata_count; i++) free((char *)usage.metadata[i].value);
    free(usage.metadata);
    if (done) print_result(job, request.last_layer, path);
    return done;
}

static bool run(Invocation *invocation, Error *error) {
    SavedFlags *flags = &((Settings *)invocation->settings)->saved;
    Job job = {.invocation = invocation, .flags = &flags->job};
    bool done = check_operand(invocation, flags, error) && saved_load(&job, flags, error);
    if (done) {
        ParameterTable table = parameters_plan_untrained(&job.model);
        Snapshot snapshot = snapshot_create(&table, false);
        done = write_file(&job, &snapshot, invocation->operands[0], error);
        snapshot_free(&snapshot);
        parameters_free(&table);
    }
    job_close(&job);
    return done;
}

static const Example examples[] = {
    {"export --weights mine.safetensors mine.onnx", "For ONNX Runtime, TensorRT and the like"},
    {0},
};

const Command export_command = {
    .name = "export",
    .summary = "Write saved weights and their model as an ONNX file",
    .description =
        "Writes an ONNX graph of opset 17. Its input 'images' is float32, N x C x H x W for any N, from 0 to 1, "
        "and is normalised inside. Its output is 'logits'. It needs no GPU.",
    .operands = "OUT.onnx",
    .examples = examples,
    .options = options,
    .settings_bytes = sizeof(Settings),
    .run = run,
};
