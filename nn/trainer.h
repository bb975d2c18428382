/* Training on every device of a set.
 *
 *     trainer = trainer_create(...);     plans, allocates, compiles and uploads, or else refuses
 *     trainer_facts(trainer);            for the banner
 *     trainer_run(trainer, ...);         trains, evaluates after each epoch, checkpoints and saves
 */
#pragma once

#include "data/cache.h"
#include "nn/history.h"
#include "nn/metrics.h"
#include "nn/parameters.h"
#include "nn/recipe.h"
#include "nn/summary.h"
#include "nn/weights.h"

#include <stdatomic.h>

typedef struct {
    int64_t step, steps;      /* done, and in all */
    int32_t epoch, epochs;    /* the current one, from 1, and how many the run touches */
    double loss;              /* the mean since the last report */
    double learning_rate;     /* of the latest step */
    double images_per_second; /* since the last report */
} ProgressReport;

typedef struct {
    Recipe recipe;
    Precision precision;
    ExchangeOptions exchange;
    bool no_fusion, fuse_small; /* as in GraphSpec */
    bool reuse_features;        /* frozen layers may run once for each image, and not in every step */
    bool no_evaluation;         /* for timing */

    double flops_per_gathered_byte; /* for tests: if not 0, stands for what nn/train/sharding.c times */

    bool balance;          /* measure the workers, and share the global batch by their speed */
    const int32_t *shares; /* or share it so: `share_count` numbers, one per worker, that add up to it */
    int share_count;

    const char *init, *save, *checkpoint; /* paths, or NULL. Only the process of worker 0 writes */
    int64_t checkpoint_every;             /* in steps; 0: after each epoch. There is always one when the run ends */
    bool resume;
    ClassNames init_classes;     /* if they are not those that `init` holds */
    const SeenImages *inherited; /* what the data set was opened with, for the checkpoint; may be NULL */
    bool class_metrics;          /* fill in the result's `test` */

    /* May be NULL. Once it is true, as after a signal, the run checkpoints and ends within a few steps. */
    const atomic_bool *stop;

    /* May be NULL. Called one at a time, from any thread. Progress comes every few steps, so it must be quick. */
    void (*on_progress)(const ProgressReport *progress, void *listener);
    void (*on_epoch)(const EpochReport *report, void *listener);
    void (*on_features)(void *listener); /* from trainer_create(), before the frozen layers run */
    void *listener;
} TrainOptions;

typedef struct {
    int32_t global_batch, epochs;
    int64_t steps, first_step; /* first_step is not 0 in a resumed run */
    int32_t shares[MAX_DEVICES];
    bool batchnorm;                            /* the model has it, and its groups are the shares */
    bool sync_batchnorm;                       /* or else one group of all workers' images */
    const char *exchange;                      /* such as "ring over peer copies" */
    Renewal renewal;                           /* of the last layer of `init` */
    int32_t dropped_samples;                   /* from each epoch, with its last batch */
    size_t device_bytes;                       /* of the worker that needs most */
    CachePlan caches[SPLITS];                  /* all zero for a split that has none */
    int feature_layer;                         /* the last of the layers that ran only once, or 0 */
    double feature_seconds, whitening_seconds; /* the parts of training that come before step one */
} TrainFacts;

typedef struct {
    double images_per_second; /* of all workers, without the first steps, evaluation and checkpoints */
    double final_loss;        /* of the last step's global batch */
    double test_accuracy;     /* NaN if it was not measured */
    Evaluation test;          /* for evaluation_free() */
    int workers;
    uint64_t replica_checksums[MAX_DEVICES];
    size_t peak_device_bytes;
    double driver_calls_per_step;        /* of one worker */
    double seconds;                      /* of trainer_run(), and of those two parts */
    double input_seconds;                /* for how many of them the worst-fed worker waited for its images */
    double read_seconds, decode_seconds; /* the parts of that for the disk and for decoders; the rest is for uploads */
    int64_t steps;                       /* done so far, earlier runs included */
    bool out_of_patience;
    bool stopped; /* by `stop`. Then `save` was not written */
} TrainResult;

typedef struct Trainer Trainer;

/* `model` is resolved for the data set's classes. Copies `options` and borrows the rest. NULL on failure. */
Trainer *trainer_create(const DeviceSet *devices, const Model *model, const Dataset *dataset,
                        const TrainOptions *options, Error *error);
void trainer_free(Trainer *trainer);

/* Has a data set opened so that it holds out the same images as the run that wrote this checkpoint did. The request
 * then borrows `inherited`, which is for seen_free(). */
bool checkpoint_read_selection(const WeightsFile *file, DataRequest *request, SeenImages *inherited, Error *error);

const TrainFacts *trainer_facts(const Trainer *trainer);

/* Earlier runs of the checkpoint included. The trainer adds the epochs, and on_progress() may add the losses. */
History *trainer_history(Trainer *trainer);

/* Once. Fails if the loss stops being finite, if the replicas drift apart or if a file cannot be written. */
bool trainer_run(Trainer *trainer, TrainResult *result, Error *error);

/* After trainer_run(), on weights that are no longer needed: runs more steps with events around each operation, and
 * gives worker 0's median times. The input, the exchange and the update have rows too. For summary_free(). */
void trainer_profile(Trainer *trainer, Summary *profile);

/* Where a step's time goes on the compute streams, as means over the workers. The parts add up to the step. */
typedef struct {
    double compute_ms;       /* forward, backward and the updates that run in line with them */
    double communication_ms; /* what computing does not hide: the shortest of the waits for the exchange */
    double waiting_ms;       /* what the others wait on top of that, for the slowest */
    double input_ms;         /* idle, because the decoders or the uploads are late */
    double launch_ms;        /* idle, because the host is late */
} StepSplit;

/* Like trainer_profile(), but with events only between the graphs, so that the step keeps its speed. */
StepSplit trainer_split(Trainer *trainer);

/* Also on weights that are no longer needed: each worker's time for an image's forward and backward pass, with all of
 * them running and none waiting for another. */
void trainer_race(const Trainer *trainer, double *seconds_per_row);
