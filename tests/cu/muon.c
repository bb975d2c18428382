#include "cu/muon.h"
#include "tests/cu/harness.h"
#include "tests/cu/naive.h"

#include <math.h>

static const struct {
    MuonStage stage;
    int count;
    const char *words;
} cases[] = {
    {MUON_MOMENTUM, 40008, "momentum clip"}, {MUON_MOMENTUM, 64, "momentum"},
    {MUON_DIRECTION, 2056, "momentum clip"}, {MUON_UPDATE, 2056, "momentum decay slowed average rescale"},
    {MUON_UPDATE, 64, "momentum"},
};

/* A stage leaves some of the update's arrays alone, so the bf16 copy is given to the last only. */
static void lay_out(Trial *trial, int index) {
    int count = cases[index].count;
    const char *words = cases[index].words;
    trial_name(trial, "stage %d of %d: %s", cases[index].stage, count, words);
    MuonArgs args = {cases[index].stage,
                     trial_floats(trial, "gradient", count, -1.3F, 1.3F),
                     count,
                     .precision = trial->precision,
                     .momentum = 0.6F,
                     .gain = 1.5F,
                     .weight_norm = has_word(words, "rescale") ? 9 : 0};
    if (args.stage == MUON_MOMENTUM)
        args.squares = trial_output(trial, "squares", VALUE_FP32, (int64_t)2 * MUON_PARTS, 1e-5);
    else args.squares = trial_floats(trial, "squares", (int64_t)2 * MUON_PARTS, 0, 0.5F);
    if (args.stage == MUON_DIRECTION)
        args.matrix = trial_output(trial, "matrix", trial_type(trial), count, trial_rounding(trial));
    if (args.stage == MUON_UPDATE) args.matrix = trial_input(trial, "matrix", (Shape){1, 1, 1, count}, count);
    else trial->precision = PRECISION_FP32;
    args.update = trial_update(trial, count, words);
    trial->precision = args.precision;
    muon_launch(trial_launches(trial), &args);
}

static void naive(const void *args) {
    const MuonArgs *muon = args;
    const Update *update = &muon->update;
    double squares[2] = {0}, rate = (double)update->step->learning_rate * update->rate_scale;
    for (int i = 0; i < 2 * MUON_PARTS; i++) {
        if (muon->stage == MUON_MOMENTUM) muon->squares[i] = 0;
        squares[i / MUON_PARTS] += muon->squares[i];
    }
    for (int64_t i = 0; i < muon->count; i++) {
        float gradient = muon->gradient[i] * (update->clip ? *update->clip : 1), weight = update->weights[i];
        if (muon->stage == MUON_MOMENTUM) update->velocity[i] = 0.6F * update->velocity[i] + gradient;
        float direction = gradient + 0.6F * update->velocity[i];
        if (muon->stage == MUON_MOMENTUM) {
            muon->squares[i / 256 % MUON_PARTS] += direction * direction;
            muon->squares[i / 256 % MUON_PARTS + MUON_PARTS] += weight * weight;
        } else if (muon->stage == MUON_DIRECTION) {
            naive_store(muon->matrix, muon->precision, i, direction / sqrt(squares[0]));
        } else {
            double kept = (muon->weight_norm ? 9 / sqrt(squares[1]) : 1) * (1 - rate * update->optimizer.weight_decay);
            update->weights[i] =
                (float)(kept * weight - rate * 1.5 * reference_value_at(muon->matrix, muon->precision, i));
            if (update->rounded) naive_store(update->rounded, PRECISION_BF16, i, update->weights[i]);
            if (update->average) update->average[i] = 0.8F * update->average[i] + 0.2F * update->weights[i];
        }
    }
}

const Family muon_family = {"muon", COUNT_OF(cases), lay_out, naive};

FAMILY_TESTS(muon)
