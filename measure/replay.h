/* Someone else's job, known only by the size of its gradients and the time of its step on one GPU.
 *
 * Its traffic is replayed on the open devices, real or simulated, as PyTorch's DistributedDataParallel (DDP) sends it.
 * Its computing is not: the step is put together from the replay's times.
 *
 *     compute    | forward: a third | backward: buckets complete at an even pace |
 *     links                              | bucket | bucket | bucket | ... | bucket |
 */
#pragma once

#include "nn/parameters.h"

typedef struct {
    int64_t gradient_bytes; /* 0: there is no such job */
    int64_t input_bytes;    /* uploaded to each GPU in each step */
    double step_ms;
} ForeignJob;

typedef struct {
    double step_ms;
    double exchange_ms; /* of all buckets, with nothing else on the links */
    double upload_ms;   /* of the slowest GPU's input, while all upload */
} Replay;

/* `compute_ms` is the job's step on the slowest of the devices. Of the options, SYNC_CHIEF sends the buckets through a
 * parameter server, and SYNC_NONE sends none. */
bool replay_run(const DeviceSet *devices, const ForeignJob *job, const ExchangeOptions *options, double compute_ms,
                Replay *replay, Error *error);
