/* What happens to a tensor's values on their way out of the kernel that made them.
 *
 * A training step is mostly memory traffic, so no cheap layer gets a pass of its own if it can ride on another's.
 * Every kernel that makes an activation or its gradient ends in the same stages, each optional, in this order:
 *
 *     bias -> pool -> add -> relu -> gate -> unpool -> store -> sums
 *
 * A forward convolution may take bias, pool and relu. The data gradient above it then takes gate (ReLU's gradient),
 * unpool (the pool's) and sums (the bias's). Values are rounded to `precision` after bias and after add. */
#pragma once

#include "cu/types.h"

typedef struct {
    Shape shape; /* of the values that come in */
    Precision precision;
    bool pool, relu, add_late;

    const float *bias; /* [c] */

    /* pool: the largest of each 2x2 window, the first on a tie; h and w must be even. Each vector notes its winners
     * in one word, 2 * row + column in bits 2i and 2i + 1 for channel i, unless pool_choices is NULL. */
    uint16_t *pool_choices;

    const void *addend; /* with add_late, it comes just after relu */

    /* relu: NaN stays NaN. Each vector notes in one byte, bit i for channel i, which results are not zero, unless
     * relu_mask is NULL. gate: zeroes the values whose bit in such a mask is clear. */
    uint8_t *relu_mask;
    const uint8_t *gate;

    /* unpool: sends each value to the winner of its 2x2 window and zeros to the others. Never together with pool. */
    const uint16_t *unpool_choices;

    void *out; /* NULL where only the sums are wanted */

    /* sums: per channel, over the stored values v of the first step->samples images (of all, if step is NULL).
     * sums[c] = sum of v. products[c], only beside sums, = sum of v * partner, or of v * v without a partner. */
    float *sums, *products;
    const void *partner;
    const StepState *step;
} Epilogue;

/* An epilogue on its own, for stages that found no kernel to ride on. `in` may be the same as `epilogue.out`
 * without pool and unpool. */
typedef struct {
    const void *in;
    Epilogue epilogue;
} MapArgs;

/* The values are the sum of `splits` fp32 tensors that lie one after another, added in that order. */
typedef struct {
    const float *partials;
    int32_t splits;
    Epilogue epilogue;
} MergeArgs;

/* out[i] = sum over r of rows[r * count + i], in a fixed order; `count` is a multiple of VECTOR. With a second pair,
 * the same for that. */
typedef struct {
    const float *rows[2];
    float *out[2];
    int32_t row_count, count;
} AddRowsArgs;

SHARED_INLINE Shape epilogue_out_shape(const Epilogue *epilogue) {
    Shape shape = epilogue->shape;
    if (epilogue->pool) shape.h /= 2, shape.w /= 2;
    if (epilogue->unpool_choices) shape.h *= 2, shape.w *= 2;
    return shape;
}
