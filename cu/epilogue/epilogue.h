/* What happens to a tensor's values on their way out of the kernel that made them.
 *
 * A training step is mostly memory traffic, so no cheap layer gets a pass of its own if it can ride on another's.
 * Every kernel that makes an activation or its gradient ends in the same epilogue, of which each part is optional:
 *
 *     bias -> pool -> program -> unpool -> store -> sums
 *
 * The program is a few instructions, each of which changes the running value. A convolution followed by GELU ends in
 * `store, gelu`, and the data gradient of the next one in `gelu dx`, which reads what was stored. The parts around the
 * program are fixed because they change which thread holds which value. Values are rounded to `precision` after the
 * bias and after each instruction, so fusing never changes a result. */
#pragma once

#include "cu/random.h"

/* v is the running value. */
typedef enum {
    OPCODE_NONE,
    OPCODE_ADD,      /* v + operand or, if there is an `affine`, v + what OPCODE_AFFINE makes of the operand */
    OPCODE_MUL,      /* v * operand */
    OPCODE_SCALE,    /* v * constant */
    OPCODE_AFFINE,   /* v * affine[0][channel] + affine[1][channel], and 0 for filler images if there is a `step` */
    OPCODE_FUNCTION, /* function(v), for an entry of cu/pointwise.h */

    /* v * function'(x). x is the operand or, if there is an `affine`, what OPCODE_AFFINE makes of the operand. */
    OPCODE_FUNCTION_GRADIENT,

    /* max(v, 0), where NaN stays NaN. ReLU's derivative is 0 or 1, so its gradient needs no x, only a mask: a byte for
     * each vector, with bit i set where channel i is not zero. The operand is that mask. The first may go without. */
    OPCODE_RELU,
    OPCODE_RELU_GRADIENT,

    /* Zeroes v with probability `constant` and scales the rest. The mask is drawn from the seed, the step, `key` and
     * the place in the global batch, so the gradient is the same instruction. With any `broadcast` there is one draw
     * for each image, which is stochastic depth. */
    OPCODE_DROPOUT,

    OPCODE_ZERO_FILLER, /* v, but 0 for the images after the first step->samples */

    OPCODE_STORE, /* writes v to the operand */
    OPCODE_SUMS, /* the epilogue's sums are of v as it is here, and not of what is stored. Never together with unpool */
} Opcode;

/* The axes along which an operand repeats. One that repeats across images is a parameter, and is fp32. One that
 * repeats across channels is stored as the first of a vector. */
enum { ACROSS_IMAGES = 1, ACROSS_PIXELS = 2, ACROSS_CHANNELS = 4 };

/* In place of those: the operand holds only the pixels in even rows and columns, and is zero at the others. That is the
 * gradient of a 1x1 convolution at stride 2. Never together with pool. */
enum { EVEN_PIXELS = 8 };

typedef struct {
    uint8_t opcode, function, broadcast;
    uint32_t key;
    float constant;
    int32_t pitch; /* the stored channels of a pixel of the operand, where it is part of a wider tensor; otherwise 0 */
    void *operand;
    const float *affine; /* [2][c] */
    const StepState *step;
} Instruction;

enum { MAX_INSTRUCTIONS = 6 };

typedef struct {
    Shape shape; /* of the values that come in */
    Precision precision;
    int32_t padding; /* how many of the last channels only fill a vector. The program keeps them zero */

    const float *bias; /* [c] */

    /* The largest of each 2x2 window, the first on a tie; h and w must be even. Each vector notes its winners in one
     * word, 2 * row + column in bits 2i and 2i + 1 for channel i, unless pool_choices is NULL. */
    bool pool;
    uint16_t *pool_choices;

    Instruction program[MAX_INSTRUCTIONS]; /* up to the first OPCODE_NONE */

    /* Sends each value to the winner of its 2x2 window and zeros to the others. Never together with pool. */
    const uint16_t *unpool_choices;

    void *out; /* NULL where only the sums are wanted */

    /* Per channel, over the stored values v of the first step->samples images (of all, if step is NULL).
     * sums[c] = sum of v. products[c], only beside sums, = sum of v * partner, or of v * v without a partner. */
    float *sums, *products;
    const void *partner;
    const StepState *step;

    int32_t out_pitch, partner_pitch; /* like an instruction's */
} Epilogue;

/* Which values OPCODE_DROPOUT keeps. */
typedef struct {
    uint64_t key;
    int64_t first_image; /* of this shard, in the global batch */
    uint32_t threshold;  /* a value is dropped if its 16 random bits lie below this */
    float scale;
} DropoutRule;

SHARED_INLINE DropoutRule dropout_rule(const Instruction *dropout) {
    const StepState *step = dropout->step;
    DropoutRule rule = {random_draw(random_key(step->seed, RANDOM_DROPOUT, step->step), dropout->key),
                        step->first_position, (uint32_t)(dropout->constant * 65536), 1 / (1 - dropout->constant)};
    return rule;
}

/* Drops or scales the values of the shard's vector number `vector`. Each draw decides four of them. */
SHARED_INLINE void dropout_vector(const DropoutRule *rule, int64_t image_vectors, int64_t vector, float *values) {
    for (int half = 0; half < 2; half++) {
        uint64_t bits = random_draw(rule->key, 2 * (rule->first_image * image_vectors + vector) + half);
        for (int i = 4 * half; i < 4 * half + 4; i++, bits >>= 16)
            values[i] = (bits & 0xffff) < rule->threshold ? 0 : values[i] * rule->scale;
    }
}

/* What all values of the shard's image number `image` are multiplied by. */
SHARED_INLINE float dropout_image_factor(const DropoutRule *rule, int64_t image) {
    return (random_draw(rule->key, rule->first_image + image) & 0xffff) < rule->threshold ? 0 : rule->scale;
}

/* An epilogue on its own, for work that found no kernel to ride on. `in` may be NULL, which stands for zeros. Without
 * pool and unpool it may be the same as `epilogue.out`. */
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

/* How many tensors of the values' own size it reads. Each takes a vector of registers for every pixel in flight. */
int epilogue_fetched_tensors(const Epilogue *epilogue);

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

/* What a matrix kernel can do beyond the program, which takes one vector at a time. */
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

/* The CPU reference. */
void map_reference(const void *args); /* MapArgs */

/* Writes all values of one image of the epilogue's shape. */
typedef void ImageSource(const void *context, int image, float *values);

/* How the other references end: takes each image in turn from `source` and through the epilogue. */
void epilogue_run(const Epilogue *epilogue, ImageSource *source, const void *context);

#endif
