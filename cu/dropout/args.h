/* Dropout, and its gradient, which is the same operation: the mask is drawn again, not stored.
 * A value's fate depends on the seed, the step, the layer and its place in the global batch. */
#pragma once

#include "cu/epilogue/args.h"

typedef struct {
    const void *in;
    float probability; /* of being dropped; below 1 */
    int32_t layer;
    const StepState *step;
    Epilogue epilogue;
} DropoutArgs;
