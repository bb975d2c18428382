/* A run is a series of legs. Each ends where the main thread has something to do: at an epoch's end, where a
 * checkpoint is due, at the run's end, or soon after a failure or a request to stop. */
#include "base/heap.h"
#include "comm/ranks/roster.h"
#include "nn/train/state.h"

#include <math.h>

/* Processes learn only between legs of each other's losses, and of a request to stop. */
enum { MOST_STEPS_APART = 32 };

static void run_leg_on(const Device *device, void *shared) {
    Trainer *trainer = shared;
    worker_run_leg(&trainer->workers[device->index], &trainer->board);
}

static int64_t next_leg_steps(const Trainer *trainer) {
    Position position = trainer->position;
    int64_t steps = smaller(course_left(&trainer->course, position), course_epoch_left(&trainer->course, position));
    if (devices_span_processes(trainer->devices)) steps = smaller(steps, MOST_STEPS_APART);
    int64_t every = trainer->options.checkpoint ? trainer->options.checkpoint_every : 0;
    return every ? smaller(steps, every - position.step % every) : steps;
}

static bool run_leg(Trainer *trainer, Error *error) {
    Board *board = &trainer->board;
    board_start_leg(board, trainer->position, next_leg_steps(trainer));
    devices_run(trainer->devices, run_leg_on, trainer);
    board_end_leg(board);
    trainer->position = course_advance(&trainer->course, trainer->position, board->steps);
    if (board->failed) *error = board->failure;
    return !board->failed;
}

/* Each worker's running statistics come from its own shards. Evaluation uses those that would be saved: worker 0's. */
static void share_statistics(const Trainer *trainer) {
    const Fleet *fleet = &trainer->fleet;
    size_t values = (size_t)trainer->storage.statistic_values;
    Snapshot snapshot = {.arrays[ARRAY_STATISTICS] = NEW(float, values)};
    device_enter(&trainer->devices->items[fleet->own.first]);
    net_download(fleet_first_net(fleet), &snapshot);
    roster_broadcast(trainer->devices, snapshot.arrays[ARRAY_STATISTICS], values * sizeof(float));
    for (int rank = fleet->own.first; rank < fleet->own.end; rank++) {
        device_enter(&trainer->devices->items[rank]);
        net_upload(fleet->nets[rank], &snapshot);
    }
    snapshot_free(&snapshot);
}

static double evaluate(const Trainer *trainer) {
    if (!fleet_first_net(&trainer->fleet)->spec.test) return NAN;
    int workers = trainer->options.exchange.sync == SYNC_NONE ? 1 : trainer->devices->count;
    if (workers > 1 && trainer->facts.batchnorm) share_statistics(trainer);
    return fleet_evaluate(&trainer->fleet, workers, NULL).accuracy;
}

static void report_epoch(Trainer *trainer, double test_accuracy, double seconds) {
    Tally tally = trainer->board.tally;
    EpochReport report = {.step = trainer->position.step,
                          .epoch = trainer->board.start.epoch + 1,
                          .epochs = trainer->facts.epochs,
                          .loss = tally.loss / (double)tally.samples,
                          .train_accuracy = (double)tally.correct / (double)tally.samples,
                          .test_accuracy = test_accuracy,
                          .seconds = seconds};
    if (trainer->options.on_epoch && trainer->board.steps)
        trainer->options.on_epoch(&report, trainer->options.listener);
    trainer->board.tally = (Tally){0};
}

static bool checkpoint_is_due(const Trainer *trainer, bool last_leg) {
    int64_t every = trainer->options.checkpoint_every;
    if (!trainer->options.checkpoint || !trainer->board.steps) return false;
    return last_leg || (every ? trainer->position.step % every == 0 : trainer->position.sample == 0);
}

static bool run_legs(Trainer *trainer, TrainResult *result, Error *error) {
    const atomic_bool *stop = trainer->options.stop;
    double epoch_started = provider->now();
    for (bool finished = false; !finished && !result->stopped;) {
        if (!run_leg(trainer, error)) return false;
        finished = !course_left(&trainer->course, trainer->position);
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

static double longest_wait(const Fleet *fleet, double (*waited)(const Loader *)) {
    double seconds[MAX_DEVICES];
    for (int rank = fleet->own.first; rank < fleet->own.end; rank++)
        seconds[rank] = waited(fleet->nets[rank]->train.loader);
    return roster_largest(fleet->devices, seconds);
}

bool trainer_run(Trainer *trainer, TrainResult *result, Error *error) {
    double started = provider->now();
    *result = (TrainResult){
        .test_accuracy = NAN, .workers = trainer->devices->count, .peak_device_bytes = trainer->facts.device_bytes};
    if (!run_legs(trainer, result, error)) return false;
    if (trainer->options.save && !result->stopped && !trainer_save(trainer, error)) return false;

    result->images_per_second = board_images_per_second(&trainer->board);
    result->final_loss = trainer->board.last_loss;
    result->steps = trainer->position.step;
    for (int rank = 0; rank < result->workers; rank++)
        result->replica_checksums[rank] = trainer->board.logs[rank].checksum;
    result->input_seconds = longest_wait(&trainer->fleet, loader_waited_seconds);
    result->decode_seconds = longest_wait(&trainer->fleet, loader_decode_wait_seconds);
    result->seconds = provider->now() - started;
    return true;
}
