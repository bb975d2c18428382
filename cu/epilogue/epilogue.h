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

#ifndef __CUDACC_RTC__
#include "cu/launch.h"

void map_launch(LaunchList *list, const MapArgs *args);

/* The rest is for the planners of other families. */

/* The least memory traffic of an epilogue, for a reference's `bytes`. */
double epilogue_bytes(const Epilogue *epilogue);

/* Adds the constants that cu/epilogue/epilogue.cuh needs. */
void epilogue_define(Launch *launch, const Epilogue *epilogue);

/* A kernel built on stream_through() of cu/epilogue/stream.cuh. */
typedef struct {
    const char *source, *entry;
    const void *args;
    size_t args_bytes;
    const Epilogue *epilogue; /* points into `args` */
    const Define *defines;    /* its own, ended by an entry without a name; may be NULL */
    bool reads_windows;       /* of several pixels for each that it makes, which keeps enough loads in flight */
} StreamKernel;

void epilogue_stream(LaunchList *list, StreamKernel kernel);

/* What a matrix kernel can do beyond the stages that take one vector at a time. */
typedef struct {
    bool pool;    /* it holds whole 2x2 windows */
    int sum_rows; /* it can write this many rows of partial sums, [row][c], every one in full; 0: it cannot sum */
} EpilogueSkills;

/* An epilogue shared between a kernel and the launches after it. */
typedef struct {
    Epilogue own; /* give this to the kernel */
    MapArgs rest;
    AddRowsArgs rows;
} EpilogueParts;

EpilogueParts epilogue_divide(LaunchList *list, const Epilogue *whole, EpilogueSkills skills);

/* Call after adding the kernel's launch. */
void epilogue_complete(LaunchList *list, const EpilogueParts *parts);

/* For a sum that was split among blocks. Not on TIER_CPU. */
void merge_launch(LaunchList *list, const MergeArgs *args);
void add_rows_launch(LaunchList *list, const AddRowsArgs *args);

/* The epilogue on the host. */

void map_reference(const void *args); /* MapArgs */

/* Writes all values of one image of the epilogue's shape. */
typedef void ImageSource(const void *context, int image, float *values);

/* How the other references end: takes each image in turn from `source` and through the stages. */
void epilogue_run(const Epilogue *epilogue, ImageSource *source, const void *context);

#endif
