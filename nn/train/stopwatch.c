#include "nn/train/stopwatch.h"

#include "base/heap.h"
#include "nn/train/state.h"
#include "runtime/stream.h"

#include <math.h>

enum { WARM_UP_STEPS = 2, STEPS = WARM_UP_STEPS + TIMED_STEPS };

typedef struct {
    Lap lap;
    CUevent end;
    double enqueued; /* on the host's clock */
} Tick;

typedef struct {
    Worker *worker;
    bool by_operation;
    Tick *ticks; /* with their events made beforehand, which takes longer than recording them */
    int count, capacity;
} Recorder;

static void tick(Recorder *recorder, LapKind kind, int index) {
    Tick *next = &recorder->ticks[recorder->count++];
    CU(cuEventRecord(next->end, recorder->worker->net->stream));
    next->lap = (Lap){.kind = kind, .index = index};
    next->enqueued = provider->now();
}

static void time_compute(Recorder *recorder, int stretch) {
    Net *net = recorder->worker->net;
    if (!recorder->by_operation) {
        net_run_stretch(net, &net->train, stretch);
        tick(recorder, LAP_COMPUTE, 0);
        return;
    }
    Span ops = net->train.plan.stretches[stretch].ops;
    for (int op = ops.first; op < ops.end; op++) {
        program_run(net->program, net->train.op_launches[op], net->stream);
        tick(recorder, LAP_COMPUTE, op);
    }
}

static void time_stretch(Recorder *recorder, int index) {
    Worker *worker = recorder->worker;
    const Storage *storage = worker->net->spec.storage;
    const Stretch *stretch = &worker->net->train.plan.stretches[index];
    worker_await_weights(worker, stretch);
    if (stretch->awaited.first < stretch->awaited.end && !storage->local) tick(recorder, LAP_AWAIT, 0);
    time_compute(recorder, index);
    for (int bucket = stretch->submitted.first; bucket < stretch->submitted.end; bucket++) {
        exchange_submit(worker->exchange, bucket);
        if (!storage->local || storage->buckets[bucket].inputs) tick(recorder, LAP_SUBMIT, bucket);
    }
}

/* exchange_finish() waits for buckets and updates them. Waiting for them beforehand tells the two apart. Where some
 * are factored, only those are waited for, since their updates are meant to hide the journey of the rest. */
static void time_finish(Recorder *recorder) {
    Worker *worker = recorder->worker;
    const Storage *storage = worker->net->spec.storage;
    for (int bucket = 0; bucket < storage->bucket_count; bucket++)
        if (storage->buckets[bucket].inputs || storage->gradient_values == storage->values)
            exchange_await(worker->exchange, bucket);
    if (storage->overlapped) tick(recorder, LAP_AWAIT, 0);
    exchange_finish(worker->exchange);
    tick(recorder, LAP_FINISH, 0);
}

static void time_step(Recorder *recorder, const StepState *state) {
    Net *net = recorder->worker->net;
    net_begin(net, &net->train, state);
    exchange_begin(recorder->worker->exchange, state);
    tick(recorder, LAP_BEGIN, 0);
    for (int i = 0; i < net->train.plan.stretch_count; i++) time_stretch(recorder, i);
    time_finish(recorder);
}

/* The first tick was recorded on an idle stream, so there the host's clock and the device's agree. */
static void read_laps(const Recorder *recorder, Stopwatch *watch) {
    watch->step_laps = (recorder->count - 1) / STEPS;
    watch->laps = NEW(Lap, (size_t)watch->step_laps * TIMED_STEPS);
    double device_ms = 0;
    for (int i = 1, first_timed = 1 + WARM_UP_STEPS * watch->step_laps; i < recorder->count; i++) {
        const Tick *now = &recorder->ticks[i];
        double ms = 1e3 * event_seconds(now[-1].end, now->end);
        double late_ms = (now->enqueued - recorder->ticks[0].enqueued) * 1e3 - device_ms;
        if (i >= first_timed)
            watch->laps[i - first_timed] = (Lap){now->lap.kind, now->lap.index, ms, fmin(fmax(late_ms, 0), ms)};
        device_ms += ms;
    }
}

static void record_steps(Recorder *recorder, const Schedule *schedule, Stopwatch *watch) {
    Worker *worker = recorder->worker;
    Position position = {0};
    double waited_seconds = 0;
    tick(recorder, LAP_BEGIN, 0);
    for (int step = 0; step < STEPS; step++, position = schedule_advance(schedule, position, 1)) {
        if (step == WARM_UP_STEPS) waited_seconds = loader_waited_seconds(worker->net->train.loader);
        StepState state = schedule_state(schedule, position, worker->shard);
        time_step(recorder, &state);
    }
    watch->input_ms = (loader_waited_seconds(worker->net->train.loader) - waited_seconds) * 1e3;
    worker_settle(worker);
    stream_wait(worker->net->stream);
}

typedef struct {
    Trainer *trainer;
    bool by_operation;
    Stopwatch *watches;
} Timing;

static void time_worker(const Device *device, void *shared) {
    Timing *timing = shared;
    Recorder recorder = {&timing->trainer->workers[device->index], timing->by_operation, NULL, 0, 0};
    const Plan *plan = &recorder.worker->net->train.plan;
    int computes = timing->by_operation ? plan->graph.op_count : plan->stretch_count;
    recorder.capacity = 1 + STEPS * (computes + plan->stretch_count + plan->graph.storage->bucket_count + 3);
    recorder.ticks = NEW(Tick, (size_t)recorder.capacity);
    for (int i = 0; i < recorder.capacity; i++) recorder.ticks[i].end = event_create_timed();

    record_steps(&recorder, &timing->trainer->schedule, &timing->watches[device->index]);
    read_laps(&recorder, &timing->watches[device->index]);
    for (int i = 0; i < recorder.capacity; i++) CU(cuEventDestroy(recorder.ticks[i].end));
    free(recorder.ticks);
}

Stopwatch *stopwatches_run(Trainer *trainer, bool by_operation) {
    Timing timing = {trainer, by_operation, NEW(Stopwatch, (size_t)trainer->devices->count)};
    devices_run(trainer->devices, time_worker, &timing);
    return timing.watches;
}

void stopwatches_free(Stopwatch *watches, int workers) {
    for (int rank = 0; rank < workers; rank++) free(watches[rank].laps);
    free(watches);
}
