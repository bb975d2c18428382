/* Muon, Keller Jordan's optimizer for weight matrices. It takes SGD's Nesterov direction, makes that matrix nearly
 * orthogonal, and steps along the result. These kernels come before and after the matrix products that do so:
 *
 *     momentum    moves the velocity, and sums the squares of the direction and of the weights
 *     direction   writes the direction divided by its Frobenius norm
 *     update      moves the weights by the matrix that the products made of it */
#pragma once

#include "cu/update.h"

typedef enum { MUON_MOMENTUM, MUON_DIRECTION, MUON_UPDATE } MuonStage;

/* Each sum is left in this many parts, whatever the card, which take turns at runs of MUON_THREADS values. */
enum { MUON_PARTS = 128, MUON_THREADS = 256 };

typedef struct {
    MuonStage stage;
    const float *gradient;
    int64_t count;
    float *squares; /* [2][MUON_PARTS]: of the direction, then of the weights */
    void *matrix;
    Precision precision; /* of the matrix */
    float momentum;
    float gain;        /* of the step */
    float weight_norm; /* the Frobenius norm that the weights are brought to before the step; 0 leaves them */
    Update update;
} MuonArgs;

SHARED_INLINE float muon_gradient(const MuonArgs *muon, int64_t i) {
    return muon->update.clip ? *muon->update.clip * muon->gradient[i] : muon->gradient[i];
}

/* Once the velocity has moved. */
SHARED_INLINE float muon_direction(const MuonArgs *muon, int64_t i) {
    return muon_gradient(muon, i) + muon->momentum * muon->update.velocity[i];
}

SHARED_INLINE float muon_norm(const MuonArgs *muon, bool of_weights) {
    float sum = 0;
    for (int i = 0; i < MUON_PARTS; i++) sum += muon->squares[of_weights * MUON_PARTS + i];
    return sqrtf(sum) + 1e-7F;
}

/* Returns the new weight. `norm` is that of the old ones. Decay is decoupled, as in AdamW. */
SHARED_INLINE float muon_step(const MuonArgs *muon, int64_t i, float direction, float norm) {
    const Update *update = &muon->update;
    float rate = update->step->learning_rate * update->rate_scale, weight = update->weights[i];
    if (muon->weight_norm > 0) weight *= muon->weight_norm / norm;
    weight -= rate * (update->optimizer.weight_decay * weight + muon->gain * direction);
    if (update->average) update->average[i] = moving_average(update->average[i], weight, update->optimizer.ema_decay);
    return update->weights[i] = weight;
}

#ifndef __CUDACC_RTC__
void muon_launch(LaunchList *list, const MuonArgs *args);
#endif
