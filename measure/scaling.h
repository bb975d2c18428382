/* Measures how training speed grows with the number of workers.
 *
 * The runs are interleaved: each round goes through every worker count and scheme once. So a card that warms up, or a
 * neighbour that starts a job, widens every row's spread instead of making the later rows look slow. */
#pragma once

#include "nn/trainer.h"

/* Over the repeats. The standard deviation of a single run is 0. */
typedef struct {
    double mean, deviation;
} Spread;

typedef struct {
    Sync sync;
    int workers;
    int32_t batch; /* per worker */
    Spread images_per_second, seconds;
    StepSplit split; /* the mean over the repeats, each from a few more steps after its run */

    /* Against the fastest row with the fewest workers, so that schemes compare. Efficiency is per worker. */
    double speedup, efficiency;
    double share_of_independent; /* of the speed of SYNC_NONE on as many workers; NaN if that was not measured */

    double celsius, clock_mhz; /* of the hottest card, and the lowest mean clock; NaN where no card tells */
    unsigned throttle;         /* THROTTLE_ flags */
} ScalingRow;

typedef struct {
    TrainOptions options; /* A length in epochs is timed whole; one in steps, once it runs steadily */
    const int *workers;   /* ascending; each count runs on the first devices of the set */
    const Sync *syncs;
    int worker_counts, sync_count, repeats;
    int32_t global_batch; /* not 0: shared among the workers, rounded up, in place of the recipe's batch for each */
    bool no_split;        /* leaves out the further steps that the rows' `split` needs */

    void (*on_run)(const ScalingRow *row, int runs_done, int runs, void *listener); /* before each; may be NULL */
    void *listener;
} ScalingRequest;

typedef struct {
    ScalingRow *rows; /* scheme by scheme; for free(), also after a failure */
    int row_count, repeats;
} Scaling;

bool scaling_measure(const DeviceSet *devices, const Model *model, const Dataset *dataset,
                     const ScalingRequest *request, Scaling *scaling, Error *error);

/* The row with the fewest workers that is not clearly slower than the fastest. Independent jobs train no shared model,
 * so they are chosen only if nothing else was measured. */
const ScalingRow *scaling_choose(const Scaling *scaling);

/* Fills in the rows' speed-up, efficiency and share from their speeds. */
void scaling_compare(Scaling *scaling);

Spread spread_of(const double *values, int count);
