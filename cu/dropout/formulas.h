/* Which values dropout keeps, for the twin and the kernel alike. */
#pragma once

#include "cu/dropout/args.h"
#include "cu/random.h"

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
