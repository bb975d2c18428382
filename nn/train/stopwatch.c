/* Watches real steps, with a timed event after each of their parts, so that every moment of a compute stream belongs to
 * exactly one lap. The laps are read in two ways: as the time of each operation, and as a step's split by cause. */
#include "base/counting.h"
#include "base/heap.h"
#include "comm/ranks/roster.h"
#include "nn/train/state.h"
#include "runtime/stream.h"

#include <math.h>

enum { WARM_UP_STEPS = 2, TIMED_STEPS = 9, STEPS = WARM_UP_STEPS + TIMED_STEPS };

typedef struct {
    LapKind kind;
    int index;
    CUevent end;
    double enqueued; /* on the host's clock */
    double ms;       /* from the end of the lap before */
    double idle_ms;  /* the part of that in which the host had not enqueued it yet */
} Lap;

typedef struct {
    CUstream stream;
    Lap *laps; /* the start, and then those of each step */
    int count, step_laps;
    double input_ms; /* for which the loader kept the device waiting in the timed steps */
} Stopwatch;

static const Lap *timed_laps(const Stopwatch *watch, int step) {
    return watch->laps + 1 + (ptrdiff_t)(WARM_UP_STEPS + step) * watch->step_laps;
}

static void end_lap(void *context, LapKind kind, int index) {
    Stopwatch *watch = context;
    Lap *lap = &watch->laps[watch->count++];
    CU(cuEventRecord(lap->end, watch->stream));
    lap->kind = kind, lap->index = index;
    lap->enqueued = provider->now();
}

/* The start was recorded on an idle stream, so there the host's clock and the device's agree. */
static void read_laps(Stopwatch *watch) {
    double device_ms = 0;
    for (Lap *lap = watch->laps + 1; lap < watch->laps + watch->count; lap++) {
        double late_ms = (lap->enqueued - watch->laps[0].enqueued) * 1e3 - device_ms;
        lap->ms = 1e3 * event_seconds(lap[-1].end, lap->end);
        lap->idle_ms = fmin(fmax(late_ms, 0), lap->ms);
        device_ms += lap->ms;
    }
    watch->step_laps = (watch->count - 1) / STEPS;
}

static void watch_steps(Worker *worker, Stopwatch *watch, bool by_operation) {
    const Schedule *schedule = worker->progress->schedule;
    const Loader *loader = worker->net->train.loader;
    StepObserver observer = {end_lap, watch, by_operation};
    Position position = {0};
    double waited_seconds = 0;
    worker->observer = &observer;
    end_lap(watch, LAP_BEGIN, 0);
    for (int step = 0; step < STEPS; step++, position = schedule_advance(schedule, position, 1)) {
        if (step == WARM_UP_STEPS) waited_seconds = loader_waited_seconds(loader);
        StepState state = schedule_state(schedule, position, worker->shard);
        worker_step(worker, &state);
    }
    worker->observer = NULL;
    watch->input_ms = (loader_waited_seconds(loader) - waited_seconds) * 1e3;
    worker_settle(worker);
    stream_wait(worker->net->stream);
}

typedef struct {
    Trainer *trainer;
    bool by_operation;
    Stopwatch watches[MAX_DEVICES];
} Timing;

/* The events are made beforehand, which takes longer than recording them. */
static void time_worker(const Device *device, void *shared) {
    Timing *timing = shared;
    Worker *worker = &timing->trainer->workers[device->index];
    const Plan *plan = &worker->net->train.plan;
    int micro_batch_laps = 2 + 2 * plan->segment_count + (timing->by_operation ? plan->graph.op_count : 0);
    int capacity = 1 + STEPS * timing->trainer->schedule.recipe.accumulate * micro_batch_laps;
    Stopwatch *watch = &timing->watches[device->index];
    *watch = (Stopwatch){.stream = worker->net->stream, .laps = NEW(Lap, (size_t)capacity)};
    for (int i = 0; i < capacity; i++) watch->laps[i].end = event_create_timed();

    watch_steps(worker, watch, timing->by_operation);
    read_laps(watch);
    for (int i = 0; i < capacity; i++) CU(cuEventDestroy(watch->laps[i].end));
}

static void timing_free(Timing *timing) {
    for (int i = 0; i < MAX_DEVICES; i++) free(timing->watches[i].laps);
}

/* The time of each operation */

static double median_ms(const Stopwatch *watch, int lap) {
    double ms[TIMED_STEPS];
    for (int step = 0; step < TIMED_STEPS; step++) ms[step] = timed_laps(watch, step)[lap].ms;
    return median_of(ms, TIMED_STEPS);
}

static OperationSummary describe_lap(const Summary *plan, const Lap *lap) {
    static const char *const names[] = {
        [LAP_BEGIN] = "begin step", [LAP_AWAIT] = "await exchange", [LAP_SUBMIT] = "submit bucket"};
    OperationSummary row = plan->operations[lap->index];
    if (lap->kind == LAP_COMPUTE) return row;
    if (lap->kind != LAP_SUBMIT) *row.layer = '\0';
    snprintf(row.name, sizeof row.name, "%s", names[lap->kind]);
    *row.shape = '\0';
    row.flops = row.bytes = 0;
    return row;
}

void trainer_profile(Trainer *trainer, Summary *profile) {
    Timing timing = {trainer, .by_operation = true};
    devices_run(trainer->devices, time_worker, &timing);
    const Stopwatch *watch = &timing.watches[trainer->replicas.own.first];
    *profile = summary_of(&replicas_first_net(&trainer->replicas)->train.plan);
    OperationSummary *rows = NEW(OperationSummary, (size_t)watch->step_laps);
    for (int i = 0; i < watch->step_laps; i++) {
        rows[i] = describe_lap(profile, &timed_laps(watch, 0)[i]);
        rows[i].ms = median_ms(watch, i);
    }
    free(profile->operations);
    profile->operations = rows;
    profile->operation_count = watch->step_laps;
    timing_free(&timing);
}

/* The split by cause */

/* One worker's mean step. All its waits for the exchange count as communication here.
 *
 * A GPU that idles while the host is inside the exchange is not always short of launches. The host may be waiting for
 * the network, or for room in a stream that a slow link has filled. The sign of a full stream is that the GPU still
 * waits long for the exchange after the host has enqueued all of it. */
static StepSplit split_of(const Stopwatch *watch, bool networked) {
    const double backlog_ms = 1;
    StepSplit split = {0};
    double idle_in_exchange_ms = 0;
    for (const Lap *lap = timed_laps(watch, 0); lap < timed_laps(watch, TIMED_STEPS); lap++) {
        bool in_exchange = lap->kind == LAP_AWAIT || lap->kind == LAP_SUBMIT;
        *(lap->kind == LAP_AWAIT ? &split.communication_ms : &split.compute_ms) +=
            (lap->ms - lap->idle_ms) / TIMED_STEPS;
        *(in_exchange ? &idle_in_exchange_ms : &split.launch_ms) += lap->idle_ms / TIMED_STEPS;
    }
    bool blocked = networked || split.communication_ms > backlog_ms;
    *(blocked ? &split.communication_ms : &split.launch_ms) += idle_in_exchange_ms;
    split.input_ms = fmin(watch->input_ms / TIMED_STEPS, split.launch_ms);
    split.launch_ms -= split.input_ms;
    return split;
}

StepSplit trainer_split(Trainer *trainer) {
    int workers = trainer->devices->count;
    Timing timing = {trainer, .by_operation = false};
    devices_run(trainer->devices, time_worker, &timing);
    StepSplit splits[MAX_DEVICES], mean = {0};
    for (int rank = trainer->replicas.own.first; rank < trainer->replicas.own.end; rank++)
        splits[rank] = split_of(&timing.watches[rank], devices_span_processes(trainer->devices));
    timing_free(&timing);

    roster_gather(trainer->devices, splits, sizeof *splits);
    double least_ms = INFINITY;
    for (int rank = 0; rank < workers; rank++) {
        StepSplit own = splits[rank];
        mean.compute_ms += own.compute_ms / workers;
        mean.communication_ms += own.communication_ms / workers;
        mean.input_ms += own.input_ms / workers;
        mean.launch_ms += own.launch_ms / workers;
        least_ms = fmin(least_ms, own.communication_ms);
    }
    mean.waiting_ms = fmax(mean.communication_ms - least_ms, 0);
    mean.communication_ms = least_ms;
    return mean;
}
