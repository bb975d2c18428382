/* The optimizers' arithmetic for one parameter, for the twin and the kernels alike. */
#pragma once

#include "cu/update/args.h"

#ifndef __CUDACC_RTC__
#include <math.h>
#endif

/* What all parameters of a step share. */
typedef struct {
    Optimizer optimizer;
    float learning_rate;
    float first_scale, second_scale; /* AdamW's: they undo the bias of its two moments */
} UpdateRule;

SHARED_INLINE UpdateRule update_rule(const Update *update) {
    UpdateRule rule = {update->optimizer, update->step->learning_rate, 1, 1};
    if (rule.optimizer.adamw) {
        rule.first_scale = 1 / update->step->bias_correction[0];
        rule.second_scale = 1 / sqrtf(update->step->bias_correction[1]);
    }
    return rule;
}

/* Each returns the new weight. */

SHARED_INLINE float sgd_step(const UpdateRule *rule, float weight, float gradient) {
    return weight - rule->learning_rate * (gradient + rule->optimizer.weight_decay * weight);
}

SHARED_INLINE float momentum_step(const UpdateRule *rule, float weight, float gradient, float *velocity) {
    float momentum = rule->optimizer.momentum;
    gradient += rule->optimizer.weight_decay * weight;
    *velocity = momentum * *velocity + gradient;
    return weight - rule->learning_rate * (rule->optimizer.nesterov ? gradient + momentum * *velocity : *velocity);
}

SHARED_INLINE float adamw_step(const UpdateRule *rule, float weight, float gradient, float *velocity, float *variance) {
    const Optimizer *adamw = &rule->optimizer;
    *velocity += (1 - adamw->beta1) * (gradient - *velocity);
    *variance = adamw->beta2 * *variance + (1 - adamw->beta2) * gradient * gradient;
    float direction = rule->first_scale * *velocity / (rule->second_scale * sqrtf(*variance) + adamw->epsilon);
    return weight - rule->learning_rate * (adamw->weight_decay * weight + direction);
}
