/* Reads a device's loss and clock without making it wait. A mark on the compute stream copies the metrics to the host
 * and records an event. The host looks at it only when it runs out of marks, by which time later steps are queued
 * behind it; and that is also what keeps the host from running ahead without bound. */
#pragma once

#include "nn/train/progress.h"

enum { METER_MARKS = 4 };

typedef struct {
    Net *net;
    Progress *progress;
    int rank;
    CUevent events[METER_MARKS];
    Reading readings[METER_MARKS];
    StepMetrics *pinned;  /* [METER_MARKS] */
    int64_t made, posted; /* marks */
} Meter;

/* All need the net's context current. */
Meter meter_create(Net *net, Progress *progress, int rank);
void meter_free(Meter *meter);

/* Starts the clock. */
void meter_start(Meter *meter);

/* The meter fills in the reading's seconds and metrics, and posts it on the progress some time later. */
void meter_mark(Meter *meter, Reading reading);

/* Waits for every mark, and posts it. */
void meter_finish(Meter *meter);
