/* Running saved weights over a split, shared among the devices of a set. */
#pragma once

#include "data/dataset.h"
#include "nn/metrics.h"
#include "nn/weights_file.h"
#include "runtime/device.h"

typedef struct {
    const Model *model; /* resolved */
    const WeightsFile *weights;
    const Split *split;
    Normalization normalization;
    Precision precision;
    int32_t batch; /* per worker, at most */
    bool tta;

    int top; /* how many predictions to keep of each image */

    /* The number of classes, which is 0 if the split has no true labels, and the label sets of a Dataset. */
    int classes;
    const uint8_t *label_sets;
    int32_t label_set_count;
} Inference;

/* Call evaluation_free() after a failure too. */
bool inference_run(const DeviceSet *devices, const Inference *inference, Evaluation *score, Error *error);
