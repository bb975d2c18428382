/* ringtrain eval: how well saved weights do on images that they were not trained on. */
#include "cli/commands.h"

#include "cli/flags/groups.h"
#include "cli/report/banner.h"
#include "cli/report/classes.h"
#include "cli/report/figure.h"
#include "cli/report/input.h"
#include "cli/report/page.h"
#include "cli/saved.h"
#include "data/listing.h"

#include <math.h>
#include <string.h>

typedef enum { SCORE_UNSEEN, SCORE_ALL, SCORE_HELD_OUT } Scored;

typedef struct {
    SavedFlags saved;
    DeviceRequest devices;
    Output output;
    const char *page;
    Scored scored;
} Settings;

static const Option score_table[] = {
    {"score", "unseen|all|held-out",
     "Of the test split, or of a set without one: the images that the weights were not trained on, all of them, or the "
     "tenth that training holds out",
     FIELD(Settings, scored), .initial = "unseen"},
    {0},
};
static const OptionGroup score_options = {"Model and data", score_table};

static const OptionUse options[] = {
    USE(weights_options, Settings, saved),
    USE(model_options, Settings, saved.job),
    USE(data_options, Settings, saved.job),
    {.group = &score_options},
    USE(pass_options, Settings, saved.job),
    USE(device_options, Settings, devices),
    USE(output_options, Settings, output, .without = "csv"),
    USE(page_options, Settings, page),
    {0},
};

static bool is_named_for_testing(const char *path) {
    char *whole = realpath(path, NULL);
    bool named = whole && name_has_word(strrchr(whole, '/') + 1, "test testing val valid validation t10k");
    free(whole);
    return named;
}

static bool has_statistics_of(const Job *job) {
    const Normalization *stored = &job->weights.normalization, *measured = &job->dataset.normalization;
    bool same = true;
    for (int c = 0; c < (job->model.input.c <= NORMALIZED_CHANNELS ? job->model.input.c : 1); c++)
        same &= stored->mean[c] == measured->mean[c] && stored->std[c] == measured->std[c];
    return same;
}

/* Weights of release 0.1.0 do not know their images. If their mean and deviation are exactly this set's, with or
 * without resized crops, it is the one that they were trained on, and it holds out the same tenth. */
static bool reopen_as_trained(Job *job, DataRequest request, Error *error) {
    request.test_only = request.skip_statistics = false;
    for (int attempt = 0; attempt < 2; attempt++) {
        request.augment = attempt ? AUGMENT_RESIZED_CROP : 0;
        dataset_close(&job->dataset);
        job->has_dataset = dataset_open(&request, &job->dataset, error);
        if (!job->has_dataset) break;
        if (has_statistics_of(job)) return true;
    }
    return fail(error,
                "%s is from a release that did not record the images it was trained on, and %s has no test split. "
                "If none of its images was trained on, add --score all. If it is the training set, unchanged, add "
                "--score held-out",
                job->weights.path, request.path);
}

static bool check_data(const Job *job, Error *error) {
    const Dataset *dataset = &job->dataset;
    const char *path = job->flags->data;
    if (dataset->test.count == 0) return fail(error, "%s has no test images", path);
    if (dataset->label_sets &&
        ((job->weights.ours && !job->weights.multi_label) || dataset->class_count != job->model.outputs))
        return fail(error, "%s has images with several labels, but %s was trained on one class an image", path,
                    job->weights.path);
    return job->weights.multi_label == !!dataset->label_sets || !job->weights.ours ||
           fail(error, "%s was trained on a multi-label set, and %s is none", job->weights.path, path);
}

static bool open_test_split(Job *job, Settings *settings, Error *error) {
    const WeightsFile *weights = &job->weights;
    if (!invocation_given(job->invocation, "data") && weights->knows_images && !weights->built_in_data)
        return fail(error, "%s was not trained on the built-in digits; say what to score with --data", weights->path);
    DataRequest request = job_data_request(job);
    request.test_only = settings->scored != SCORE_HELD_OUT;
    request.class_names = weights->class_names;
    request.class_count = weights->class_names ? weights->class_count : job->model.outputs;
    if (settings->scored != SCORE_UNSEEN) request.seen = NULL;
    settings->devices.no_peers = true;
    if (!job_open(job, &request, &settings->devices, error)) return false;

    bool unsure = settings->scored == SCORE_UNSEEN && weights->ours && !weights->knows_images &&
                  job->dataset.undivided && !is_named_for_testing(request.path);
    return (!unsure || reopen_as_trained(job, request, error)) && check_data(job, error);
}

static void print_json(const Job *job, const Evaluation *score) {
    JsonWriter json = {.file = stdout};
    json_open_object(&json, NULL);
    json_number(&json, "test_accuracy", score->accuracy);
    json_integer(&json, "samples", score->samples);
    json_number(&json, "loss", score->loss);
    job_write_json(job, &json);
    classes_write_json(&job->dataset, score, &json);
    json_close(&json);
}

static void print_summary(const Job *job, const Evaluation *score, FILE *file) {
    fprintf(file, "images: %s%s\ntest loss: %.4f\n", grouped(score->samples).text,
            job->devices.simulated ? ", on simulated GPUs" : "", score->loss);
    classes_print_summary(&job->dataset, score, file);
    fprintf(file, "test accuracy: %.2f%%\n", 100 * score->accuracy);
}

static bool write_page(const Job *job, const Evaluation *score, const char *path, Error *error) {
    FileWriter page;
    if (!page_begin(path, &page, error, "Scores of %s%s", job->weights.path, banner_label(&job->devices))) return false;
    HeapText listing;
    print_summary(job, score, heap_text_open(&listing));
    page_answer(page.stream, &listing);
    classes_draw(&job->dataset, score, page.stream);
    job_print_banner(job, heap_text_open(&listing));
    page_listing(page.stream, "Setup", &listing);
    return page_commit(&page, error);
}

static bool report(const Job *job, const Settings *settings, const Evaluation *score, Error *error) {
    if (isnan(score->loss)) return fail_run(error, "%s gives outputs that are not finite", job->weights.path);
    if (settings->output.json) {
        print_json(job, score);
    } else {
        classes_print_tables(&job->dataset, score, stdout);
        print_summary(job, score, stdout);
    }
    return !settings->page || write_page(job, score, settings->page, error);
}

static bool evaluate(const Job *job, const Settings *settings, Error *error) {
    Evaluation score;
    job_print_banner(job, stderr);
    input_print_routes(&job->dataset, (CachePlan[SPLITS]){0}, &job->devices, stderr);
    fputc('\n', stderr);
    bool done = saved_run(job, 0, &score, error) && report(job, settings, &score, error);
    evaluation_free(&score);
    return done;
}

static bool run(Invocation *invocation, Error *error) {
    Settings *settings = invocation->settings;
    Job job = {.invocation = invocation, .flags = &settings->saved.job};
    bool done = check_output("report", settings->page, error) && saved_load(&job, &settings->saved, error) &&
                open_test_split(&job, settings, error) && evaluate(&job, settings, error);
    job_close(&job);
    return done;
}

static const Example examples[] = {
    {"eval --weights lenet.safetensors --data mnist", "Weights that ringtrain saved need no other flags"},
    {"eval --weights torch.safetensors --model resnet18 --class-names classes.txt --data photos",
     "Weights from PyTorch"},
    {0},
};

const Command eval_command = {
    .name = "eval",
    .summary = "Score saved weights on images that they were not trained on",
    .description =
        "Runs saved weights over a data set's test split, or over all of a set that has none, leaving out the "
        "images that they were trained on. Prints the accuracy, and each class's precision, recall and confusions. "
        "Classes are matched by name.",
    .examples = examples,
    .options = options,
    .settings_bytes = sizeof(Settings),
    .run = run,
};
