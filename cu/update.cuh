// The optimizer's step for COUNT (2 or 4) neighbouring parameters, the first of them at a multiple of COUNT:
//
//     UpdateRule rule = update_rule(&update);                            once
//     Parameters<4> parameters = load_parameters<4>(update, first);      for several runs, to keep loads in flight
//     update_parameters(update, rule, first, parameters, gradient);      then for each of them
//
// update_define() says at compile time which optimizer it is.
#pragma once

#include "cu/update.h"
#include "cu/vector.cuh"

// Aligned to its size, so that it moves in one instruction.
template <typename Type, int COUNT> struct alignas(COUNT * sizeof(Type)) Packed { Type values[COUNT]; };

template <int COUNT> struct Parameters { Packed<float, COUNT> weights, velocity, variance, average; };

template <int COUNT> INLINE Parameters<COUNT> load_parameters(const Update &update, int64_t first) {
    typedef Packed<float, COUNT> Run;
    Parameters<COUNT> parameters = {};
    parameters.weights = *(const Run *)(update.weights + first);
    if (UPDATE_VELOCITY) parameters.velocity = *(const Run *)(update.velocity + first);
    if (UPDATE_ADAMW) parameters.variance = *(const Run *)(update.variance + first);
    if (UPDATE_AVERAGE) parameters.average = *(const Run *)(update.average + first);
    return parameters;
}

template <int COUNT> INLINE void store_parameters(const Update &update, int64_t first, const Parameters<COUNT> &from) {
    typedef Packed<float, COUNT> Run;
    *(Run *)(update.weights + first) = from.weights;
    if (UPDATE_VELOCITY) *(Run *)(update.velocity + first) = from.velocity;
    if (UPDATE_ADAMW) *(Run *)(update.variance + first) = from.variance;
    if (UPDATE_AVERAGE) *(Run *)(update.average + first) = from.average;
    if (!UPDATE_ROUNDED) return;
    Packed<uint32_t, COUNT / 2> pairs;
#pragma unroll
    for (int i = 0; i < COUNT / 2; i++)
        pairs.values[i] = pack_bf16(from.weights.values[2 * i], from.weights.values[2 * i + 1]);
    *(Packed<uint32_t, COUNT / 2> *)(update.rounded + first) = pairs;
}

template <int COUNT>
INLINE void update_parameters(const Update &update, const UpdateRule &rule, int64_t first, Parameters<COUNT> parameters,
                              const float *gradient) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) {
        float &weight = parameters.weights.values[i], &average = parameters.average.values[i];
        float clipped = rule.clip * gradient[i];
        float *velocity = &parameters.velocity.values[i], *variance = &parameters.variance.values[i];
        if (UPDATE_ADAMW) weight = adamw_step(&rule, weight, clipped, velocity, variance);
        else if (UPDATE_VELOCITY) weight = momentum_step(&rule, weight, clipped, velocity);
        else weight = sgd_step(&rule, weight, clipped);
        if (UPDATE_AVERAGE) average = moving_average(average, weight, rule.optimizer.ema_decay);
    }
    store_parameters(update, first, parameters);
}
