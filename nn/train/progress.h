/* Where the workers' threads meet. Training goes in intervals: runs of steps, between which the main thread evaluates
 * and checkpoints. During one, each worker asks here whether to go on, and posts what it reads from its device. Whoever
 * completes a set of readings checks it and reports progress, so that nobody waits for anybody.
 *
 * Across processes, each has a progress of its own. Intervals are then short, and the boards are merged after each. */
#pragma once

#include "nn/net.h"
#include "nn/trainer.h"

#include <pthread.h>

/* What happened on one device since its last reading. */
typedef struct {
    int64_t steps; /* of the interval, done by now */
    int64_t images;
    double seconds;
    StepMetrics metrics;
    bool has_checksum;
} Reading;

typedef struct {
    Reading *readings;
    int count;
    int64_t steady_images; /* over all intervals, like the next two */
    double steady_seconds;
    uint64_t checksum;
} WorkerLog;

typedef struct {
    const TrainOptions *options;
    const Schedule *schedule;
    const DeviceSet *devices;
    int workers;
    int32_t epochs;
    int64_t steady_from; /* the step with which timing starts */

    pthread_mutex_t mutex;
    Position start;       /* of the interval */
    int64_t steps, begun; /* how long it is, and how far the fastest worker has got */
    WorkerLog logs[MAX_DEVICES];
    int checked; /* sets of readings */

    Tally tally;      /* of all workers, until someone clears it */
    double last_loss; /* of the latest set */
    bool failed;
    Error failure;
} Progress;

/* Start as {.options = ..., .schedule = ..., .devices = ..., .workers = ...}. */
void progress_open(Progress *progress);
void progress_close(Progress *progress);

void progress_start_interval(Progress *progress, Position start, int64_t steps);

/* Posts the readings of the other processes' workers. */
void progress_end_interval(Progress *progress);

/* For a worker that has enqueued `done` steps of the interval: how many are left. A failure or a request to stop
 * shortens the interval, but never so that a worker would miss the answers 2 and 1. Across processes it keeps its
 * length. */
int64_t progress_steps_left(Progress *progress, int64_t done);

/* All workers must take their readings after the same steps. */
void progress_post(Progress *progress, int rank, const Reading *reading);

double progress_images_per_second(const Progress *progress);
