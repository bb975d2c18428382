/* ringtrain forecast: the speed of 1 to N workers on a machine that need not exist. See measure/forecast.h. */
#include "cli/commands.h"

#include "base/heap.h"
#include "base/text.h"
#include "cli/flags/groups.h"
#include "cli/report/banner.h"
#include "cli/report/forecast.h"
#include "measure/decoding.h"
#include "measure/forecast.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

enum { MEASURED_STEPS = 30 };

typedef struct {
    JobFlags job;
    DeviceRequest devices;
    ExchangeOptions exchange;
    Output output;
    const char *page;
    NumberList workers;
    double one_gpu;
    bool resident;
    ForeignJob foreign;
} Settings;

typedef struct {
    Settings *settings;
    Job job;
    Machine *machine;
    TrainOptions options;
    double one_gpu[MAX_DEVICES], host_rate, busy_host_rate;
    ForecastReport report;
} Forecast;

static const Option question_table[] = {
    {"workers", "1-8|1,2,4", "The numbers of workers to predict. Default: from 1 to all devices",
     CUSTOM(Settings, workers, parse_number_list), RANGE(1, MAX_DEVICES)},
    {"one-gpu", "IMAGES_PER_S",
     "What one GPU trains at this batch size and precision. Default: measured here, or with --machine, what its "
     "compute rates give",
     FIELD(Settings, one_gpu), RANGE(0.01, 1e9)},
    {"data", "PATH|digits|synthetic",
     "Gives the number of classes and the length of an epoch. Default: digits for a small input, else synthetic",
     FIELD(Settings, job.data)},
    {"resident", NULL, "Keep the data set on the GPUs if it fits, instead of uploading each batch",
     FIELD(Settings, resident)},
    {0},
};
static const OptionGroup question_options = {"Question", question_table};

static const OptionUse options[] = {
    {.group = &question_options},
    USE(model_options, Settings, job),
    USE(foreign_options, Settings, foreign),
    USE(pass_options, Settings, job),
    USE(recipe_options, Settings, job, .without = "epochs|steps"),
    USE(device_options, Settings, devices, .without = "workers"),
    USE(exchange_options, Settings, exchange),
    USE(output_options, Settings, output),
    USE(page_options, Settings, page),
    {0},
};

PRINTF_LIKE(2) static void assume(Forecast *forecast, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(forecast->report.assumptions[forecast->report.assumption_count++], sizeof *forecast->report.assumptions,
              format, arguments);
    va_end(arguments);
}

static void state_compute(Forecast *forecast) {
    const Settings *settings = forecast->settings;
    char *devices = banner_describe_devices(&forecast->job.devices);
    if (settings->one_gpu > 0)
        assume(forecast, "One GPU trains %g images/s when it waits for nothing.", settings->one_gpu);
    else if (settings->devices.machine)
        assume(forecast, "Each GPU sustains its described compute rate, which is a guess unless the file gives one. "
                         "--one-gpu is the surer way.");
    else
        assume(forecast, "Compute time is as measured on %s, with as many independent workers as each row has.",
               devices);
    free(devices);
}

static void state_links(Forecast *forecast) {
    const Machine *machine = forecast->machine;
    const Link *link = &machine->parts[machine->gpus[0].part].uplink;
    if (forecast->busy_host_rate > 0)
        assume(forecast,
               "A ring through the host carries %.3g GB/s on each edge, and %.3g while the workers compute, as "
               "measured here.",
               forecast->host_rate / 1e9, forecast->busy_host_rate / 1e9);
    else if (forecast->host_rate > 0)
        assume(forecast, "A ring through the host carries %.3g GB/s on each edge, as measured here on idle GPUs.",
               forecast->host_rate / 1e9);
    else if (forecast->settings->foreign.gradient_bytes && !forecast->job.devices.simulated)
        assume(forecast, "The traffic takes as long as it did when it was replayed here, on idle GPUs.");
    else if (machine->guessed_links && forecast->settings->devices.machine)
        assume(forecast,
               "A pasted matrix gives no link speeds. These are guesses: PCIe gen%dx%d at %g GB/s each way, %g GB/s "
               "between sockets, and unless it says otherwise, peer access within a socket. 'ringtrain topo' shows "
               "them all.",
               link->generation, link->width, link->rate / 1e9, machine->parts[0].uplink.rate / 1e9);
    else assume(forecast, "Links reach their described or typical rates.");
}

static void state_network(Forecast *forecast) {
    const Machine *machine = forecast->machine;
    if (devices_span_hosts(&forecast->job.devices))
        assume(
            forecast,
            "Workers fill one host before the next. MPI carries %g GB/s each way on each host's link, a message takes "
            "at least %g us, and the switch is never the limit.",
            machine->network_rate / 1e9, machine->network_seconds * 1e6);
}

static bool is_foreign(const Forecast *forecast) { return forecast->settings->foreign.gradient_bytes > 0; }

static void state_foreign_job(Forecast *forecast) {
    const ExchangeOptions *exchange = &forecast->settings->exchange;
    const char *way = exchange->sync == SYNC_CHIEF ? "through a parameter server" : "round a ring";
    if (exchange->sync == SYNC_NONE) assume(forecast, "No gradients are exchanged.");
    else if (exchange->no_overlap)
        assume(forecast, "The gradients go %s in buckets of 25 MiB, after the backward pass.", way);
    else
        assume(forecast,
               "The gradients go %s in buckets of 25 MiB, which complete at an even pace in the last two thirds of "
               "the step. --no-overlap gives the other bound.",
               way);
}

/* One card that is far slower than the rest, such as the display's, holds all of them to its pace. */
static void state_weak_card(Forecast *forecast) {
    const DeviceSet *devices = &forecast->job.devices;
    if (!forecast->settings->devices.machine) return;
    double slowest = INFINITY, next = INFINITY;
    int weak = 0;
    for (int i = 0; i < devices->count; i++) {
        const Behaviour *gpu = &forecast->machine->gpus[devices->items[i].card].behaviour;
        double speed = gpu->speed * gpu->throttle * gpu->flops;
        next = fmin(next, fmax(speed, slowest));
        if (speed < slowest) slowest = speed, weak = i;
    }
    if (devices->count == 1 || devices->count * slowest >= (devices->count - 1) * next) return;
    char others[4 * MAX_DEVICES] = "";
    for (int i = 0; i < devices->count; i++)
        if (i != weak) PHRASE_ADD(others, ",", "%d", devices->items[i].card);
    assume(forecast,
           "GPU %d takes part, and the others wait for it. They are faster if you leave it out: --devices %s.",
           devices->items[weak].card, others);
}

static void state_input(Forecast *forecast) {
    if (is_foreign(forecast) && !forecast->settings->foreign.input_bytes)
        assume(forecast, "Uploading the input takes no time. --input-bytes gives its size.");
    else if (forecast->job.dataset.train.slots) assume(forecast, "The data set is on the GPUs.");
    else if (forecast->settings->resident)
        assume(forecast, "As much of the data set as fits is in the GPUs' cache, as it is after the first epoch.");
    else assume(forecast, "Each batch is uploaded during the step before it, and the host decodes images fast enough.");
}

static void state_decoding(Forecast *forecast) {
    DecodingCost cost = decoding_cost(&forecast->job.dataset.train);
    if (cost.gpu_seconds > 0)
        assume(
            forecast,
            "Decoding is left out. While images are not cached, it adds %.2g ms to a step at an H100's rate, and each "
            "worker needs one core for every %.0f images a second.",
            1e3 * forecast->options.recipe.batch * cost.gpu_seconds, 1 / cost.core_seconds);
}

/* Neighbours share power, cooling and, as slices, memory. So each row's GPUs are timed with all of them running. */
static bool measure_compute(Forecast *forecast, Error *error) {
    const Job *job = &forecast->job;
    const NumberList *workers = &forecast->settings->workers;
    if (*job->devices.fallback)
        return fail(error, "there is no GPU here to measure: describe one with --machine FILE, or give its speed with "
                           "--one-gpu IMAGES_PER_S");
    ScalingRequest request = {.options = forecast->options,
                              .workers = workers->items,
                              .worker_counts = workers->count,
                              .syncs = &(Sync){SYNC_NONE},
                              .sync_count = 1,
                              .repeats = 1};
    request.options.recipe.steps = MEASURED_STEPS;
    Scaling scaling;
    bool measured = scaling_measure(&job->devices, &job->model, &job->dataset, &request, &scaling, error);
    for (int i = 0; i < scaling.row_count; i++)
        forecast->one_gpu[i] = scaling.rows[i].images_per_second.mean / scaling.rows[i].workers;
    free(scaling.rows);
    return measured;
}

static bool open_job(Forecast *forecast, Error *error) {
    Settings *settings = forecast->settings;
    Job *job = &forecast->job;
    if (!job_load_model(job, NULL, error) || !job_choose_timing_data(job, error)) return false;
    settings->job.stream = !settings->resident;
    if (settings->devices.machine) {
        settings->devices.described = forecast->machine = machine_read(settings->devices.machine, error);
        if (!forecast->machine) return false;
    }
    if (settings->workers.count) settings->devices.workers = settings->workers.items[settings->workers.count - 1];
    return job_open_training(job, &settings->devices, error);
}

/* Whoever gives --one-gpu may have a model that does not fit these cards, or no wish to wait for it. */
static bool measure_links(Forecast *forecast, Error *error) {
    const Job *job = &forecast->job;
    if (!ring_rate_idle(&job->devices, &forecast->host_rate, error)) return false;
    return forecast->settings->one_gpu > 0 || ring_rate_busy(&job->devices, &job->model, &job->dataset,
                                                             forecast->options, &forecast->busy_host_rate, error);
}

/* Learns all that needs the chosen devices, which must then make way for the simulator. */
static bool survey(Forecast *forecast, Error *error) {
    Settings *settings = forecast->settings;
    const Job *job = &forecast->job;
    NumberList *workers = &settings->workers;
    if (!workers->count)
        for (; workers->count < job->devices.count; workers->count++)
            workers->items[workers->count] = workers->count + 1;
    for (int i = 0; i < workers->count; i++) forecast->one_gpu[i] = settings->one_gpu;
    forecast->options = job_train_options(job, &settings->exchange);
    if (!forecast->machine) forecast->machine = forecast_machine_of(&job->devices);
    banner_print_devices(&job->devices, stderr);
    bool has_links = !settings->devices.machine && !*job->devices.fallback && job->devices.count > 1;
    if (has_links && !is_foreign(forecast) && !measure_links(forecast, error)) return false;
    if (is_foreign(forecast)) state_foreign_job(forecast);
    else state_compute(forecast);
    state_links(forecast);
    state_weak_card(forecast);
    state_network(forecast);
    state_input(forecast);
    state_decoding(forecast);
    return is_foreign(forecast) || settings->one_gpu > 0 || settings->devices.machine ||
           measure_compute(forecast, error);
}

/* Real links need no description: the job's traffic runs on them. */
static bool replay_here(Forecast *forecast, Error *error) {
    const Settings *settings = forecast->settings;
    Scaling *scaling = &forecast->report.scaling;
    *scaling = (Scaling){NEW(ScalingRow, settings->workers.count), settings->workers.count, 1};
    DeviceSet first = forecast->job.devices;
    for (int i = 0; i < scaling->row_count; i++) {
        first.count = settings->workers.items[i];
        forecast->report.alone[i] = 1e3 * forecast->options.recipe.batch / settings->foreign.step_ms;
        if (!forecast_replay(&first, &settings->foreign, &forecast->options, settings->foreign.step_ms,
                             &scaling->rows[i], error))
            return false;
    }
    scaling_compare(scaling);
    return true;
}

static bool predict(Forecast *forecast, Error *error) {
    const Settings *settings = forecast->settings;
    Job *job = &forecast->job;
    for (int i = 0; i < job->devices.count; i++)
        forecast->report.gpus[i] = settings->devices.machine ? job->devices.items[i].card : i;
    if (is_foreign(forecast) && !job->devices.simulated) return replay_here(forecast, error);
    devices_close(&job->devices);
    job->has_devices = false;
    ForecastRequest request = {.machine = forecast->machine,
                               .devices = settings->devices.machine ? settings->devices.devices : NULL,
                               .options = forecast->options,
                               .workers = settings->workers.items,
                               .worker_counts = settings->workers.count,
                               .one_gpu = forecast->one_gpu,
                               .host_rate = forecast->host_rate,
                               .busy_host_rate = forecast->busy_host_rate,
                               .foreign = is_foreign(forecast) ? &settings->foreign : NULL};
    return forecast_run(&job->model, &job->dataset, &request, &forecast->report.scaling, forecast->report.alone, error);
}

static bool tell(Forecast *forecast, Error *error) {
    const Settings *settings = forecast->settings;
    ForecastReport *report = &forecast->report;
    report->job = &forecast->job;
    report->options = &forecast->options;
    report->foreign = is_foreign(forecast) ? &settings->foreign : NULL;
    report->machine = forecast->machine;
    forecast_report_print(report, &settings->output);
    return !settings->page || forecast_report_write_page(report, settings->page, error);
}

static bool run(Invocation *invocation, Error *error) {
    Settings *settings = invocation->settings;
    Forecast forecast = {.settings = settings, .job = {.invocation = invocation, .flags = &settings->job}};
    bool done = check_foreign_job(invocation, &settings->foreign, error) &&
                check_output("report", settings->page, error) && open_job(&forecast, error) &&
                survey(&forecast, error) && predict(&forecast, error) && tell(&forecast, error);
    free(forecast.report.scaling.rows);
    job_close(&forecast.job);
    free(forecast.machine);
    return done;
}

static const Example examples[] = {
    {"forecast --model vgg16 --machine pasted.txt --one-gpu 83", "The machine of a pasted 'nvidia-smi topo -m'"},
    {"forecast --model resnet50 --machine board.machine --one-gpu 900 --precision bf16", "A board not yet bought"},
    {"forecast --gradient-bytes 102MB --step-ms 95 --machine pasted.txt", "A PyTorch job, from two numbers"},
    {"forecast --model vgg16 --sync ring", "This machine, to hold against what scale measures"},
    {0},
};

const Command forecast_command = {
    .name = "forecast",
    .summary = "Predict 1 to N workers on a described machine",
    .description = "Runs the real trainer on the simulator's virtual clock, with the arithmetic switched off, so that "
                   "copies share the described links as they would in training. It prints the speed of each number "
                   "of workers, and what it assumed.",
    .examples = examples,
    .options = options,
    .settings_bytes = sizeof(Settings),
    .run = run,
};
