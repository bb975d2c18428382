/* A model made ready on one device: its memory, and a pass for each split, planned, compiled and recorded.
 * The passes never run at once, so their activations share one pool. Calls need the device's context current. */
#pragma once

#include "nn/graph/plan.h"
#include "nn/snapshot.h"
#include "runtime/program.h"

typedef struct {
    const Model *model;
    const ParameterTable *parameters;
    const Split *train, *validation, *test; /* NULL where that pass is not wanted */
    GraphSpec graph;                        /* of the training pass; the others take what applies */
    LoaderSpec loader;                      /* likewise; the net fills in the split and the layout */

    /* The tables of cu/loss.h, on the host, or NULL. Only training is weighted. */
    const float *class_weights; /* one for each of the model's outputs */
    const uint8_t *label_sets;
    int32_t label_set_count;
} NetSpec;

typedef struct {
    Plan plan;
    Loader *loader;
    Span *op_launches;   /* for each operation */
    CUgraphExec *graphs; /* for each segment; NULL for those of the communication stream */
} Pass;

/* What the device adds to, and the host reads and clears. */
typedef struct {
    Tally tally;
    uint64_t checksum;
} StepMetrics;

typedef struct {
    NetSpec spec;
    Pass train, validation, test;
    CUstream stream;
    Program *program;
    Span set_steps, checksum; /* launches */

    Arena arena;                /* holds all of the following */
    float *arrays[ARRAY_COUNT]; /* NULL where the table has no such array */
    uint16_t *rounded;
    char *pool, *lasting;
    float *class_weights;
    uint8_t *label_sets;
    StepState *steps[STREAM_COUNT];
    StepMetrics *metrics;
} Net;

/* Borrows what the spec points to. NULL on failure. */
Net *net_create(const Device *device, const NetSpec *spec, Error *error);
void net_free(Net *net);

/* What net_create() would allocate. Touches no device. */
size_t net_bytes(Target target, const NetSpec *spec);

Binding net_binding(const Net *net, const Pass *pass);

/* Of the arrays that the snapshot has. Done when they return. */
void net_upload(Net *net, const Snapshot *snapshot);
void net_download(const Net *net, Snapshot *snapshot);

/* The weights that evaluation reads and that a run saves: their moving average, if one is kept. */
static inline float *net_result(const Net *net) {
    return net->arrays[net->arrays[ARRAY_AVERAGE] ? ARRAY_AVERAGE : ARRAY_WEIGHTS];
}
void net_download_result(const Net *net, Snapshot *snapshot);

/* The rest only enqueues. A pass is net_begin() and then each of its segments. */
void net_begin(Net *net, const Pass *pass, const StepState *state);

/* Gives the kernels of one stream a step's state. net_begin() does it for the compute stream. */
void net_set_step(const Net *net, StreamKind kind, const StepState *state, CUstream stream);

/* The forward and the backward pass, without any exchange. That is all there is to an evaluation pass. */
void net_compute(Net *net, const Pass *pass);

/* Adds to the metrics a checksum of the parameters, in the precision in which kernels read them. */
void net_checksum(Net *net);

/* Copies the metrics to pinned memory, and clears them. */
void net_read_metrics(Net *net, StepMetrics *pinned);

static inline void tally_add(Tally *total, Tally part) {
    total->loss += part.loss;
    total->correct += part.correct;
    total->samples += part.samples;
}
