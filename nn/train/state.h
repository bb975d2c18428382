/* The trainer's insides, for the files of this folder. setup.c builds them and run.c runs them, interval by interval.
 * All that is declared here is for the main thread, between intervals. */
#pragma once

#include "nn/caches.h"
#include "nn/train/worker.h"

struct Trainer {
    const DeviceSet *devices;
    const Model *model;
    const Dataset *dataset;
    TrainOptions options;
    TrainFacts facts;

    Schedule schedule;
    Position position;
    History history;
    Split features[SPLITS]; /* what the nets read in place of images, if frozen layers ran once. They own only their
                               slots */
    Snapshot best;          /* under keep_best, once there is a best epoch. Whole only in the process of worker 0 */

    ParameterTable parameters;
    Replicas replicas;
    Caches caches;
    Communicator *communicator; /* NULL where the workers exchange nothing */
    char exchange[160];         /* in words */
    Worker workers[MAX_DEVICES];
    Progress progress;
};

/* save.c. All processes gather the state, which is true in the one that has worker 0. There a draft then gets that
 * worker's parameters, for a checkpoint with all their state. */
bool trainer_gather(Trainer *trainer);
bool trainer_draft(Trainer *trainer, bool checkpoint, Safetensors *draft, Error *error);
bool trainer_save(Trainer *trainer, Error *error);

/* Also in save.c. Keeps the present weights as the best, and puts the best back on every device. */
void trainer_keep_best(Trainer *trainer);
void trainer_restore_best(Trainer *trainer);

/* checkpoint.c. Resuming checks that the file continues this run, and takes its position, shares and history. */
bool checkpoint_write(Trainer *trainer, Error *error);
bool checkpoint_resume(Trainer *trainer, const WeightsFile *file, Error *error);

/* features.c. The first gives the last layer that need run only once for each image, or 0. The second runs the layers
 * up to facts.feature_layer, and has `spec` start from their results. */
int features_plan(const Trainer *trainer, const NetSpec *spec);
bool features_compute(Trainer *trainer, NetSpec *spec, Snapshot *start, Error *error);

/* sharding.c. Sets how much of each factored bucket in trainer->parameters is sharded. */
bool shard_factors(Trainer *trainer, Error *error);

/* balance.c. Times the replicas' nets, spoiling their state, and shares the global batch so that they finish together.
 */
void balance_measure(const Trainer *trainer, int32_t *shares);
