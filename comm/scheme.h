/* A scheme is one way to turn a bucket's gradients into new weights. Each is a file in comm/schemes/, and
 * comm/choose.c picks one for each bucket. A scheme says what happens; comm/exchange.c decides when:
 *
 *     compute stream     backward ... at_submit ... backward ...   at_finish ... next forward ... reads the weights
 *                                         |                            ^                              ^
 *     rank's stream                   start ..................... finish ...........................'
 */
#pragma once

#include "comm/exchange.h"
#include "runtime/arena.h"
#include "runtime/program.h"

typedef struct Scheme Scheme;

/* One bucket on one worker. */
typedef struct {
    const Scheme *scheme;
    Bucket bucket;
    Update update; /* from the bucket's first parameter on */
    float *gradient;
    Factors factors;
    Buffer all_x, all_dy; /* every worker's factors, if they are gathered */

    /* Launches of `program`. The first two go on the compute stream, at_finish once the member's has done its part. */
    Span at_submit, at_finish, aside;
    Program *program;

    CUevent computed; /* on the compute stream */
    CUevent done;     /* on the rank's stream */
    Ticket ticket;    /* of the request that records `done` */
    bool in_flight;   /* the compute stream has yet to wait for `done` */
} Task;

/* What a scheme plans with. It plans twice, as runtime/arena.h explains. */
typedef struct {
    const ExchangeLayout *layout;
    int rank, workers;
    Arena *arena;
    LaunchList *launches;
    CommunicatorSpec *spec;      /* to be raised to what the scheme will send */
    const StepState *aside_step; /* for updates on the rank's stream, which may outlast the step */
} Planner;

/* All but `name` and `plan` may be NULL. */
struct Scheme {
    const char *name;
    void (*plan)(Task *task, const Planner *planner);

    /* On the rank's stream: once the bucket's gradients are complete; and after the backward pass, in the order in
     * which the forward pass needs the buckets. */
    void (*start)(Task *task, Rank *me);
    void (*finish)(Task *task, Rank *me);

    /* For schemes that update each parameter on one worker only: gives all workers an array that is current there. */
    Collective spread;
};

extern const Scheme local_scheme, ring_scheme, one_hop_scheme, chief_scheme, sharded_scheme, factors_scheme,
    hosts_ring_scheme, hosts_chief_scheme;

/* A pure function, so that the order of sums never depends on timing. */
const Scheme *scheme_for(const ExchangeLayout *layout, const DeviceSet *devices, const Bucket *bucket);

/* Helpers for the schemes. */

Buffer task_gradient(const Task *task);

/* The copy of the bucket's weights that kernels read. */
Buffer task_compute_weights(const Task *task);

/* Plans the update of `count` parameters from the bucket's `first` on, for the stream that writes `step`. */
Span plan_update(const Task *task, const Planner *planner, int64_t first, int64_t count, const StepState *step);

/* Plans the update of a factored bucket from `rows` rows of factors. The gradient is never stored. */
Span plan_outer_update(const Task *task, const Planner *planner, Factors factors, int32_t rows);
