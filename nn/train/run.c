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

static bool run_interval(Trainer *trainer, Error *error) {
    Progress *progress = &trainer->progress;
    progress_start_interval(progress, trainer->position, next_interval_steps(trainer));
    devices_run(trainer->devices, run_interval_on, trainer);
    progress_end_interval(progress);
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

static double evaluate(Trainer *trainer) {
    if (!replicas_first_net(&trainer->replicas)->spec.test) return NAN;
    int workers = trainer->options.exchange.sync == SYNC_NONE ? 1 : trainer->devices->count;
    if (workers > 1 && trainer->schedule.recipe.optimizer.ema_decay > 0) trainer_gather(trainer);
    if (workers > 1 && trainer->parameters.values > trainer->parameters.first_statistic) share_statistics(trainer);
    return replicas_evaluate(&trainer->replicas, workers, NULL).accuracy;
}

static void report_epoch(Trainer *trainer, double test_accuracy, double seconds) {
    Tally tally = trainer->progress.tally;
    EpochReport report = {.step = trainer->position.step,
                          .epoch = trainer->progress.start.epoch + 1,
                          .epochs = trainer->facts.epochs,
                          .loss = tally.loss / (double)tally.samples,
                          .train_accuracy = (double)tally.correct / (double)tally.samples,
                          .test_accuracy = test_accuracy,
                          .seconds = seconds};
    if (trainer->options.on_epoch && trainer->progress.steps)
        trainer->options.on_epoch(&report, trainer->options.listener);
    trainer->progress.tally = (Tally){0};
}

static bool checkpoint_is_due(const Trainer *trainer, bool last_interval) {
    int64_t every = trainer->options.checkpoint_every;
    if (!trainer->options.checkpoint || !trainer->progress.steps) return false;
    return last_interval || (every ? trainer->position.step % every == 0 : trainer->position.sample == 0);
}

static bool run_intervals(Trainer *trainer, TrainResult *result, Error *error) {
    const atomic_bool *stop = trainer->options.stop;
    double epoch_started = provider->now();
    for (bool finished = false; !finished && !result->stopped;) {
        if (!run_interval(trainer, error)) return false;
        finished = !schedule_left(&trainer->schedule, trainer->position);
        result->stopped = !finished && roster_any(trainer->devices, stop && atomic_load(stop));
        if (checkpoint_is_due(trainer, finished || result->stopped) && !checkpoint_write(trainer, error)) return false;

        if (finished || (trainer->position.sample == 0 && !result->stopped)) {
            result->test_accuracy = evaluate(trainer);
            report_epoch(trainer, result->test_accuracy, provider->now() - epoch_started);
            epoch_started = provider->now();
        }
    }
    return true;
}

static double longest_wait(const Replicas *replicas, double (*waited)(const Loader *)) {
    double seconds[MAX_DEVICES];
    for (int rank = replicas->own.first; rank < replicas->own.end; rank++)
        seconds[rank] = waited(replicas->nets[rank]->train.loader);
    return roster_largest(replicas->devices, seconds);
}

bool trainer_run(Trainer *trainer, TrainResult *result, Error *error) {
    double started = provider->now();
    *result = (TrainResult){
        .test_accuracy = NAN, .workers = trainer->devices->count, .peak_device_bytes = trainer->facts.device_bytes};
    if (!run_intervals(trainer, result, error)) return false;
    if (trainer->options.save && !result->stopped && !trainer_save(trainer, error)) return false;

    result->images_per_second = progress_images_per_second(&trainer->progress);
    result->final_loss = trainer->progress.last_loss;
    result->steps = trainer->position.step;
    for (int rank = 0; rank < result->workers; rank++)
        result->replica_checksums[rank] = trainer->progress.logs[rank].checksum;
    result->input_seconds = longest_wait(&trainer->replicas, loader_waited_seconds);
    result->decode_seconds = longest_wait(&trainer->replicas, loader_decode_wait_seconds);
    result->seconds = provider->now() - started;
    return true;
}
