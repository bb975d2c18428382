/* Running saved weights over a split, shared among the devices of a set. */
#pragma once

#include "data/dataset.h"
#include "nn/weights_file.h"
#include "runtime/device.h"

typedef struct {
    const Model *model; /* resolved */
    const WeightsFile *weights;
    const Split *split;
    Normalization normalization;
    Precision precision;
    int32_t batch; /* per worker, at most */

    float *probabilities; /* NULL, or room for [split->count][model->outputs], which is filled in the split's order */
} Inference;

typedef struct {
    double loss, accuracy; /* NaN of an empty split */
    int64_t samples;
} Evaluation;

bool inference_run(const DeviceSet *devices, const Inference *inference, Evaluation *score, Error *error);
