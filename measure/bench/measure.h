/* Timing a workload as training would run it: from a CUDA graph, back to back for long enough that the clock settles
 * under the power limit, and on so many copies of its tensors in turn that none is still in the L2 cache.
 * The device's context must be current. */
#pragma once

#include "measure/bench/workload.h"
#include "runtime/device.h"

typedef struct {
    double ms;    /* the median over nine rounds */
    double error; /* the largest among sampled results, as a share of the largest of them */
    bool correct; /* rounding explains that error */
} Measurement;

/* Compiles the kernels of all workloads side by side, which measure_workload() would do one by one. */
bool measure_prepare(const Device *device, const WorkloadList *workloads, Error *error);

/* Runs it for `seconds`, after a warm-up of a third as long. */
bool measure_workload(const Device *device, const Workload *workload, double seconds, Measurement *result,
                      Error *error);

/* What no kernel can beat. */
typedef struct {
    double copy_bytes_per_second; /* read plus written, measured */
    double flops_per_second;      /* the data sheet's rate per SM at the highest clock; NAN where either is unknown */
} Ceiling;

bool measure_ceiling(const Device *device, Precision precision, Ceiling *ceiling, Error *error);

/* The time that the lower of the two ceilings allows, over the time taken. */
double ceiling_share(Ceiling ceiling, const Workload *workload, double ms);
