/* The optimizer's step, with PyTorch's formulas. */
#pragma once

#include "cu/types.h"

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
