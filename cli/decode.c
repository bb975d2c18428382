/* ringtrain decode: how fast photos are read and decoded, by the CPU and by the GPU. */
#include "cli/commands.h"

#include "base/parallel.h"
#include "cli/flags/groups.h"
#include "cli/job.h"
#include "cli/report/banner.h"
#include "cli/report/table.h"
#include "measure/decoding.h"

#include <math.h>

typedef struct {
    JobFlags job;
    double seconds;
    DeviceRequest devices;
    Output output;
} Settings;

static const Option own_table[] = {
    {"seconds", "X", "How long to time each part", FIELD(Settings, seconds), RANGE(0, 3600), .initial = "1"},
    {0},
};
static const OptionGroup own_options = {"Timing", own_table};

static const OptionUse options[] = {
    USE(model_options, Settings, job),
    USE(data_options, Settings, job, .without = "stream|decode|cache"),
    USE(pass_options, Settings, job, .without = "precision|mean|std"),
    {.group = &own_options},
    USE(device_options, Settings, devices, .without = "workers|machine|kernels"),
    USE(output_options, Settings, output),
    {0},
};

static void report(const DecodingRates *rates, const Output *output) {
    static const Column columns[] = {{"part", NULL, TEXT},
                                     {NULL, "what is timed", TEXT},
                                     {"images_per_second", "images/s", 0},
                                     {"megabytes_per_second", "MB/s of files", 0},
                                     {"gpu_share", "decoded by the GPU", PERCENT},
                                     {0}};
    const struct {
        const char *key, *title;
        double rate, share;
    } parts[] = {{"read", "reading the files", rates->reading, NAN},
                 {"cpu", "reading, and decoding on the CPU", rates->cpu, NAN},
                 {"gpu", "reading, and decoding on the GPU", rates->gpu, rates->gpu_share},
                 {"kernels", "the GPU's decoder alone", rates->kernels, NAN}};
    Table table = {.columns = columns};
    for (int i = 0; i < COUNT_OF(parts); i++) {
        table_text(&table, "%s", parts[i].key);
        table_text(&table, "%s", parts[i].title);
        table_number(&table, parts[i].rate);
        table_number(&table, parts[i].rate * rates->mean_file_bytes / 1e6);
        table_number(&table, parts[i].share);
    }
    table_report(&table, output);
    table_free(&table);
}

static bool measure(Job *job, Settings *settings, Error *error) {
    DataRequest request = job_data_request(job);
    request.augment = AUGMENT_RESIZED_CROP;
    request.skip_statistics = request.stream = true;
    settings->devices.workers = 1;
    if (!job_open(job, &request, &settings->devices, error)) return false;
    if (!job->dataset.train.originals.paths)
        return fail(error, "%s has no image files to decode; give --data a folder of photos", request.path);
    banner_print_devices(&job->devices, stderr);
    banner_line(stderr, "images", "fitted for %dx%d with resized crops, in batches of %d, with %d cores",
                request.shape.h, request.shape.w, job->flags->recipe.batch, parallel_cores());
    DecodingRates rates;
    if (!decoding_measure(job->devices.items, &job->dataset.train, job->flags->recipe.batch, settings->seconds, &rates,
                          error))
        return false;
    report(&rates, &settings->output);
    return true;
}

static bool run(Invocation *invocation, Error *error) {
    Settings *settings = invocation->settings;
    Job job = {.invocation = invocation, .flags = &settings->job};
    if (!settings->job.model) settings->job.model = "resnet50";
    bool done = job_load_model(&job, NULL, error) && job_resolve_alone(&job, error) && measure(&job, settings, error);
    job_close(&job);
    return done;
}

static const Example examples[] = {
    {"decode --data photos --batch-size 256", "Is it the disk or the decoder that holds the first epoch back?"},
    {0},
};

const Command decode_command = {
    .name = "decode",
    .summary = "Time the reading and decoding of photos",
    .description =
        "Times how fast a training split's files are read, and decoded and fitted to the model's input by the "
        "CPU and by one GPU, with no model running. Without --model, the input is resnet50's.",
    .examples = examples,
    .options = options,
    .settings_bytes = sizeof(Settings),
    .run = run,
};
