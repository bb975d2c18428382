#include "nn/train/worker.h"

enum { STEPS_PER_CHECKSUM = 64 };

void worker_await_weights(Worker *worker, const Stretch *stretch) {
    for (int i = stretch->awaited.first; i < stretch->awaited.end; i++)
        exchange_await(worker->exchange, worker->net->train.plan.await_order[i]);
}

static void worker_submit_gradients(Worker *worker, const Stretch *stretch) {
    for (int bucket = stretch->submitted.first; bucket < stretch->submitted.end; bucket++)
        exchange_submit(worker->exchange, bucket);
}

/* The forward pass, the loss and the backward pass are the stretches, each one CUDA graph. Between them the exchange
 * takes the buckets that are complete, and sends them round the ring and updates them while the next stretch runs. */
void worker_step(Worker *worker, const StepState *state) {
    Net *net = worker->net;
    const Plan *plan = &net->train.plan;

    net_begin(net, &net->train, state);
    exchange_begin(worker->exchange, state);
    for (int i = 0; i < plan->stretch_count; i++) {
        worker_await_weights(worker, &plan->stretches[i]);
        net_run_stretch(net, &net->train, i);
        worker_submit_gradients(worker, &plan->stretches[i]);
    }
    exchange_finish(worker->exchange);
}

void worker_settle(Worker *worker) {
    for (int bucket = 0; bucket < worker->net->spec.storage->bucket_count; bucket++)
        exchange_await(worker->exchange, bucket);
}

static void mark(Worker *worker, Reading *reading, bool with_checksum) {
    if (with_checksum) {
        worker_settle(worker);
        net_checksum(worker->net);
    }
    reading->has_checksum = with_checksum;
    meter_mark(&worker->meter, *reading);
    reading->images = 0;
}

/* The last step of an interval has a reading of its own, which is the final loss. */
static void mark_if_due(Worker *worker, const Progress *progress, Reading *reading, int64_t left) {
    int64_t step = progress->start.step + reading->steps;
    bool compare = progress->workers > 1 && step % STEPS_PER_CHECKSUM == 0;
    if (compare || step == progress->steady_from) mark(worker, reading, true);
    else if (left == 1 || step % worker->mark_every == 0) mark(worker, reading, false);
}

void worker_run_interval(Worker *worker, Progress *progress) {
    Reading reading = {0};
    meter_start(&worker->meter);
    for (int64_t left = progress_steps_left(progress, 0); left > 0;
         left = progress_steps_left(progress, reading.steps)) {
        Position position = schedule_advance(progress->schedule, progress->start, reading.steps);
        StepState state = schedule_state(progress->schedule, position, worker->shard);
        worker_step(worker, &state);
        reading.steps++;
        reading.images += state.samples;
        if (left > 1) mark_if_due(worker, progress, &reading, left - 1);
    }
    mark(worker, &reading, true);
    meter_finish(&worker->meter);
}
