/* ringtrain doctor: what holds this machine back, costliest first. measure/doctor/ does the looking. */
#include "cli/commands.h"

#include "cli/flags/groups.h"
#include "cli/report/banner.h"
#include "cli/report/diagnosis.h"

typedef struct {
    JobFlags job;
    DeviceRequest devices;
    ExchangeOptions exchange;
    Output output;
    const char *page;
    double seconds;
    ForeignJob foreign;
} Settings;

static const Option workload_table[] = {
    {"model", "NAME|FILE", "The model whose step the costs refer to", FIELD(Settings, job.model),
     .initial = "resnet18"},
    {"data", "PATH", "Also see whether this data set is read fast enough", FIELD(Settings, job.data)},
    {"seconds", "S", "Train for this long, so that the cards get hot. Default: 2 at most", FIELD(Settings, seconds),
     RANGE(0.001, 86400)},
    {0},
};
static const OptionGroup workload_options = {"Model and data", workload_table};

static const OptionUse options[] = {
    {.group = &workload_options}, /* in place of model_options */
    USE(foreign_options, Settings, foreign),
    USE(data_options, Settings, job, .without = "data|labels|label-column"),
    USE(pass_options, Settings, job),
    USE(recipe_options, Settings, job, .without = "epochs|steps"),
    USE(device_options, Settings, devices),
    USE(exchange_options, Settings, exchange, .without = "transport"),
    USE(output_options, Settings, output),
    USE(page_options, Settings, page),
    {0},
};

static bool examine(Job *job, const Settings *settings, Error *error) {
    if (settings->foreign.gradient_bytes) banner_print_devices(&job->devices, stderr);
    else job_print_banner(job, stderr);
    fputc('\n', stderr);
    DoctorRequest request = {.model = &job->model,
                             .dataset = &job->dataset,
                             .own_data = invocation_given(job->invocation, "data"),
                             .options = job_train_options(job, &settings->exchange),
                             .load_seconds = settings->seconds,
                             .foreign = settings->foreign};
    job->has_devices = false;
    Diagnosis *diagnosis = doctor_examine(&job->devices, &request, error);
    if (!diagnosis) return false;
    job->devices = diagnosis->checkup.devices; /* closed, but the report names them */
    diagnosis_print(diagnosis, job, &settings->output);
    bool written = !settings->page || diagnosis_write_page(diagnosis, job, settings->page, error);
    diagnosis_free(diagnosis);
    return written;
}

static bool check_one_host(const DeviceSet *devices, Error *error) {
    return !devices_span_hosts(devices) || fail(error, "doctor examines one host: choose its GPUs with --devices, or "
                                                       "ask 'ringtrain forecast' about the cluster");
}

static bool run(Invocation *invocation, Error *error) {
    Settings *settings = invocation->settings;
    Job job = {.invocation = invocation, .flags = &settings->job};
    bool done = check_foreign_job(invocation, &settings->foreign, error) &&
                check_output("report", settings->page, error) && job_load_model(&job, NULL, error) &&
                job_choose_timing_data(&job, error) && job_open_training(&job, &settings->devices, error) &&
                check_one_host(&job.devices, error) && examine(&job, settings, error);
    job_close(&job);
    return done;
}

static const Example examples[] = {
    {"doctor", "Is anything wrong with this machine?"},
    {"doctor --model vgg16 --data photos --batch-size 32", "What holds this job back?"},
    {"doctor --gradient-bytes 102MB --step-ms 95", "What holds a PyTorch job back?"},
    {"doctor --seconds 120 --report doctor.html", "Long enough for heat to show"},
    {0},
};

const Command doctor_command = {
    .name = "doctor",
    .summary = "Find what holds this machine back",
    .description = "Measures every link, trains for a moment on one device and on all, and lists what is wrong, ranked "
                   "by the milliseconds that it costs a step, both here and under PyTorch's DDP, with the evidence and "
                   "the gain of each cure. What it cannot see, it "
                   "calls unknown. It needs no root, changes no setting, and exits with 0 whenever it could look.",
    .examples = examples,
    .options = options,
    .settings_bytes = sizeof(Settings),
    .run = run,
};
