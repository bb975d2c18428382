/* ringtrain scale: the speed of 1 to N workers, and how many to use. measure/scaling.h does the measuring. */
#include "cli/commands.h"

#include "base/heap.h"
#include "base/text.h"
#include "cli/flags/groups.h"
#include "cli/report/figure.h"
#include "cli/report/progress.h"
#include "cli/report/scaling.h"
#include "comm/ranks/world.h"

enum { DEFAULT_STEPS = 50, SYNC_COUNT = SYNC_NONE + 1 };

typedef struct {
    Sync items[SYNC_COUNT];
    int count;
} SyncList;

typedef struct {
    JobFlags job;
    DeviceRequest devices;
    ExchangeOptions exchange;
    Output output;
    const char *page;
    NumberList workers;
    SyncList syncs;
    int repeats, global_batch;
    bool balance;
} Settings;

static bool parse_sync(const Option *option, const char *text, void *field, Error *error) {
    (void)option;
    SyncList *list = field;
    unsigned sync;
    if (!text_to_choice(text, SYNC_CHOICES, &sync, error)) return false;
    for (int i = 0; i < list->count; i++)
        if (list->items[i] == sync) return fail(error, "%s is there twice", text);
    list->items[list->count++] = sync;
    return true;
}

static bool parse_syncs(const Option *option, const char *text, void *field, Error *error) {
    *(SyncList *)field = (SyncList){0};
    return parse_each(option, text, field, parse_sync, error);
}

static const Option experiment_table[] = {
    {"workers", "1-8|1,2,4", "The numbers of workers to try. Default: from 1 to all devices",
     CUSTOM(Settings, workers, parse_number_list), RANGE(1, MAX_DEVICES)},
    {"sync", "auto,ring,chief,none", "The exchange schemes to put side by side; none is independent jobs",
     CUSTOM(Settings, syncs, parse_syncs), .initial = "auto"},
    {"repeats", "N", "Runs of each", FIELD(Settings, repeats), RANGE(1, 10000), .initial = "3"},
    {"steps", "N", "Time this many steps, but for the first few. Default: 50", FIELD(Settings, job.recipe.steps),
     RANGE(1, 1e9)},
    {"epochs", "N", "Time whole runs of this many epochs instead", FIELD(Settings, job.recipe.epochs), RANGE(1, 1e6)},
    {"global-batch", "N", "Share this many images a step among the workers, instead of giving each --batch-size",
     FIELD(Settings, global_batch), RANGE(1, 1 << 20)},
    {"balance", NULL, "Share each global batch by the workers' measured speed", FIELD(Settings, balance)},
    {0},
};
static const OptionGroup experiment_options = {"Experiment", experiment_table};

static const OptionUse options[] = {
    {.group = &experiment_options},
    USE(model_options, Settings, job),
    USE(data_options, Settings, job),
    USE(pass_options, Settings, job),
    USE(recipe_options, Settings, job, .without = "epochs|steps"),
    USE(device_options, Settings, devices, .without = "workers"),
    USE(exchange_options, Settings, exchange, .without = "sync"),
    USE(output_options, Settings, output),
    USE(page_options, Settings, page),
    {0},
};

static void on_run(const ScalingRow *row, int runs_done, int runs, void *line) {
    progress_show(line, runs_done, runs - runs_done, "run %d/%d  %s on %d worker%s", runs_done + 1, runs,
                  sync_name(row->sync), row->workers, plural(row->workers));
}

/* Rank 0 tries its counts alone, and then one more rank joins in each row. */
static void add_ranks(NumberList *workers, const DeviceSet *devices) {
    for (int count = 2; count <= devices->count; count++) {
        int process = devices->items[count - 1].process;
        if (process > 0 && (count == devices->count || devices->items[count].process != process))
            workers->items[workers->count++] = count;
    }
}

/* What is known only once the model's defaults are in and the devices are open. */
static void complete(Settings *settings, const Job *job) {
    NumberList *workers = &settings->workers;
    if (!invocation_given(job->invocation, "workers"))
        for (int count = 1; count <= devices_own(&job->devices).end; count++) workers->items[workers->count++] = count;
    world_broadcast(workers, sizeof *workers);
    add_ranks(workers, &job->devices);
    if (!invocation_given(job->invocation, "steps") && !invocation_given(job->invocation, "epochs"))
        settings->job.recipe.steps = DEFAULT_STEPS;
}

static bool measure(const Job *job, const Settings *settings, Scaling *scaling, Error *error) {
    ProgressLine line = progress_start();
    ScalingRequest request = {.options = job_train_options(job, &settings->exchange),
                              .workers = settings->workers.items,
                              .worker_counts = settings->workers.count,
                              .syncs = settings->syncs.items,
                              .sync_count = settings->syncs.count,
                              .repeats = settings->repeats,
                              .global_batch = settings->global_batch,
                              .on_run = world_is_first() ? on_run : NULL,
                              .listener = &line};
    request.options.balance = settings->balance;
    bool measured = scaling_measure(&job->devices, &job->model, &job->dataset, &request, scaling, error);
    progress_clear(&line);
    return measured;
}

static bool tell(const Job *job, const Settings *settings, const Scaling *scaling, Error *error) {
    ScalingReport report = scaling_report_make(job, scaling);
    scaling_report_print(&report, &settings->output);
    bool written = !settings->page || scaling_report_write_page(&report, settings->page, error);
    scaling_report_free(&report);
    return written;
}

static bool scale(const Job *job, Settings *settings, Error *error) {
    complete(settings, job);
    if (world_is_first()) {
        scaling_print_banner(job, stderr);
        job_warn_if_slow(job, stderr);
        fputc('\n', stderr);
    }
    Scaling scaling;
    bool done = measure(job, settings, &scaling, error) && (!world_is_first() || tell(job, settings, &scaling, error));
    free(scaling.rows);
    return done;
}

static bool run(Invocation *invocation, Error *error) {
    Settings *settings = invocation->settings;
    settings->devices.no_peers = settings->exchange.transport == TRANSPORT_HOST;
    if (settings->global_batch && invocation_given(invocation, "batch-size"))
        return fail(error, "--global-batch decides the batch size, so --batch-size cannot be given with it");
    if (settings->workers.count) settings->devices.workers = settings->workers.items[settings->workers.count - 1];
    Job job = {.invocation = invocation, .flags = &settings->job};
    bool done = (!world_is_first() || check_output("report", settings->page, error)) &&
                job_load_model(&job, NULL, error) && job_open_training(&job, &settings->devices, error) &&
                scale(&job, settings, error);
    job_close(&job);
    return done;
}

static const Example examples[] = {
    {"scale --model vgg16 --data synthetic", "Does each GPU of this machine add speed?"},
    {"scale --model vgg16 --data synthetic --split 8 --transport host --sync chief,ring,auto,none",
     "Four schemes, on one card that plays eight behind a slow link"},
    {"scale --model softmax --data mnist --workers 1-10 --sync chief --epochs 3 --repeats 30 --report scale.html",
     "Whole runs of a model that is too small to scale"},
    {0},
};

const Command scale_command = {
    .name = "scale",
    .summary = "Measure 1 to N workers, and say how many to use",
    .description = "Trains the same model on each number of workers, several times and interleaved, and prints the "
                   "speed's mean and standard deviation, the speed-up, the efficiency and where a step's time goes. It "
                   "ends with the fewest workers that more do not clearly beat.",
    .examples = examples,
    .options = options,
    .settings_bytes = sizeof(Settings),
    .across_ranks = true,
    .run = run,
};
