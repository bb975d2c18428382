/* Why does this machine train at the speed it does?
 *
 *     checkup.c                     measures the links, then trains for a moment on one device and on all
 *     links.c, peers.c, cards.c     each check reads those measurements, and makes one finding or none
 *     pricing.c, cures.c            what those findings cost, and what would help
 *     workload.c                    checks of the job, which account for the time that is left
 *     doctor.c                      runs them in that order, and ranks the findings */
#pragma once

#include "measure/bandwidth.h"
#include "measure/replay.h"
#include "nn/trainer.h"

/* Everything is priced twice: for the job that was examined, and for the same model under PyTorch's DDP. */
typedef enum { FRAMEWORK_OWN, FRAMEWORK_DDP, FRAMEWORKS } Framework;

typedef struct {
    const Model *model;
    const Dataset *dataset;
    bool own_data;        /* the user's, so that its speed is worth judging */
    TrainOptions options; /* of which the length, the learning rate and the callbacks are replaced */
    double load_seconds;  /* of training on all devices. 0: a moment */
    ForeignJob foreign;   /* if there is one, the model serves only to load the cards and to compare them */
} DoctorRequest;

typedef struct {
    const DoctorRequest *request;
    DeviceSet devices; /* closed by the time the checks run */
    Machine *machine;  /* as it describes itself */
    Bandwidth *bandwidth;

    /* The distinct cards, as GPUs of the machine. */
    int gpus[MAX_GPUS], gpu_count;
    char device_list[4 * MAX_DEVICES]; /* each device's, as --devices takes them */

    bool trained; /* if not, `obstacle` says why, and the next three are missing */
    StepSplit split;
    double pass_ms[MAX_GPUS]; /* forward and backward, with nothing to wait for */
    CardLog *logs;            /* for each of `gpus` */
    Error obstacle;

    bool timed;                  /* by training, or by replaying a foreign job. If not, the rest is missing */
    double alone_ms;             /* a step on the first device */
    double step_ms[FRAMEWORKS];  /* a step on all. DDP's is a forecast, unless it is the job that was examined */
    double compute_ms, input_ms; /* of a step on all: the slowest card's computing, and the wait for images */
    double read_ms, decode_ms;   /* the parts of that wait for the disk and for the decoders */
    Replay replay;
    double explained_ms[FRAMEWORKS]; /* what the findings cost, so far */
} Checkup;

typedef enum { VERDICT_FOUND, VERDICT_UNKNOWN, VERDICT_CLEAR } Verdict;
typedef struct Finding Finding;

typedef struct {
    const char *id;
    bool hardware; /* as opposed to the model, the data or the batch size */
    void (*look)(const Checkup *checkup, Finding *finding);
    const char *advice;
    const char *repair; /* in a few words, for the list of cures; NULL if there is none */
} Check;

struct Finding {
    const Check *check;
    Verdict verdict;
    bool gpus[MAX_GPUS];   /* at fault; none if it is the whole machine or the workload */
    char *message;         /* the evidence, or why there is none. NULL if clear */
    const char *advice;    /* the check's, unless the evidence calls for other advice */
    double ms[FRAMEWORKS]; /* that it costs a step once the findings before it are cured. NaN if that is unknown */

    /* For pricing: the described machine with a fault that it does not show, and without one that it does. Either may
     * be NULL. */
    Machine *with, *without;
    double gain[FRAMEWORKS]; /* the factor by which curing this alone would raise the speed */
};

typedef struct {
    const char *id;
    const Check *finding; /* that it answers; may be NULL */
    char *description;
    double gain[FRAMEWORKS]; /* the factor by which the images per second would grow. NaN where it does not apply */
    bool needed;             /* without it, DDP does not work */
} Cure;

enum { CHECKS = 14 };

typedef struct {
    Checkup checkup;
    Finding findings[CHECKS]; /* those that were found, costliest first; then the unknown; then the clear */
    Cure *cures;              /* greatest gain first */
    int cure_count;
} Diagnosis;

/* Closes the devices, also on failure, since pricing needs the simulator. Borrows the request. NULL on failure. */
Diagnosis *doctor_examine(DeviceSet *devices, const DoctorRequest *request, Error *error);
void diagnosis_free(Diagnosis *diagnosis);
