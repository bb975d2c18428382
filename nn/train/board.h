/* Where the workers' threads meet. Training goes in legs: runs of steps, between which the main thread evaluates and
 * checkpoints. During one, each worker asks here whether to go on, and posts what it reads from its device. Whoever
 * completes a set of readings checks it and reports progress, so that nobody waits for anybody.
 *
 * Across processes, each has a board of its own. Legs are then short, and the boards are merged after each. */
#pragma once

#include "nn/net.h"
#include "nn/trainer.h"

#include <pthread.h>

/* What happened on one device since its last reading. */
typedef struct {
    int64_t steps; /* of the leg, done by now */
    int64_t images;
    double seconds;
    Gauges gauges;
    bool has_checksum;
} Reading;

typedef struct {
    Reading *readings;
    int count;
    int64_t steady_images; /* over all legs, like the next two */
    double steady_seconds;
    uint64_t checksum;
} Logbook;

typedef struct {
    const TrainOptions *options;
    const Course *course;
    const DeviceSet *devices;
    int workers;
    int32_t epochs;
    int64_t steady_from; /* the step with which timing starts */

    pthread_mutex_t mutex;
    Position start;       /* of the leg */
    int64_t steps, begun; /* how long it is, and how far the fastest worker has got */
    Logbook logs[MAX_DEVICES];
    int checked; /* sets of readings */

    Tally tally;      /* of all workers, until someone clears it */
    double last_loss; /* of the latest set */
    bool failed;
    Error failure;
} Board;

/* Start as {.options = ..., .course = ..., .devices = ..., .workers = ...}. */
void board_open(Board *board);
void board_close(Board *board);

void board_start_leg(Board *board, Position start, int64_t steps);

/* Posts the readings of the other processes' workers. */
void board_end_leg(Board *board);

/* For a worker that has enqueued `done` steps of the leg: how many are left. A failure or a request to stop shortens
 * the leg, but never so that a worker would miss the answers 2 and 1. Across processes it keeps its length. */
int64_t board_steps_left(Board *board, int64_t done);

/* All workers must take their readings after the same steps. */
void board_post(Board *board, int rank, const Reading *reading);

double board_images_per_second(const Board *board);
