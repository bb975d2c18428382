/* What one worker's thread does. */
#pragma once

#include "nn/train/meter.h"

typedef struct {
    Net *net;
    ExchangeWorker *exchange;
    Shard shard;
    Meter meter;
    int64_t mark_every; /* steps */
} Worker;

/* Enqueues one training step. */
void worker_step(Worker *worker, const StepState *state);

void worker_await_weights(Worker *worker, const Stretch *stretch);

/* Makes the compute stream wait until the exchange has brought every bucket up to date. */
void worker_settle(Worker *worker);

/* Runs the progress's interval, which may be empty, and returns once the device has done it and taken its checksum. */
void worker_run_interval(Worker *worker, Progress *progress);
