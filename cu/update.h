/* The optimizer's step, with PyTorch's formulas, and the arithmetic on whole arrays that surrounds it. */
#pragma once

#include "cu/types.h"

#ifndef __CUDACC_RTC__
#include <math.h>
#endif

typedef struct {
    bool adamw, nesterov;
    bool muon;      /* hidden layers' matrices take the step of cu/muon.h, and the rest SGD's */
    float momentum; /* SGD's */
    float weight_decay;
    float beta1, beta2, epsilon; /* AdamW's */
    float ema_decay;             /* of the moving average of the weights; 0 if none is kept */
} Optimizer;

/* A run of parameters with the optimizer's state for them. All arrays have the same order. */
typedef struct {
    float *weights;
    uint16_t *rounded; /* the bf16 copy that the matrix kernels read; NULL if there is none */
    float *velocity;   /* SGD's momentum or AdamW's first moment; NULL for SGD without momentum */
    float *variance;   /* AdamW's second moment; otherwise NULL */
    float *average;    /* the weights' exponential moving average, or NULL */
    const float *clip; /* one number that every gradient is multiplied by, or NULL */
    const StepState *step;
    float rate_scale; /* times the step's learning rate */
    Optimizer optimizer;
} Update;

typedef struct {
    const float *gradient;
    int64_t count; /* a multiple of VECTOR */
    Update update;
} UpdateArgs;

typedef enum {
    ARRAY_OP_ACCUMULATE, /* to += from, or to = from in the step's first micro-batch */
    ARRAY_OP_AVERAGE,    /* `to` moves towards `from` as an exponential moving average */
    ARRAY_OP_ROUND,      /* to = from, in bf16 */
} ArrayOp;

typedef struct {
    void *to;
    const float *from;
    int64_t count; /* a multiple of VECTOR */
    ArrayOp op;
    float ema_decay;
    const StepState *step;
} ArrayArgs;

/* Clipping takes two steps. The first leaves the sum of an array's squares in SQUARE_SUMS parts. That number is the
 * same on every card, so that unlike cards add in the same order and their replicas stay equal. */
enum { SQUARE_SUMS = 512 };

typedef struct {
    const float *values;
    int64_t count; /* a multiple of VECTOR */
    float *sums;
} SquaresArgs;

/* The second adds all parts, and gives the factor that brings the norm down to `most_norm`, or 1. */
typedef struct {
    const float *sums;
    int32_t count;
    float most_norm;
    float *factor;
} ClipArgs;

/* The optimizers' arithmetic for one parameter, for the reference and the kernels alike. */

/* What all parameters of a step share. */
typedef struct {
    Optimizer optimizer;
    float learning_rate;
    float first_scale, second_scale; /* AdamW's: they undo the bias of its two moments */
    float clip;
} UpdateRule;

SHARED_INLINE UpdateRule update_rule(const Update *update) {
    UpdateRule rule = {update->optimizer, update->step->learning_rate * update->rate_scale, 1, 1,
                       update->clip ? *update->clip : 1};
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

SHARED_INLINE float moving_average(float average, float value, float decay) {
    return average + (1 - decay) * (value - average);
}

/* As torch.nn.utils.clip_grad_norm_(). A norm that is NaN gives NaN. */
SHARED_INLINE float clip_factor(float squares, float most_norm) {
    float factor = most_norm / (sqrtf(squares) + 1e-6F);
    return factor > 1 ? 1 : factor;
}

#ifndef __CUDACC_RTC__
#include "cu/launch.h"

void update_launch(LaunchList *list, const UpdateArgs *args);
void array_launch(LaunchList *list, const ArrayArgs *args);
void squares_launch(LaunchList *list, const SquaresArgs *args);
void clip_launch(LaunchList *list, const ClipArgs *args);

/* For kernels that include cu/update.cuh: its constants, and its least memory traffic per parameter. */
void update_define(Launch *launch, const Update *update);
double update_bytes(const Update *update);

void update_reference(const void *args); /* UpdateArgs */
#endif
