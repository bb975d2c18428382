/* Why does this machine train at the speed it does?
 *
 *     checkup.c    measures the links, then trains for a moment on one device and on all
 *     links.c, peers.c, cards.c, workload.c    each check reads those measurements, and makes one finding or none
 *     doctor.c     prices the findings, and ranks them
 *
 * What a fault costs depends on how much of it computing hides. So it is not reckoned by a formula, but forecast: the
 * trainer runs on a description of this machine with the fault, and on one without. */
#pragma once

#include "measure/bandwidth.h"
#include "nn/trainer.h"

typedef struct {
    const Model *model;
    const Dataset *dataset;
    bool own_data;        /* the user's, so that its speed is worth judging */
    TrainOptions options; /* of which the length, the learning rate and the callbacks are replaced */
    double load_seconds;  /* of training on all devices. 0: a moment */
} DoctorRequest;

typedef struct {
    const DoctorRequest *request;
    DeviceSet devices; /* closed by the time the checks run */
    Machine *machine;  /* as it describes itself */
    Bandwidth *bandwidth;

    /* The distinct cards, as GPUs of the machine. */
    int gpus[MAX_GPUS], gpu_count;
    char device_list[4 * MAX_DEVICES]; /* each device's, as --devices takes them */

    bool trained; /* if not, `obstacle` says why, and the rest is missing */
    Error obstacle;
    double alone_ms, step_ms; /* a step on the first device, and on all */
    double input_ms;          /* of a step on all */
    StepSplit split;
    double pass_ms[MAX_GPUS]; /* forward and backward, with nothing to wait for */
    CardLog *logs;            /* for each of `gpus` */

    double hardware_ms; /* what the findings about hardware cost, so far */
} Checkup;

typedef enum { VERDICT_FOUND, VERDICT_UNKNOWN, VERDICT_CLEAR } Verdict;
typedef struct Finding Finding;

typedef struct {
    const char *id;
    bool hardware; /* as opposed to the model, the data or the batch size */
    void (*look)(const Checkup *checkup, Finding *finding);
    const char *advice;
} Check;

struct Finding {
    const Check *check;
    Verdict verdict;
    bool gpus[MAX_GPUS]; /* at fault; none if it is the whole machine or the workload */
    char *message;       /* the evidence, or why there is none. NULL if clear */
    double ms;           /* that it costs a step. NaN if that is unknown */

    /* For pricing. NULL: the machine as described. */
    Machine *with, *without;
};

enum { CHECKS = 14 };

typedef struct {
    Checkup checkup;
    Finding findings[CHECKS]; /* those that were found, dearest first; then the unknown; then the clear */
} Diagnosis;

/* Closes the devices, also on failure, since pricing needs the simulator. Borrows the request. NULL on failure. */
Diagnosis *doctor_examine(DeviceSet *devices, const DoctorRequest *request, Error *error);
void diagnosis_free(Diagnosis *diagnosis);
