/* ringtrain eval: the accuracy of saved weights on a test split. */
#include "cli/commands.h"

#include "cli/flags/groups.h"
#include "cli/report/figure.h"
#include "cli/report/table.h"
#include "cli/saved.h"

typedef struct {
    SavedFlags saved;
    DeviceRequest devices;
    Output output;
} Settings;

static const OptionUse options[] = {
    USE(weights_options, Settings, saved),
    USE(model_options, Settings, saved.job),
    USE(data_options, Settings, saved.job),
    USE(pass_options, Settings, saved.job),
    USE(device_options, Settings, devices),
    USE(output_options, Settings, output, .without = "csv"),
    {0},
};

static bool open_test_split(Job *job, const DeviceRequest *devices, Error *error) {
    DataRequest request = job_data_request(job);
    request.test_only = request.skip_statistics;
    request.class_names = job->weights.class_names;
    request.class_count = job->weights.class_count;
    if (!job_open(job, &request, devices, error)) return false;
    if (job->dataset.test.count == 0) return fail(error, "%s has no test images", request.path);
    if (job->dataset.class_count > job->model.outputs)
        return fail(error, "%s has %d classes, but %s was trained on %d", request.path, job->dataset.class_count,
                    job->weights.path, job->model.outputs);
    return true;
}

static void print_json(const Job *job, const Evaluation *score) {
    JsonWriter json = {.file = stdout};
    json_open_object(&json, NULL);
    json_number(&json, "test_accuracy", score->accuracy);
    json_integer(&json, "samples", score->samples);
    json_number(&json, "loss", score->loss);
    job_write_json(job, &json);
    json_close(&json);
}

static bool evaluate(const Job *job, const Output *output, Error *error) {
    Evaluation score;
    job_print_banner(job, stderr);
    fputc('\n', stderr);
    if (!saved_run(job, NULL, &score, error)) return false;
    if (output->json) print_json(job, &score);
    else
        printf("images: %s%s\ntest loss: %.4f\ntest accuracy: %.2f%%\n", grouped(score.samples).text,
               job->devices.simulated ? ", on simulated GPUs" : "", score.loss, 100 * score.accuracy);
    return true;
}

static bool run(Invocation *invocation, Error *error) {
    Settings *settings = invocation->settings;
    Job job = {.invocation = invocation, .flags = &settings->saved.job};
    bool done = saved_load(&job, settings->saved.weights, error) && open_test_split(&job, &settings->devices, error) &&
                evaluate(&job, &settings->output, error);
    job_close(&job);
    return done;
}

static const Example examples[] = {
    {"eval --weights lenet.safetensors --data mnist", "Weights that ringtrain saved need no other flags"},
    {"eval --weights torch.safetensors --model resnet18 --data photos --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225",
     "Weights from PyTorch"},
    {0},
};

const Command eval_command = {
    .name = "eval",
    .summary = "Measure the accuracy of saved weights on the test split",
    .description = "Runs saved weights over a data set's test split, and prints the mean loss and the accuracy. Where "
                   "the weights and the data both name their classes, they are matched by name.",
    .examples = examples,
    .options = options,
    .settings_bytes = sizeof(Settings),
    .run = run,
};
