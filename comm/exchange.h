/* The gradient exchange turns each worker's gradients into the same new weights on all of them.
 *
 * It runs the optimizer too, because where the update happens is part of a scheme: after an all-reduce, on the
 * chief alone, or on each worker for its own share. One step, on every worker's thread:
 *
 *     exchange_begin(worker, &state);
 *     forward:   exchange_await(worker, b)    before the first launch that reads bucket b's weights
 *     backward:  exchange_submit(worker, b)   for b = 0, 1, ..., once its gradients are enqueued and no later
 *                                             launch of this step reads its weights
 *     exchange_finish(worker);
 *
 * These only enqueue, though they may wait for another worker's thread to do the same. */
#pragma once

#include "comm/collectives.h"
#include "cu/update.h"

typedef enum { SYNC_AUTO, SYNC_RING, SYNC_CHIEF, SYNC_NONE } Sync;

typedef struct {
    Sync sync;
    TransportChoice transport;
    bool no_overlap;
    size_t piece_bytes; /* the most that one copy moves. 0: the default */
} ExchangeOptions;

/* A run of the parameter arrays that travels together. `first` and `count` are multiples of VECTOR. */
typedef struct {
    int64_t first, count;
    bool read_as_fp32; /* biases and BatchNorm's parameters: kernels read `weights`, never `rounded` */

    /* Not 0: one linear layer's [outputs][inputs] weights. Its gradient is not stored: it arrives as two factors. */
    int32_t inputs, outputs;
} Bucket;

/* A linear layer's input, [batch][inputs], and its output's gradient, [batch][outputs], in the compute precision.
 * In filler rows the first is finite and the second zero.
 * Later launches may overwrite them as soon as the bucket has been submitted. */
typedef struct {
    const void *x, *dy;
} Factors;

/* What is the same on all workers. */
typedef struct {
    ExchangeOptions options;
    const Bucket *buckets; /* in the order in which the backward pass completes them */
    int bucket_count;
    Precision precision;
    int32_t batch;
} ExchangeLayout;

/* One worker's memory. Its gradients are already weighted, so the global gradient is the plain sum.
 * The compute stream sets *update.step before a step's first submit, and not again until it has finished. */
typedef struct {
    CUstream compute;
    float *gradient;        /* indexed like the parameters; factored buckets come last and have no part in it */
    Update update;          /* of all parameters */
    const Factors *factors; /* for each bucket */
} Replica;

/* Whether each worker keeps its gradients to itself. Then only the submit of a factored bucket and exchange_finish()
 * enqueue anything, and only on the compute stream. */
bool exchange_is_local(const ExchangeOptions *options, int workers);

/* Whether a linear layer's gradient should be handed over as factors. A pure function, for the planner. */
bool exchange_takes_factors(const ExchangeOptions *options, int workers, int32_t batch, int32_t inputs,
                            int32_t outputs);

typedef struct Exchange Exchange;
typedef struct ExchangeWorker ExchangeWorker;

/* From the main thread, while no worker runs: chooses routes, then allocates and compiles on every device.
 * `replicas` has an entry for each device, unread if it is remote. Borrows `devices` and copies the rest. NULL on
 * failure. */
Exchange *exchange_create(const DeviceSet *devices, const ExchangeLayout *layout, const Replica *replicas,
                          Error *error);

/* Waits for its work, so call it while the replicas and their streams still exist. */
void exchange_free(Exchange *exchange);

ExchangeWorker *exchange_worker(Exchange *exchange, int rank);

/* For the banner, such as "ring over peer copies". */
const char *exchange_description(const Exchange *exchange);

/* What it has allocated on each device. */
size_t exchange_device_bytes(const Exchange *exchange);

void exchange_begin(ExchangeWorker *worker, const StepState *state);
void exchange_await(ExchangeWorker *worker, int bucket);
void exchange_submit(ExchangeWorker *worker, int bucket);
void exchange_finish(ExchangeWorker *worker);

/* Called by all workers between steps. Afterwards the compute stream sees the fp32 weights and the optimizer's state
 * whole and current, even where a scheme keeps only a share of them on each worker. Without it, replicas agree only in
 * what kernels read: `rounded` where there is one and the bucket is not read_as_fp32, else `weights`. */
void exchange_gather_state(ExchangeWorker *worker);
