/* The parameter table: where each parameter lies, whether and how it is trained, and which of them travel together.
 * Snapshots, checkpoints, the update and its sharding all follow from it.
 *
 * All parameters share one flat order, in the weights, the gradients and the optimizer's state alike:
 *
 *     | last layers' weights | ... | first layers' | biases and scales | a wide linear layer | frozen | statistics |
 *     '---------- buckets whose gradients are stored -----------------'-- factored buckets --'
 *
 * The gradients end after the first part, and the optimizer's state after the second. Everything is padded with zeros
 * to whole vectors. */
#pragma once

#include "comm/collectives.h"
#include "nn/model.h"
#include "nn/recipe.h"

typedef enum { SYNC_AUTO, SYNC_RING, SYNC_CHIEF, SYNC_DDP, SYNC_NONE } Sync;

typedef struct {
    Sync sync;
    TransportChoice transport;
    bool no_overlap;
    size_t piece_bytes; /* the most that one copy moves. 0: the default */
} ExchangeOptions;

/* How a bucket's gradients become the same new weights on all workers. nn/graph/distribute.c explains each. */
typedef enum { SCHEME_LOCAL, SCHEME_ALL_REDUCE, SCHEME_SHARDED, SCHEME_CHIEF, SCHEME_FACTORS } Scheme;

/* A run of the flat order that travels together. `first` and `count` are multiples of VECTOR. */
typedef struct {
    int64_t first, count;
    bool read_as_fp32; /* biases and scales: kernels read the weights themselves, never their bf16 copy */
    bool factored;     /* one linear layer's weights, whose gradient, dy^T x, need never be stored */
    Scheme scheme;
    Collective all_reduce; /* of SCHEME_ALL_REDUCE */

    /* Of its first `sharded` values, each worker updates only its own chunk. That is all of SCHEME_SHARDED, and as many
     * rows of SCHEME_FACTORS as nn/train/sharding.c finds time for. */
    int64_t sharded;
} Bucket;

/* What the optimizer treats parameters differently by, like PyTorch's parameter groups. */
typedef struct {
    float rate_scale, weight_decay;
    bool muon; /* each matrix takes Muon's step, by itself */
} ParameterGroup;

/* Value [row][channel][pixel] of a parameter is at first + row * row_pitch + pixel * channel_pitch + channel. */
typedef struct {
    int64_t first;
    int32_t rows, row_pitch, channel_pitch;
    int bucket; /* -1 unless it is trained */
    ParameterGroup group;
} ParameterSlot;

/* The arrays in the flat order. The first is the parameters themselves, and the last their moving average. */
typedef enum { ARRAY_WEIGHTS, ARRAY_VELOCITY, ARRAY_VARIANCE, ARRAY_AVERAGE, ARRAY_COUNT } StateArray;

/* Who shares a run. */
typedef struct {
    int count;
    bool span_hosts;
    int32_t most_rows; /* that any of them has in a batch */
} Workers;

typedef struct {
    const Model *model;
    Recipe recipe;
    Workers workers;
    ParameterSlot *slots; /* one for each of the model's parameters */
    Bucket *buckets;      /* in the order in which the backward pass completes them */
    int bucket_count;
    int64_t gradient_values, trained_values, first_statistic, values; /* where the parts of the order end */
    bool local;                                                       /* each worker keeps its gradients to itself */
    bool overlapped; /* buckets leave one by one, while the backward pass goes on */
} ParameterTable;

/* Fails if a pattern of `recipe->freeze` matches nothing, or if nothing is left to train. */
bool parameters_check_frozen(const Model *model, const Recipe *recipe, Error *error);

/* A pure function, so that the order of sums never depends on timing. Borrows the model. */
ParameterTable parameters_plan(const Model *model, const Recipe *recipe, const ExchangeOptions *exchange,
                               Workers workers);

/* Whether workers may share the update. Clipping needs the norm of the whole gradient, and Muon whole matrices. */
bool parameters_can_shard(const ParameterTable *table);

/* For weights that are only read. */
ParameterTable parameters_plan_untrained(const Model *model);
void parameters_free(ParameterTable *table);

/* How long an array is. 0 if the table's recipe has no use for it. */
int64_t array_values(const ParameterTable *table, StateArray array);

static inline int64_t slot_values(const ParameterSlot *slot) { return (int64_t)slot->rows * slot->row_pitch; }
static inline bool array_holds(const ParameterTable *table, StateArray array, int parameter) {
    return table->slots[parameter].first < array_values(table, array);
}

/* For the banner, such as "sharded update" or "ring". */
const char *bucket_scheme_name(const ParameterTable *table, const Bucket *bucket);
