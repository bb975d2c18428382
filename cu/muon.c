#include "cu/muon.h"

#include "cu/reference.h"

static void move_velocity(const MuonArgs *muon) {
    double squares[2 * MUON_PARTS] = {0};
    for (int64_t i = 0; i < muon->count; i++) {
        muon->update.velocity[i] = muon->momentum * muon->update.velocity[i] + muon_gradient(muon, i);
        double direction = muon_direction(muon, i), weight = muon->update.weights[i];
        squares[i / MUON_THREADS % MUON_PARTS] += direction * direction;
        squares[i / MUON_THREADS % MUON_PARTS + MUON_PARTS] += weight * weight;
    }
    for (int i = 0; i < 2 * MUON_PARTS; i++) muon->squares[i] = (float)squares[i];
}

static void write_direction(const MuonArgs *muon) {
    float norm = muon_norm(muon, false);
    for (int64_t i = 0; i < muon->count; i++) {
        float value = muon_direction(muon, i) / norm;
        reference_store(muon->matrix, muon->precision, i, 1, &value);
    }
}

static void move_weights(const MuonArgs *muon) {
    float norm = muon_norm(muon, true);
    for (int64_t i = 0; i < muon->count; i++)
        muon_step(muon, i, reference_value_at(muon->matrix, muon->precision, i), norm);
    if (muon->update.rounded)
        reference_store(muon->update.rounded, PRECISION_BF16, 0, muon->count, muon->update.weights);
}

static void muon_reference(const void *args) {
    const MuonArgs *muon = args;
    if (muon->stage == MUON_MOMENTUM) move_velocity(muon);
    else if (muon->stage == MUON_DIRECTION) write_direction(muon);
    else move_weights(muon);
}

void muon_launch(LaunchList *list, const MuonArgs *args) {
    enum { VALUES_PER_THREAD = 4 };
    if (list->target.tier == TIER_CPU) {
        double arrays = args->stage == MUON_MOMENTUM ? 4 : 3;
        launch_reference(list, "muon", muon_reference, args, sizeof *args)->bytes =
            arrays * (double)args->count * sizeof(float);
        return;
    }
    Launch *launch = launch_kernel(list, "cu/muon.cu", "muon", args, sizeof *args);
    int64_t blocks = divide_up(args->count, (int64_t)MUON_THREADS * VALUES_PER_THREAD);
    launch->grid[0] = args->stage == MUON_MOMENTUM ? MUON_PARTS : (uint32_t)blocks;
    launch->threads = MUON_THREADS;
    DEFINES(launch, {"THREADS", MUON_THREADS}, {"STAGE", args->stage}, {"BF16", args->precision == PRECISION_BF16});
}
