/* ringtrain predict: the likeliest classes of image files. */
#include "cli/commands.h"

#include "base/heap.h"
#include "cli/flags/groups.h"
#include "cli/report/input.h"
#include "cli/report/table.h"
#include "cli/saved.h"

#include <math.h>

typedef struct {
    SavedFlags saved;
    DeviceRequest devices;
    Output output;
    int top;
} Settings;

static const Option top_table[] = {
    {"top", "K", "Give each image a row for each of its K likeliest classes", FIELD(Settings, top),
     RANGE(1, MAX_CLASSES), .initial = "1"},
    {0},
};
static const OptionGroup top_options = {"Output", top_table};

static const OptionUse options[] = {
    USE(weights_options, Settings, saved),
    USE(model_options, Settings, saved.job),
    USE(data_options, Settings, saved.job, .without = "data|labels|label-column"),
    USE(pass_options, Settings, saved.job),
    USE(device_options, Settings, devices),
    USE(output_options, Settings, output),
    {.group = &top_options},
    {0},
};

static bool open_images(Job *job, DeviceRequest devices, Error *error) {
    const Invocation *invocation = job->invocation;
    DataRequest request = job_data_request(job);
    job->has_dataset =
        dataset_open_images(&request, invocation->operands, invocation->operand_count, &job->dataset, error);
    if (!job->has_dataset) return false;
    if (request.multi_label) { /* the images have no labels: all share one empty set */
        job->dataset.label_sets = NEW(uint8_t, (size_t)job->model.outputs);
        job->dataset.label_set_count = 1;
    }

    /* Starting a GPU takes longer than classifying a batch on it. */
    bool devices_named = devices.workers || devices.devices;
    if (!devices_named && job->dataset.test.count <= job->flags->recipe.batch) devices.workers = 1;
    devices.no_peers = true;
    job->has_devices = devices_open(&devices, &job->devices, error);
    return job->has_devices;
}

/* Unless --top says how many, a multi-label image gets all its classes that are likelier than not, or else the
 * likeliest. */
static void add_rows(Table *table, const Job *job, const char *file, const Prediction *predictions, int top) {
    bool by_threshold = job->dataset.label_sets && !invocation_given(job->invocation, "top");
    for (const Prediction *one = predictions; one < predictions + top; one++) {
        if (by_threshold && one > predictions && one->probability <= 0.5F) break;
        table_text(table, "%s", file);
        if (one->index < job->weights.class_count) table_text(table, "%s", job->weights.class_names[one->index]);
        else table_text(table, "%d", one->index);
        table_number(table, one->index);
        table_number(table, one->probability);
    }
}

static void print_rows(const Job *job, const Output *output, const Evaluation *score) {
    static const Column columns[] = {{"file", "file", TEXT},
                                     {"class", "class", TEXT},
                                     {"index", "index", 0},
                                     {"probability", "probability", 4},
                                     {0}};
    Table table = {.columns = columns};
    for (int64_t i = 0; i < score->samples; i++)
        add_rows(&table, job, job->dataset.image_names[i], score->predictions + i * score->top, score->top);
    table_report(&table, output);
    table_free(&table);
}

static bool check_finite(const Job *job, const Evaluation *score, Error *error) {
    for (int64_t i = 0; i < score->samples * score->top; i++)
        if (!isfinite(score->predictions[i].probability))
            return fail_run(error, "%s gives no finite output for %s", job->weights.path,
                            job->dataset.image_names[i / score->top]);
    return true;
}

static bool predict(const Job *job, const Settings *settings, Error *error) {
    job_print_banner(job, stderr);
    input_print_routes(&job->dataset, (CachePlan[SPLITS]){0}, &job->devices, stderr);
    fputc('\n', stderr);
    bool wants_all = job->dataset.label_sets && !invocation_given(job->invocation, "top");
    Evaluation score;
    bool done = saved_run(job, wants_all ? job->model.outputs : (int)smaller(settings->top, job->model.outputs), &score,
                          error) &&
                check_finite(job, &score, error);
    if (done) print_rows(job, &settings->output, &score);
    evaluation_free(&score);
    return done;
}

static bool run(Invocation *invocation, Error *error) {
    Settings *settings = invocation->settings;
    if (!invocation->operand_count) return fail(error, "predict needs an image file or a folder, or several");
    Job job = {.invocation = invocation, .flags = &settings->saved.job};
    bool done = saved_load(&job, &settings->saved, error) && open_images(&job, settings->devices, error) &&
                predict(&job, settings, error);
    job_close(&job);
    return done;
}

static const Example examples[] = {
    {"predict --weights mine.safetensors --top 3 cat.jpg", "The three likeliest classes"},
    {"predict --weights mine.safetensors --csv unsorted > classes.csv", "A folder of photos, for a spreadsheet"},
    {0},
};

const Command predict_command = {
    .name = "predict",
    .summary = "Classify image files with saved weights",
    .description =
        "Prints the likeliest class of each image file, with its probability. A folder stands for "
        "all the images in and below it. Images are converted to the model's colours and size just as a test split is.",
    .operands = "IMAGE|FOLDER...",
    .examples = examples,
    .options = options,
    .settings_bytes = sizeof(Settings),
    .run = run,
};
