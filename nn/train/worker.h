/* A worker is one thread with one device and one replica of the model. step.c has its training step, and worker.c the
 * loop around that. */
#pragma once

#include "nn/train/progress.h"

/* The parts of a step, as the compute stream sees them. */
typedef enum {
    LAP_BEGIN,   /* the step's state and its images */
    LAP_AWAIT,   /* a wait for the communication stream */
    LAP_COMPUTE, /* a segment or one operation. The index is that of its first operation */
    LAP_SUBMIT,  /* nothing but the host's time to enqueue a segment of communication, with the same index */
} LapKind;

/* Watches the real step. */
typedef struct {
    void (*lap)(void *context, LapKind kind, int index); /* after each part is enqueued */
    void *context;
    bool by_operation; /* operations are launched one by one, not as graphs */
} StepObserver;

typedef struct {
    CUevent done;
    Ticket ticket; /* on the communication stream: of the request that enqueues it */
} SegmentRun;

/* The whole step as one graph: see step_graph.c. */
typedef struct {
    CUgraphExec graphs[2][2]; /* by whether the micro-batch is its step's first, and its last. NULL if there is none */
    int first_deferred;       /* operation */
    bool gathers_are_due;
    CUevent settled;
} StepGraphs;

enum { MARKS = 4 };

/* A mark on the compute stream copies the metrics to the host and records an event. The host looks at one only when it
 * runs out of them, by which time later steps are queued behind it. So the GPU never waits for a loss to be printed,
 * and the host cannot run ahead without bound. */
typedef struct {
    CUevent events[MARKS];
    Reading readings[MARKS];
    StepMetrics *pinned; /* [MARKS] */
    int64_t made, posted;
    int64_t every; /* steps */
} Marks;

typedef struct {
    Net *net;
    Rank *rank; /* NULL if it exchanges nothing */
    Progress *progress;
    int index;
    Shard shard;
    SegmentRun *segments; /* one for each of the training plan's */
    StepGraphs step_graphs;
    Marks marks;
    int64_t steps, driver_calls, proxy_calls; /* of its intervals so far */
    const StepObserver *observer;             /* or NULL */
} Worker;

/* Start from the first five fields and `marks.every`. All calls need the net's context current. */
void worker_open(Worker *worker);
void worker_close(Worker *worker);

/* Runs the interval that the progress names, which may be empty. Returns once the device has done it and taken its
 * checksum. */
void worker_run_interval(Worker *worker);

/* Enqueues one training step, and returns how many images this worker has in it. */
int32_t worker_step(Worker *worker, const StepState *state);

/* Makes the compute stream wait until all communication so far is done. */
void worker_settle(Worker *worker);

/* Called by all workers between steps. Afterwards each has the fp32 weights and the optimizer's state whole and
 * current, even where a scheme keeps only a share of them there. Without it, replicas agree only in what kernels read.
 */
void worker_gather_state(Worker *worker);

/* The mean over the steps so far, its proxy's calls included. */
double worker_calls_per_step(const Worker *worker);

/* step_graph.c. Launching is false, and does nothing, where the step has to be enqueued segment by segment. */
void step_graphs_open(Worker *worker);
void step_graphs_close(Worker *worker);
bool step_graphs_launch(Worker *worker, const StepState *state, bool last);
void step_graphs_settle(Worker *worker);

/* connect.c. Creates the communicator for these nets, of which each rank of this process has one. NULL on failure. */
Communicator *connect_nets(const DeviceSet *devices, Net *const *nets, const ExchangeOptions *options, Error *error);
Buffer collective_buffer(const Net *net, const Op *op);

/* How many values at the start of a bucket only some workers keep current, and the collective that gives them to all.
 */
int64_t bucket_spread_values(const Bucket *bucket, Collective *collective);
