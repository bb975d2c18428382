/* What happens to a tensor's values on their way into a kernel, so that the tensor in between is never stored:
 *
 *     function(in * scales[c] + shifts[c] + partner * partner_scales[c]) * gates[image][c]
 *
 * Without a partner this is BatchNorm, its activation and squeeze-and-excite. With BatchNorm's input as the partner it
 * is BatchNorm's gradient. Nothing is rounded on the way. */
#pragma once

#include "cu/epilogue/epilogue.h"
#include "cu/pointwise.h"

typedef struct {
    const float *scales, *shifts, *partner_scales; /* without scales there is no prologue */
    const void *partner;                           /* or NULL, like the next two */
    const void *gates;                             /* an activation of one pixel */
    const StepState *step;                         /* images from step->samples on are read as zeros */
    Function function;                             /* one that is zero at zero */
    int32_t pitch; /* the stored channels of a pixel of `in`, where it is part of a wider tensor; otherwise 0 */
} Prologue;

/* A prologue that found no other kernel to ride on. */
typedef struct {
    const void *in;
    Prologue prologue;
    Epilogue epilogue;
} PrologueArgs;

/* A kernel learns what a prologue has from one constant: these bits, and the function above them. */
enum { PROLOGUE_AFFINE = 1, PROLOGUE_PARTNER = 2, PROLOGUE_GATES = 4, PROLOGUE_STEP = 8, PROLOGUE_FUNCTION = 16 };

#ifdef __CUDACC_RTC__

template <int32_t CODE> struct PrologueKind {
    static constexpr bool EXISTS = CODE & PROLOGUE_AFFINE, HAS_PARTNER = CODE & PROLOGUE_PARTNER;
    static constexpr bool HAS_GATES = CODE & PROLOGUE_GATES, HAS_STEP = CODE & PROLOGUE_STEP;
    static constexpr Function FUNCTION = EXISTS ? Function(CODE / PROLOGUE_FUNCTION) : FUNCTION_IDENTITY;
};

#else

int32_t prologue_code(const Prologue *prologue);

/* The bytes that reading a tensor through it moves. */
double prologue_bytes(const Prologue *prologue, Shape shape, Precision precision);

/* The reference: one image of a tensor, as a kernel with this prologue sees it. */
void prologue_load_image(float *to, const void *tensor, const Prologue *prologue, Precision precision, Shape shape,
                         int image);

void prologue_launch(LaunchList *list, const PrologueArgs *args);
void prologue_reference(const void *args); /* PrologueArgs */

#endif
