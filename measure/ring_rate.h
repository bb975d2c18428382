/* What a ring through the host really carries: bytes per second on each edge, in an all-reduce.
 * That is less than the links' raw rate, and less again while the GPUs compute. Both need two devices or more. */
#pragma once

#include "nn/trainer.h"

bool ring_rate_idle(const DeviceSet *devices, double *rate, Error *error);

/* While every device trains the model by itself, competing for its memory and its SMs as a backward pass does. */
bool ring_rate_busy(const DeviceSet *devices, const Model *model, const Dataset *dataset, TrainOptions options,
                    double *rate, Error *error);
