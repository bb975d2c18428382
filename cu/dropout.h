/* Dropout, and its gradient, which is the same operation: the mask is drawn again, not stored.
 * A value's fate depends on the seed, the step, the layer and its place in the global batch. */
#pragma once

#include "cu/epilogue/epilogue.h"
#include "cu/random.h"

typedef struct {
    const void *in;
    float probability; /* of being dropped; below 1 */
    int32_t layer;
    const StepState *step;
    Epilogue epilogue;
} DropoutArgs;

/* Which values dropout keeps, for the reference and the kernel alike. */

typedef struct {
    uint64_t key;
    int64_t first_vector; /* of this shard, in the global batch */
    uint32_t threshold;   /* a value is dropped if its 16 random bits lie below this */
    float scale;
} DropoutRule;

SHARED_INLINE DropoutRule dropout_rule(const DropoutArgs *args) {
    const StepState *step = args->step;
    Shape before = args->epilogue.shape;
    before.n = step->first_position;
    DropoutRule rule = {random_draw(random_key(step->seed, RANDOM_DROPOUT, step->step), args->layer),
                        shape_values(before) / VECTOR, (uint32_t)(args->probability * 65536),
                        1 / (1 - args->probability)};
    return rule;
}

/* Drops or scales the values of the shard's vector number `vector`. Each draw decides four of them. */
SHARED_INLINE void dropout_vector(const DropoutRule *rule, int64_t vector, float *values) {
    for (int half = 0; half < 2; half++) {
        uint64_t bits = random_draw(rule->key, 2 * (rule->first_vector + vector) + half);
        for (int i = 4 * half; i < 4 * half + 4; i++, bits >>= 16)
            values[i] = (bits & 0xffff) < rule->threshold ? 0 : values[i] * rule->scale;
    }
}

#ifndef __CUDACC_RTC__
#include "cu/launch.h"

void dropout_launch(LaunchList *list, const DropoutArgs *args);

/* The CPU references, which take the same arguments. */
void dropout_reference(const void *args);
#endif
