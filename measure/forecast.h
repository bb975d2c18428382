/* Predicts training speed on a described machine. There is no formula: the real trainer runs a few steps on the
 * simulator's virtual clock, with the arithmetic switched off.
 *
 * A description knows its links far better than its GPUs. So where the speed of one GPU is known, the described compute
 * rates are first scaled until one worker, with nothing to wait for, reaches it. */
#pragma once

#include "measure/replay.h"
#include "measure/scaling.h"
#include "nn/trainer.h"

typedef struct {
    const Machine *machine;
    const char *devices; /* which of its GPUs, such as "0,2"; NULL for all */
    TrainOptions options;
    const int *workers; /* ascending */
    int worker_counts;

    /* For each count, the images per second of a GPU of speed 1 beside that many busy neighbours. 0: as described. */
    const double *one_gpu;

    /* What ring_rate_idle() and ring_rate_busy() gave on all the machine's GPUs. Its links are fitted to them. 0: as
     * described. */
    double host_rate, busy_host_rate;

    /* May be NULL. Keeps the factor that scales the compute rates, for later forecasts of the same model and GPUs.
     * Start it at 0. */
    double *speed;

    /* If not NULL, this job is replayed, and the model, the data set and `one_gpu` are not used. */
    const ForeignJob *foreign;
} ForecastRequest;

/* No device set may be open. A row holds one whole epoch: its seconds, and its images over them. `alone` gets each
 * row's images per second of one worker that waits for nothing. The rows are for free(), also after a failure. */
bool forecast_run(const Model *model, const Dataset *dataset, const ForecastRequest *request, Scaling *forecast,
                  double *alone, Error *error);

/* One row for a foreign job whose slowest GPU computes for `compute_ms`, replayed on the open devices. It has no epoch.
 */
bool forecast_replay(const DeviceSet *devices, const ForeignJob *job, const TrainOptions *options, double compute_ms,
                     ScalingRow *row, Error *error);

/* For free(): the machine as the open devices see it, with a GPU for each, below its card as a switch. */
Machine *forecast_machine_of(const DeviceSet *devices);

/* What a ring through the host really carries: bytes per second on each edge, in an all-reduce.
 * That is less than the links' raw rate, and less again while the GPUs compute. Both need two devices or more. */

bool ring_rate_idle(const DeviceSet *devices, double *rate, Error *error);

/* While every device trains the model by itself, competing for its memory and its SMs as a backward pass does. */
bool ring_rate_busy(const DeviceSet *devices, const Model *model, const Dataset *dataset, TrainOptions options,
                    double *rate, Error *error);
