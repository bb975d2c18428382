/* Runs the step of worker.c again with a timed event after each of its parts, so that every moment of a compute stream
 * belongs to exactly one lap. The steps are real, so they change the weights. */
#pragma once

#include "nn/trainer.h"

enum { TIMED_STEPS = 9 };

typedef enum { LAP_BEGIN, LAP_AWAIT, LAP_COMPUTE, LAP_SUBMIT, LAP_FINISH } LapKind;

typedef struct {
    LapKind kind;
    int index;      /* the operation, or the bucket */
    double ms;      /* from the end of the lap before */
    double idle_ms; /* the part of that in which the host had not enqueued it yet */
} Lap;

typedef struct {
    Lap *laps; /* [TIMED_STEPS][step_laps] */
    int step_laps;
    double input_ms; /* for which the loader kept the device waiting, in all */
} Stopwatch;

/* One for each worker. A lap of computing is one operation, launched on its own, or else one graph. */
Stopwatch *stopwatches_run(Trainer *trainer, bool by_operation);
void stopwatches_free(Stopwatch *watches, int workers);
