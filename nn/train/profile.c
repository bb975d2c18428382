/* Two readings of the stopwatch: the time of each operation, and a step's split by cause. */
#include "base/heap.h"
#include "base/median.h"
#include "comm/ranks/roster.h"
#include "cu/update.h"
#include "nn/train/state.h"
#include "nn/train/stopwatch.h"

#include <math.h>
#include <stdio.h>

static double median_ms(const Stopwatch *watch, int lap) {
    double ms[TIMED_STEPS];
    for (int step = 0; step < TIMED_STEPS; step++) ms[step] = watch->laps[step * watch->step_laps + lap].ms;
    return median_of(ms, TIMED_STEPS);
}

/* Without overlap, all the copies happen in exchange_finish(), and cannot be told from the updates among them. */
static bool is_whole_exchange(const Lap *lap, const Storage *storage) {
    return lap->kind == LAP_FINISH && !storage->local && !storage->overlapped;
}

/* Where nothing is exchanged, the exchange's laps are updates of a known size. */
static void describe_update(const Net *net, const Lap *lap, OperationSummary *row) {
    const Storage *storage = net->spec.storage;
    Update update = net_update(net);
    if (lap->kind == LAP_FINISH) {
        row->bytes = (double)storage->gradient_values * (update_bytes(&update) + sizeof(float));
    } else if (lap->kind == LAP_SUBMIT) {
        const Bucket *bucket = &storage->buckets[lap->index];
        snprintf(row->name, sizeof row->name, "linear dw+update");
        snprintf(row->shape, sizeof row->shape, "%dx1x1, %dx1x1", bucket->inputs, bucket->outputs);
        row->flops = 2.0 * (double)bucket->count * net->spec.graph.factor_rows;
        row->bytes = (double)bucket->count * update_bytes(&update);
    }
}

static OperationSummary describe_lap(const Net *net, const Summary *plan, const Lap *lap, OperationSummary before) {
    static const char *const names[] = {[LAP_BEGIN] = "begin step",
                                        [LAP_AWAIT] = "await exchange",
                                        [LAP_SUBMIT] = "submit bucket",
                                        [LAP_FINISH] = "update"};
    if (lap->kind == LAP_COMPUTE) return plan->operations[lap->index];
    const Storage *storage = net->spec.storage;
    OperationSummary row = {.backward = before.backward, .stretch = before.stretch};
    snprintf(row.name, sizeof row.name, "%s%s", is_whole_exchange(lap, storage) ? "exchange+" : "", names[lap->kind]);
    if (lap->kind == LAP_SUBMIT) snprintf(row.layer, sizeof row.layer, "%.60s", plan->buckets[lap->index].layers);
    if (storage->local) describe_update(net, lap, &row);
    return row;
}

void trainer_profile(Trainer *trainer, Summary *profile) {
    Stopwatch *watches = stopwatches_run(trainer, true);
    const Stopwatch *watch = &watches[trainer->replicas.own.first];
    const Net *net = replicas_first_net(&trainer->replicas);
    *profile = summary_of(&net->train.plan, &net->spec.optimizer);
    OperationSummary *rows = NEW(OperationSummary, (size_t)watch->step_laps);
    for (int i = 0; i < watch->step_laps; i++) {
        rows[i] = describe_lap(net, profile, &watch->laps[i], rows[i ? i - 1 : 0]);
        rows[i].ms = median_ms(watch, i);
    }
    free(profile->operations);
    profile->operations = rows;
    profile->operation_count = watch->step_laps;
    stopwatches_free(watches, trainer->devices->count);
}

/* One worker's mean step. All its time in the exchange counts as communication here.
 *
 * A GPU that idles while the host is inside the exchange is not always short of launches. The host may be waiting for
 * the network, or for room in a stream that a slow link has filled. The sign of a full stream is that the GPU still
 * waits long for the exchange after the host has enqueued all of it. */
static StepSplit split_of(const Stopwatch *watch, const Storage *storage, bool networked) {
    const double backlog_ms = 1;
    StepSplit split = {0};
    double idle_in_exchange_ms = 0;
    for (const Lap *lap = watch->laps; lap < watch->laps + TIMED_STEPS * watch->step_laps; lap++) {
        double busy_ms = (lap->ms - lap->idle_ms) / TIMED_STEPS;
        if (lap->kind == LAP_AWAIT || is_whole_exchange(lap, storage)) split.communication_ms += busy_ms;
        else split.compute_ms += busy_ms;
        bool in_exchange = !storage->local && lap->kind != LAP_BEGIN && lap->kind != LAP_COMPUTE;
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
    Stopwatch *watches = stopwatches_run(trainer, false);
    StepSplit splits[MAX_DEVICES], mean = {0};
    for (int rank = trainer->replicas.own.first; rank < trainer->replicas.own.end; rank++)
        splits[rank] = split_of(&watches[rank], &trainer->storage, devices_span_processes(trainer->devices));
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
    stopwatches_free(watches, workers);
    return mean;
}
