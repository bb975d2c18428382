/* ringtrain predict: the likeliest classes of image files. */
#include "cli/commands.h"

#include "base/heap.h"
#include "cli/flags/groups.h"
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
    USE(data_options, Settings, saved.job, .without = "data"),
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

    /* Starting a GPU takes longer than classifying a batch on it. */
    bool devices_named = devices.workers || devices.devices;
    if (!devices_named && job->dataset.test.count <= job->flags->recipe.batch) devices.workers = 1;
    job->has_devices = devices_open(&devices, &job->devices, error);
    return job->has_devices;
}

/* Uses up `probabilities`. Of equal ones, the first wins. */
static void add_rows(Table *table, const Job *job, const char *file, float *probabilities, int top) {
    for (int rank = 0; rank < top && rank < job->model.outputs; rank++) {
        int best = 0;
        for (int i = 1; i < job->model.outputs; i++)
            if (probabilities[i] > probabilities[best]) best = i;
        table_text(table, "%s", file);
        if (best < job->weights.class_count) table_text(table, "%s", job->weights.class_names[best]);
        else table_text(table, "%d", best);
        table_number(table, best);
        table_number(table, probabilities[best]);
        probabilities[best] = -INFINITY;
    }
}

static void print_rows(const Job *job, const Settings *settings, float *probabilities) {
    static const Column columns[] = {{"file", "file", TEXT},
                                     {"class", "class", TEXT},
                                     {"index", "index", 0},
                                     {"probability", "probability", 4},
                                     {0}};
    Table table = {.columns = columns};
    for (int i = 0; i < job->dataset.test.count; i++)
        add_rows(&table, job, job->dataset.image_names[i], probabilities + (size_t)i * job->model.outputs,
                 settings->top);
    table_report(&table, &settings->output);
    table_free(&table);
}

static bool check_finite(const Job *job, const float *probabilities, size_t count, Error *error) {
    for (size_t i = 0; i < count; i++)
        if (!isfinite(probabilities[i]))
            return fail_run(error, "%s gives no finite output for %s", job->weights.path,
                            job->dataset.image_names[i / job->model.outputs]);
    return true;
}

static bool predict(const Job *job, const Settings *settings, Error *error) {
    job_print_banner(job, stderr);
    fputc('\n', stderr);
    if (job_needs_data_statistics(job))
        warning("%s does not say how its input was normalised; give --mean and --std, which for ImageNet's models are "
                "0.485,0.456,0.406 and 0.229,0.224,0.225",
                job->weights.path);
    Evaluation score;
    size_t count = (size_t)job->dataset.test.count * job->model.outputs;
    float *probabilities = NEW(float, count);
    bool done = saved_run(job, probabilities, &score, error) && check_finite(job, probabilities, count, error);
    if (done) print_rows(job, settings, probabilities);
    free(probabilities);
    return done;
}

static bool run(Invocation *invocation, Error *error) {
    Settings *settings = invocation->settings;
    if (!invocation->operand_count) return fail(error, "predict needs an image file or a folder, or several");
    Job job = {.invocation = invocation, .flags = &settings->saved.job};
    bool done = saved_load(&job, settings->saved.weights, error) && open_images(&job, settings->devices, error) &&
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
        "Prints the likeliest class of each JPEG or PNG file, with its probability. A folder stands for "
        "all the images in and below it. Images are converted to the model's colours and size just as a test split is.",
    .operands = "IMAGE|FOLDER...",
    .examples = examples,
    .options = options,
    .settings_bytes = sizeof(Settings),
    .run = run,
};
