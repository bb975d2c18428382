/* ringtrain train: checks all that can be checked, then hands over to nn/trainer.h. */
#include "cli/commands.h"

#include "base/file.h"
#include "cli/flags/fine_tuning.h"
#include "cli/flags/groups.h"
#include "cli/flags/learning.h"
#include "cli/interrupt.h"
#include "cli/report/classes.h"
#include "cli/report/figure.h"
#include "cli/report/table.h"
#include "cli/report/timeline.h"
#include "cli/report/training.h"
#include "comm/ranks/agreement.h"
#include "comm/ranks/world.h"
#include "nn/import.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static const double SAMPLE_SECONDS = 0.5;

typedef struct {
    int32_t items[MAX_DEVICES];
    int count;
} Shares;

typedef struct {
    JobFlags job;
    LearningFlags learning;
    DeviceRequest devices;
    ExchangeOptions exchange;
    Output output;
    bool balance, resume, overwrite, profile, no_evaluation;
    Shares shares;
    const char *init, *save, *checkpoint, *class_names, *page, *trace, *log;
    int64_t checkpoint_every;
} Settings;

static bool parse_share(const Option *option, const char *text, void *field, Error *error) {
    Shares *shares = field;
    if (shares->count == MAX_DEVICES) return fail(error, "there are at most %d workers", MAX_DEVICES);
    return parse_int(option, text, &shares->items[shares->count++], error);
}

static bool parse_shares(const Option *option, const char *text, void *field, Error *error) {
    *(Shares *)field = (Shares){0};
    return parse_each(option, text, field, parse_share, error);
}

static const Option sharing_table[] = {
    {"balance", NULL, "Measure the workers first, and share the global batch by their speed", FIELD(Settings, balance)},
    {"shares", "N,N...", "Each worker's images in a step, as --balance printed them",
     CUSTOM(Settings, shares, parse_shares), RANGE(0, 1 << 26)},
    {0},
};

static const Option file_table[] = {
    {"init", "FILE",
     "Start from these weights: safetensors, a hub's folder or ONNX. Their last layer is renewed for the classes that "
     "they do not know",
     FIELD(Settings, init)},
    {"class-names", "FILE", "One name a line for the outputs of those weights, if they carry none",
     FIELD(Settings, class_names)},
    {"save", "FILE", "Write the weights at the end, as safetensors that PyTorch loads", FIELD(Settings, save),
     .writes = true},
    {"checkpoint", "FILE", "Keep the whole training state here, also when a signal stops the run",
     FIELD(Settings, checkpoint), .writes = true},
    {"checkpoint-every", "STEPS", "How often to write it. Default: after each epoch", FIELD(Settings, checkpoint_every),
     RANGE(1, 1e9)},
    {"resume", NULL, "Go on from the checkpoint, or start afresh if there is none yet", FIELD(Settings, resume)},
    {"overwrite", NULL, "Allow replacing the checkpoint or the log of an earlier run, or the weights of --init",
     FIELD(Settings, overwrite)},
    {0},
};

static const Option output_table[] = {
    {"profile", NULL, "After training, time each fused operation", FIELD(Settings, profile)},
    {"trace", "FILE.json", "Write when each launch and copy ran, as a timeline for ui.perfetto.dev",
     FIELD(Settings, trace), .writes = true},
    {"log", "DIR", "Write metrics.csv and curves for TensorBoard into this folder, as the run goes",
     FIELD(Settings, log), .writes = true},
    {"no-eval", NULL, "Do not score the validation and test splits", FIELD(Settings, no_evaluation)},
    {0},
};

static const OptionGroup sharing_options = {"Exchange", sharing_table}, file_options = {"Files", file_table},
                         report_options = {"Output", output_table};

static const OptionUse options[] = {
    USE(model_options, Settings, job),
    USE(data_options, Settings, job),
    USE(pass_options, Settings, job),
    USE(recipe_options, Settings, job),
    USE(learning_options, Settings, learning),
    USE(device_options, Settings, devices),
    USE(exchange_options, Settings, exchange),
    {.group = &sharing_options},
    {.group = &file_options},
    USE(output_options, Settings, output, .without = "csv"),
    USE(page_options, Settings, page),
    {.group = &report_options},
    {0},
};

static bool check_files(const Settings *settings, FileLock *lock, Error *error) {
    const char *save = settings->save, *checkpoint = settings->checkpoint;
    if (!checkpoint && (settings->resume || settings->checkpoint_every))
        return fail(error, "%s needs --checkpoint FILE", settings->resume ? "--resume" : "--checkpoint-every");
    if (!world_is_first()) return true; /* it writes nothing */
    return (!settings->log || run_log_check(settings->log, settings->resume || settings->overwrite, error)) &&
           check_output("save", save, error) && check_output("checkpoint", checkpoint, error) &&
           check_output("report", settings->page, error) && check_output("trace", settings->trace, error) &&
           (!checkpoint || file_lock(checkpoint, lock) ||
            fail(error, "another run is using the checkpoint %s; stop that run, or give this one another --checkpoint",
                 checkpoint));
}

static TrainOptions train_options(const Job *job, const Settings *settings) {
    TrainOptions wanted = job_train_options(job, &settings->exchange);
    wanted.no_evaluation = settings->no_evaluation;
    wanted.balance = settings->balance;
    wanted.shares = settings->shares.count ? settings->shares.items : NULL;
    wanted.share_count = settings->shares.count;
    wanted.init = job->weights.path;
    wanted.init_classes = (ClassNames){job->weights.class_names, job->weights.class_count};
    wanted.inherited = job->checkpoint.path ? &job->inherited : &job->weights.seen;
    wanted.class_metrics = true;
    wanted.reuse_features = !job->dataset.built_in && !settings->profile; /* those two are for timing the whole model */
    wanted.save = settings->save;
    wanted.checkpoint = settings->checkpoint;
    wanted.checkpoint_every = settings->checkpoint_every;
    wanted.resume = settings->resume;
    wanted.stop = settings->checkpoint ? interrupt_catch() : NULL;
    return wanted;
}

static bool is_traced(const Settings *settings) { return settings->trace && world_is_first(); }

/* With the cards' sensors watched, and the streams if that was asked for. */
static bool run_watched(Trainer *trainer, TrainReport *report, const Settings *settings, Error *error) {
    const DeviceSet *devices = &report->job->devices;
    if (is_traced(settings)) trace_begin(devices);
    Sampler *sampler = sampler_start(devices, SAMPLE_SECONDS);
    bool trained = trainer_run(trainer, &report->result, error);
    report->cards = sampler_stop(sampler, &report->card_count);
    progress_clear(&report->line);
    if (!is_traced(settings)) return trained;
    Trace trace = trace_end();
    return trained && timeline_write(&trace, devices, settings->trace, error);
}

static bool run_and_report(Trainer *trainer, TrainReport *report, const Settings *settings, Error *error) {
    report->facts = trainer_facts(trainer);
    report->history = trainer_history(trainer);
    if (world_is_first() && settings->log && !run_log_open(settings->log, &report->log, error)) return false;
    if (world_is_first()) train_report_begin(report);
    if (!run_watched(trainer, report, settings, error)) return false;
    if (report->result.stopped)
        return fail_run(error, "stopped after step %s of %s; with --resume, the same command goes on from %s",
                        grouped(report->result.steps).text, grouped(report->facts->steps).text, settings->checkpoint);

    if (settings->profile) trainer_profile(trainer, &report->profile);
    if (!world_is_first()) return true;
    if (settings->output.json) {
        train_report_print_json(report);
    } else {
        classes_print_tables(&report->job->dataset, &report->result.test, stdout);
        train_report_print(report, stdout);
    }
    return !settings->page || train_report_write_page(report, settings->page, error);
}

static bool train(const Job *job, const Settings *settings, Error *error) {
    TrainOptions wanted = train_options(job, settings);
    TrainReport report = {.job = job};
    if (world_is_first()) train_report_listen(&report, &wanted);
    if (is_traced(settings)) trace_open();
    Trainer *trainer = trainer_create(&job->devices, &job->model, &job->dataset, &wanted, error);
    if (!trainer) return false;
    bool done = run_and_report(trainer, &report, settings, error);
    train_report_free(&report);
    trainer_free(trainer);
    return done;
}

/* Only rank 0 need have the file. The others' path then leads to a copy. A model in several files is read in place. */
static bool share_file(const char **path, SharedFile *file, Error *error) {
    if (*path && import_holds_model(*path)) return true;
    bool shared = shared_file_open(*path, file, error);
    *path = file->path;
    return shared;
}

static bool check_data_is_meant(const Job *job, Error *error) {
    const char *built_in = job->weights.built_in_data;
    if (!job->has_weights || invocation_given(job->invocation, "data") ||
        (built_in && !strcmp(built_in, job->flags->data)))
        return true;
    return fail(error,
                "%s needs --data, or %s would be trained on the built-in digits; if that is meant, add --data digits",
                invocation_given(job->invocation, "init") ? "--init" : "a model with weights", job->weights.path);
}

/* Weights that store no conversion may have learnt from deep pixels rounded to a few levels, which their tiny standard
 * deviation shows. They would not know the same images stretched. */
static bool learnt_from_crushed_pixels(const WeightsFile *weights) {
    return weights->ours && weights->conversion.version_1 && weights->normalization.std[0] < 1 / 16.0F;
}

static bool open_job(Job *job, const Settings *settings, Error *error) {
    bool resumes = settings->resume && file_exists(settings->checkpoint);
    if (!job_load_model(job, settings->init, error) || !job_name_classes(job, settings->class_names, error) ||
        (resumes ? !weights_file_open(settings->checkpoint, &job->checkpoint, error)
                 : !check_data_is_meant(job, error)))
        return false;
    fine_tuning_begin(job);
    DataRequest request = job_data_request(job);
    request.may_refit = !resumes && !learnt_from_crushed_pixels(&job->weights);
    request.identify = settings->save || settings->checkpoint || !settings->no_evaluation;
    request.needs_validation = learning_needs_validation(&settings->learning);
    if (resumes && !checkpoint_read_selection(&job->checkpoint, &request, &job->inherited, error)) return false;
    if (!job_open_for(job, &request, &settings->devices, error)) return false;
    fine_tuning_complete(job);
    return learning_complete(&settings->learning, job, error);
}

static bool run(Invocation *invocation, Error *error) {
    Settings *settings = invocation->settings;
    settings->devices.no_peers = settings->exchange.transport == TRANSPORT_HOST;
    Job job = {.invocation = invocation, .flags = &settings->job};
    SharedFile init = {0}, names = {0}, checkpoint = {0};
    FileLock lock = {0};
    if (settings->save || settings->checkpoint || settings->page || settings->log)
        signal(SIGPIPE, SIG_IGN); /* the run outlives its `head` or `tee` */
    bool done = check_files(settings, &lock, error) && share_file(&settings->init, &init, error) &&
                (!settings->resume || share_file(&settings->checkpoint, &checkpoint, error)) &&
                share_file(&settings->class_names, &names, error) && open_job(&job, settings, error) &&
                train(&job, settings, error);
    trace_close();
    job_close(&job);
    free((float *)settings->job.recipe.class_weights);
    shared_file_close(&init);
    shared_file_close(&names);
    shared_file_close(&checkpoint);
    file_unlock(&lock);
    return done;
}

static const Example examples[] = {
    {"train", "LeNet on drawn digits, on every GPU or on two simulated ones"},
    {"train --data mnist --save lenet.safetensors", "LeNet on the MNIST files in a folder"},
    {"train --model vgg16 --data synthetic --batch-size 64 --steps 100", "How fast is this machine?"},
    {"train --init efficientnet_b0.ra_in1k --data photos --save mine.safetensors",
     "Fine-tune a hub's model on photos/CLASS/*"},
    {"train --model resnet9 --data cifar10 --checkpoint run.ckpt --resume", "A run that survives being killed"},
    {0},
};

const Command train_command = {
    .name = "train",
    .summary = "Train a model",
    .description = "Trains a model with one worker on each device. Every step, each worker takes its share of a global "
                   "batch, and all apply the same mean gradient. The same command gives the same bits. Progress goes "
                   "to stderr and results to stdout.",
    .examples = examples,
    .options = options,
    .settings_bytes = sizeof(Settings),
    .across_ranks = true,
    .run = run,
};
