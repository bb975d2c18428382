/* A workload's random inputs, and what it must make of them.
 *
 * An input may be gigabytes, so only a few megabytes of it are drawn: a pattern of an odd number of pixels, which
 * repeats. The host can then work out any one result without holding the tensors. */
#pragma once

#include "measure/bench/workload.h"

typedef struct {
    Operand operand;
    void *values; /* as the device stores them. NULL for the result */
    int64_t pixels;
} Pattern;

typedef struct {
    const Workload *workload;
    Pattern patterns[TENSOR_ROLES];
} Inputs;

/* Values are about normal, since the power that a card draws, and so its speed, depends on their bits. */
Inputs inputs_draw(const Workload *workload);
void inputs_free(Inputs *inputs);

static inline size_t pattern_bytes(const Pattern *pattern) {
    return (size_t)(pattern->pixels * pattern->operand.shape.c * pattern->operand.value_bytes);
}

/* One value of the result, computed in double. */
double reference_value(const Inputs *inputs, int64_t pixel, int channel);
