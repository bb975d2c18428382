/* A model's parameters and the optimizer's state for them on the host, laid out as on a device. */
#pragma once

#include "nn/plan/storage.h"

typedef enum { ARRAY_WEIGHTS, ARRAY_VELOCITY, ARRAY_VARIANCE, ARRAY_STATISTICS, ARRAY_COUNT } StateArray;

typedef struct {
    const Model *model;
    const Storage *storage;
    float *arrays[ARRAY_COUNT]; /* NULL for optimizer state that is absent, which stands for zeros */
    uint16_t *rounded;          /* NULL until snapshot_round() */
} Snapshot;

/* All zeros, with the state that `optimizer` keeps, unless that is NULL. Borrows the model and the storage. */
Snapshot snapshot_create(const Model *model, const Storage *storage, const Optimizer *optimizer);
void snapshot_free(Snapshot *snapshot);

bool optimizer_keeps(const Optimizer *optimizer, StateArray array);
int64_t array_values(const Storage *storage, StateArray array);

/* Gives first values to the parameters from number `first` on. They depend on nothing but the seed and the model. */
void snapshot_draw(Snapshot *snapshot, uint64_t seed, int first);

/* One parameter's part of an array, from and to PyTorch's layout. */
void snapshot_set(Snapshot *snapshot, StateArray array, int parameter, const float *values);
void snapshot_get(const Snapshot *snapshot, StateArray array, int parameter, float *values);

bool snapshot_is_finite(const Snapshot *snapshot);

/* Makes the bf16 copy of the weights. */
void snapshot_round(Snapshot *snapshot);
