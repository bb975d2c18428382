/* The optimizer's step, with PyTorch's formulas. */
#pragma once

#include "cu/types.h"

#ifndef __CUDACC_RTC__
#include <math.h>
#endif

typedef struct {
    bool adamw, nesterov;
    float momentum; /* SGD's */
    float weight_decay;
    float beta1, beta2, epsilon; /* AdamW's */
} Optimizer;

/* A run of parameters with the optimizer's state for them. All arrays have the same order. */
typedef struct {
    float *weights;
    uint16_t *rounded; /* the bf16 copy that the matrix kernels read; NULL if there is none */
    float *velocity;   /* SGD's momentum or AdamW's first moment; NULL for SGD without momentum */
    float *variance;   /* AdamW's second moment; otherwise NULL */
    const StepState *step;
    Optimizer optimizer;
} Update;

typedef struct {
    const float *gradient;
    int64_t count; /* a multiple of VECTOR */
    Update update;
} UpdateArgs;

/* The same run, from parameter `first` on. */
SHARED_INLINE Update update_from(Update update, int64_t first) {
    update.weights += first;
    if (update.rounded) update.rounded += first;
    if (update.velocity) update.velocity += first;
    if (update.variance) update.variance += first;
    return update;
}

/* The optimizers' arithmetic for one parameter, for the reference and the kernels alike. */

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

#ifndef __CUDACC_RTC__
#include "cu/launch.h"

void update_launch(LaunchList *list, const UpdateArgs *args);

/* For kernels that include cu/update.cuh: its constants, and its least memory traffic per parameter. */
void update_define(Launch *launch, const Update *update);
double update_bytes(const Update *update);

void update_reference(const void *args); /* UpdateArgs */
#endif
