/* A plan in words and figures, for people. Making one needs no device. */
#pragma once

#include "nn/parameters.h"

#include <stdio.h>

typedef struct {
    char layer[64];      /* its name, or its type and line; or the bucket */
    char name[128];      /* the operation and what was fused into it, such as "conv+bias+pool+relu" */
    char shape[96];      /* such as "64x112x112 -> 128x56x56" */
    const char *pass;    /* forward, backward or update */
    bool communicates;   /* it runs on the communication stream */
    int segment;         /* of the plan */
    double flops, bytes; /* the least arithmetic and memory traffic that it needs */
    double ms;           /* in a profile only */
} OperationSummary;

typedef struct {
    char layers[144]; /* such as "conv5 to conv3" */
    int64_t values;   /* stored, so with padding */
    bool factored, read_as_fp32;
    const char *scheme;
} BucketSummary;

/* Device memory of one worker, without the data set, the communicator's buffers and the kernels' scratch. */
typedef struct {
    size_t weights_bytes, optimizer_bytes, gradients_bytes, activations_bytes, total_bytes;
} MemorySummary;

typedef struct {
    OperationSummary *operations;
    BucketSummary *buckets; /* in the order in which they leave */
    int operation_count, bucket_count;
    MemorySummary memory;
    double flops; /* of one worker's step */
} Summary;

typedef struct {
    Recipe recipe;
    int workers;
    Precision precision;
    ExchangeOptions exchange;
    bool no_fusion;
    FILE *listing; /* if not NULL, the whole graph is written to it, an operation a line */
} SummaryRequest;

/* Of worker 0's training step of a resolved model. */
bool summary_make(const Model *model, const SummaryRequest *request, Summary *summary, Error *error);
void summary_free(Summary *summary);

/* The same, of a plan that exists. */
struct Plan;
Summary summary_of(const struct Plan *plan);
