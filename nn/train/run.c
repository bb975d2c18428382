/* A run is a series of intervals. Each ends where the main thread has something to do: at an epoch's end, where a
 * checkpoint is due, at the run's end, or soon after a failure or a request to stop. */
#include "base/heap.h"
#include "comm/ranks/roster.h"
#include "nn/train/state.h"
#include "runtime/stream.h"

#include <math.h>

/* Processes learn only between intervals of each other's losses, and of a request to stop. */
enum { MOST_STEPS_APART = 32 };

static void run_interval_on(const Device *device, void *shared) {
    Trainer *trainer = shared;
    worker_run_interval(&trainer->workers[device->index]);
}

static int64_t next_interval_steps(const Trainer *trainer) {
    Position position = trainer->position;
    int64_t steps =
        smaller(schedule_left(&trainer->schedule, position), schedule_epoch_left(&trainer->schedule, position));
    if (devices_span_processes(trainer->devices)) steps = smaller(steps, MOST_STEPS_APART);
    int64_t every = trainer->options.checkpoint ? trainer->options.checkpoint_every : 0;
    return every ? smaller(steps, every - position.step % every) : steps;
}

/* One of no steps still takes the replicas' checksums. */
static bool run_interval(Trainer *trainer, int64_t steps, Error *error) {
    Progress *progress = &trainer->progress;
    OpenEpoch *open = &trainer->history.open;
    double started = provider->now();
    progress->tally = open->tally;
    progress_start_interval(progress, trainer->position, steps);
    devices_run(trainer->devices, run_interval_on, trainer);
    progress_end_interval(progress);
    open->tally = progress->tally;
    if (steps) open->training_seconds += provider->now() - started;
    trainer->position = schedule_advance(&trainer->schedule, trainer->position, progress->steps);
    if (progress->failed) *error = progress->failure;
    return !progress->failed && (!trainer->communicator || communicator_verify(trainer->communicator, error));
}

/* Each worker's running statistics come from its own shards. Evaluation uses those that would be saved: worker 0's. */
static void share_statistics(const Trainer *trainer) {
    const Replicas *replicas = &trainer->replicas;
    int64_t first = trainer->parameters.first_statistic;
    size_t bytes = (size_t)(trainer->parameters.values - first) * sizeof(float);
    float *statistics = heap_alloc(1, bytes);
    const Net *source = replicas_first_net(replicas);
    device_enter(&trainer->devices->items[replicas->own.first]);
    stream_download(source->stream, statistics, net_result(source) + first, bytes);
    roster_broadcast(trainer->devices, statistics, bytes);
    for (int rank = replicas->own.first; rank < replicas->own.end; rank++) {
        device_enter(&trainer->devices->items[rank]);
        stream_upload(replicas->nets[rank]->stream, net_result(replicas->nets[rank]) + first, statistics, bytes);
    }
    free(statistics);
}

/* Of a split that is NULL, nothing. */
static Evaluation evaluate(Trainer *trainer, const Split *split, bool by_class) {
    if (!split) return evaluation_none();
    int workers = trainer->options.exchange.sync == SYNC_NONE ? 1 : trainer->devices->count;
    if (workers > 1 && trainer->schedule.recipe.optimizer.ema_decay > 0) trainer_gather(trainer);
    if (workers > 1 && trainer->parameters.values > trainer->parameters.first_statistic) share_statistics(trainer);
    return replicas_evaluate(&trainer->replicas,
                             &(Scoring){split, workers, .classes = by_class ? trainer->dataset->class_count : 0});
}

static const NetSpec *spec_of(const Trainer *trainer) { return &replicas_first_net(&trainer->replicas)->spec; }

static void note_validation(EpochReport *report, const Evaluation *validation) {
    report->validation_loss = validation->loss;
    report->validation_accuracy = validation->accuracy;
    report->validation_balanced_accuracy = validation->balanced_accuracy;
    report->validation_mean_average_precision = validation->mean_average_precision;
}

static void validate(Trainer *trainer, EpochReport *report) {
    Evaluation validation = evaluate(trainer, spec_of(trainer)->validation, true);
    note_validation(report, &validation);
    if (history_consider(&trainer->history, (int32_t)report->epoch, evaluation_merit(&validation), validation.loss) &&
        trainer->options.recipe.keep_best)
        trainer_keep_best(trainer);
    evaluation_free(&validation);
}

/* Without a validation split, the test split is watched in its place, but it chooses nothing. */
static void watch_test(Trainer *trainer, EpochReport *report, bool finished, Evaluation *test) {
    bool stands_in = trainer->dataset->test_is_validation;
    Evaluation score =
        evaluate(trainer, spec_of(trainer)->test, stands_in || (finished && trainer->options.class_metrics));
    Evaluation none = evaluation_none();
    report->test_accuracy = score.accuracy;
    note_validation(report, stands_in ? &score : &none);
    if (finished) *test = score;
    else evaluation_free(&score);
}

/* Does nothing if the epoch has been reported. A checkpoint is written before this, so a resumed run may start here. */
static void close_epoch(Trainer *trainer, bool finished, TrainResult *result) {
    History *history = &trainer->history;
    OpenEpoch open = history->open;
    if (!open.tally.samples) return;
    double started = provider->now(), samples = (double)open.tally.samples;
    EpochReport report = {.epoch = trainer->position.epoch + (trainer->position.sample > 0),
                          .step = (double)trainer->position.step,
                          .loss = open.tally.loss / samples,
                          .train_accuracy = (double)open.tally.correct / samples,
                          .test_accuracy = NAN,
                          .images_per_second = samples / open.training_seconds};
    const Recipe *recipe = &trainer->options.recipe;
    Evaluation none = evaluation_none();
    if (recipe->eval_once && !finished && !recipe->keep_best && !recipe->patience) note_validation(&report, &none);
    else if (spec_of(trainer)->validation) validate(trainer, &report);
    else watch_test(trainer, &report, finished, &result->test);
    report.seconds = open.training_seconds + (provider->now() - started);

    *APPEND(history->epochs, history->epoch_count) = report;
    history->open = (OpenEpoch){0};
    if (trainer->options.on_epoch) trainer->options.on_epoch(&report, trainer->options.listener);
}

static bool out_of_patience(const Trainer *trainer) {
    int32_t patience = trainer->options.recipe.patience;
    return patience && trainer->position.epoch - trainer->history.best_epoch >= patience;
}

static bool checkpoint_is_due(const Trainer *trainer, bool last_interval) {
    int64_t every = trainer->options.checkpoint_every;
    if (!trainer->options.checkpoint || !trainer->progress.steps) return false;
    return last_interval || (every ? trainer->position.step % every == 0 : trainer->position.sample == 0);
}

static bool save_if_asked(Trainer *trainer, Error *error) {
    return !trainer->options.save || trainer_save(trainer, error);
}

/* The weights are saved before they are scored, and whether or not the last checkpoint could be written, so that no
 * later failure costs them. Under keep_best, the last epoch is scored first if there is another to choose. */
static bool finish(Trainer *trainer, TrainResult *result, Error *error) {
    const History *history = &trainer->history;
    bool keep_best = trainer->options.recipe.keep_best, chooses = keep_best && history->best_epoch;
    bool due = checkpoint_is_due(trainer, true) || (result->out_of_patience && trainer->options.checkpoint);
    bool stored = !due || checkpoint_write(trainer, error);
    if (chooses) {
        close_epoch(trainer, true, result);
        trainer_restore_best(trainer);
    }
    if (!save_if_asked(trainer, error) || !stored) return false;
    close_epoch(trainer, true, result);
    if (!result->test.samples) result->test = evaluate(trainer, spec_of(trainer)->test, trainer->options.class_metrics);
    return true;
}

static bool run_intervals(Trainer *trainer, TrainResult *result, Error *error) {
    const atomic_bool *stop = trainer->options.stop;
    for (;;) {
        bool has_steps = schedule_left(&trainer->schedule, trainer->position);
        if (has_steps && trainer->position.sample == 0) close_epoch(trainer, false, result);
        result->out_of_patience = has_steps && out_of_patience(trainer);
        if (!run_interval(trainer, result->out_of_patience ? 0 : next_interval_steps(trainer), error)) return false;
        if (result->out_of_patience || !schedule_left(&trainer->schedule, trainer->position))
            return finish(trainer, result, error);

        result->stopped = roster_any(trainer->devices, stop && atomic_load(stop));
        if (checkpoint_is_due(trainer, result->stopped) && !checkpoint_write(trainer, error)) return false;
        if (result->stopped) return true;
    }
}

static double longest_wait(const Replicas *replicas, double (*waited)(const Loader *)) {
    double seconds[MAX_DEVICES];
    for (int rank = replicas->own.first; rank < replicas->own.end; rank++)
        seconds[rank] = waited(replicas->nets[rank]->train.loader);
    return roster_largest(replicas->devices, seconds);
}

bool trainer_run(Trainer *trainer, TrainResult *result, Error *error) {
    double started = provider->now();
    *result = (TrainResult){.test = evaluation_none(),
                            .workers = trainer->devices->count,
                            .peak_device_bytes = trainer->facts.device_bytes};
    if (!run_intervals(trainer, result, error)) return false;

    result->test_accuracy = result->test.accuracy;
    result->images_per_second = progress_images_per_second(&trainer->progress);
    result->driver_calls_per_step = worker_calls_per_step(&trainer->workers[trainer->replicas.own.first]);
    result->final_loss = trainer->progress.last_loss;
    result->steps = trainer->position.step;
    for (int rank = 0; rank < result->workers; rank++)
        result->replica_checksums[rank] = trainer->progress.logs[rank].checksum;
    result->input_seconds = longest_wait(&trainer->replicas, loader_waited_seconds);
    result->read_seconds = longest_wait(&trainer->replicas, loader_read_wait_seconds);
    result->decode_seconds = longest_wait(&trainer->replicas, loader_decode_wait_seconds);
    result->seconds = provider->now() - started + trainer->facts.feature_seconds + trainer->facts.whitening_seconds;
    return true;
}
