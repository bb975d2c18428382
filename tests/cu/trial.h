/* A trial is one case of one operation: all its tensors in one block of memory, and the launches that work on them.
 *
 *     | guard | input | guard | input | guard | output | guard | scratch | guard |
 *
 * Guards, outputs and scratch start as NaN, so that a value which is never written, or read from the wrong place,
 * shows. Two ways of running a trial agree if they leave the same block behind. */
#pragma once

#include "base/error.h"
#include "cu/epilogue/epilogue.h"
#include "cu/launch.h"
#include "cu/update.h"

/* The values of a Tally are a double and then two counts. */
typedef enum { VALUE_FP32, VALUE_BF16, VALUE_TALLY, VALUE_BYTE } ValueType;

typedef struct {
    const char *name;
    ValueType type;
    size_t offset;
    int64_t count;
    bool written;
    double tolerance; /* as a share of the value's size plus the tensor's typical size */
} TrialTensor;

enum { MAX_TENSORS = 24, GUARD_BYTES = 1024, POISON = 0xff };

typedef struct {
    Precision precision;
    LaunchList *list;
    char *base;  /* where the launches will find the block */
    char *block; /* where to write what it starts with, already poisoned; NULL to only plan */

    char name[200];
    TrialTensor tensors[MAX_TENSORS];
    int tensor_count;
    size_t used_bytes, scratch_offset;
    bool with_nan; /* some inputs are NaN, and so may some results be */
} Trial;

/* Every case of one operation. Convolutions and matrix products also take any index from `count` on (draws.h). */
typedef struct {
    const char *name;
    int count;
    void (*lay_out)(Trial *trial, int index); /* names the case, takes its tensors and plans it */
    void (*naive)(const void *args);          /* the obvious way to compute it, in double */
} Family;

/* Fills in the rest of a trial whose first four fields are set. */
void trial_lay_out(Trial *trial, const Family *family, int index);

size_t tensor_bytes(const TrialTensor *tensor);

/* Prints how `got` differs from `want`, two blocks as the trial left them. True if it does not. */
bool trial_compare(const Trial *trial, const char *got, const char *want);

/* The rest is for a family's lay_out(). Each tensor is returned as the launches will find it. */

void trial_name(Trial *trial, const char *format, ...) PRINTF_LIKE(2);

/* Call once, after taking the last tensor. */
LaunchList *trial_launches(Trial *trial);

/* Whether `words`, separated by spaces, include `word`. */
bool has_word(const char *words, const char *word);

/* Random multiples of 1/8 from -1 to 1, in the trial's precision. Sums of their products are exact in any order, and
 * ties and zeros are common. Only the first `channels` of each pixel are not zero. */
void *trial_input(Trial *trial, const char *name, Shape shape, int channels);

/* Random, in fp32, and multiples of an eighth of the range. */
float *trial_floats(Trial *trial, const char *name, int64_t count, float least, float most);

/* Random, and each below `limit`. */
void *trial_bytes(Trial *trial, const char *name, int64_t count, int limit);

/* Starts as a copy of `values`, or poisoned if that is NULL. */
void *trial_tensor(Trial *trial, const char *name, ValueType type, int64_t count, const void *values);

/* What the tensor that was taken last starts with. Only where there is a block. */
char *trial_contents(const Trial *trial);

/* Lets the operation write the tensor that was taken last, and returns it. */
void *trial_writable(Trial *trial, double tolerance);

void *trial_output(Trial *trial, const char *name, ValueType type, int64_t count, double tolerance);

/* The type of activations, and what two ways of rounding one may differ by. */
ValueType trial_type(const Trial *trial);
double trial_rounding(const Trial *trial);

/* How many of a batch count: all, unless `words` has "short" or "empty". */
int counted_samples(int batch, const char *words);

/* A step in the middle of a run, with that many samples. */
StepState *trial_step(Trial *trial, int batch, const char *words);

/* Takes the tensors of the epilogue that `words` describe. The values are exact where `tolerance` is 0.
 *
 * Its fixed parts: bias pool choices unpool unstored sums products partner same-partner short empty padded.
 * Its instructions, in the order of the words: add, mul and dropout, each perhaps with /images, /pixels or /channels to
 * broadcast; relu (and mask); relu-dx; scale; affine; store; a function such as silu; and its
 * gradient, silu' or silu'/affine. Also add/even and add/affine, and /filler after an affine that zeroes filler. */
Epilogue trial_epilogue(Trial *trial, Shape shape, const char *words, double tolerance);

/* The same for an optimizer: momentum nesterov adamw decay slowed clip average. */
Update trial_update(Trial *trial, int64_t count, const char *words);
