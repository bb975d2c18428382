/* A model's parameters and the optimizer's state for them on the host, laid out as on a device. */
#pragma once

#include "data/dataset.h"
#include "nn/parameters.h"

typedef struct {
    const Model *model;
    const ParameterTable *parameters;
    float *arrays[ARRAY_COUNT]; /* NULL for state that is absent */
    uint16_t *rounded;          /* NULL until snapshot_round() */
} Snapshot;

/* All zeros: the weights and, `with_state`, every other array that the table has. Borrows the table. */
Snapshot snapshot_create(const ParameterTable *parameters, bool with_state);
void snapshot_free(Snapshot *snapshot);

static inline bool snapshot_holds(const Snapshot *snapshot, StateArray array, int parameter) {
    return snapshot->arrays[array] && array_holds(snapshot->parameters, array, parameter);
}

/* Gives first values to the parameters from number `first` on. They depend on nothing but the seed and the model. */
void snapshot_draw(Snapshot *snapshot, uint64_t seed, int first);

/* Sets the filters of `init=whiten` from a sample of the training images. */
void snapshot_whiten(Snapshot *snapshot, const Split *split, const Normalization *normalization);

/* One parameter's part of an array, from and to PyTorch's layout. */
void snapshot_set(Snapshot *snapshot, StateArray array, int parameter, const float *values);
void snapshot_get(const Snapshot *snapshot, StateArray array, int parameter, float *values);

/* If the table keeps a moving average, starts it as a copy of the weights. */
void snapshot_start_average(Snapshot *snapshot);

bool snapshot_is_finite(const Snapshot *snapshot);

/* Makes the bf16 copy of the weights. */
void snapshot_round(Snapshot *snapshot);
