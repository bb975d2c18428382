/* How fast a split's files become fitted images on a GPU, with no model running: where a slow first epoch comes from.
 */
#pragma once

#include "data/dataset.h"
#include "runtime/device.h"

/* In images a second. */
typedef struct {
    double reading;   /* the files and nothing else, on all cores, before any other part has touched them */
    double cpu;       /* read, decoded by the CPU on all cores, and uploaded */
    double gpu;       /* read, uploaded, and decoded by the GPU as far as it can */
    double kernels;   /* the GPU's decoder alone, once the files are uploaded; NaN if it decoded none */
    double gpu_share; /* of the images, which the GPU could decode */
    double mean_file_bytes;
} DecodingRates;

/* The split is streamed from files. Each part takes about `seconds`, in batches of `rows`. Enters the device. */
bool decoding_measure(const Device *device, const Split *split, int32_t rows, double seconds, DecodingRates *rates,
                      Error *error);

/* For a forecast: what an image costs while it is not cached, by the rates of an H100 and of one core of its host. Both
 * are 0 for a split without baseline JPEGs, whose decoders' rates are not known. */
typedef struct {
    double gpu_seconds, core_seconds;
} DecodingCost;

DecodingCost decoding_cost(const Split *split);
