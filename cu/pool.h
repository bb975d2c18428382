/* Pooling over any window, as PyTorch does it. The common 2x2 maximum is a stage of the epilogue instead. */
#pragma once

#include "cu/epilogue/epilogue.h"

/* Forward: `in` is x, and the epilogue takes y. Backward: `in` is dy, and the epilogue takes dx. */
typedef struct {
    const void *in;
    Shape x, y;
    Window window;   /* not dilated. y may be as large as ceil_mode makes it */
    int32_t average; /* padding counts as zeros. Otherwise the maximum, which ignores padding; the first wins a tie */
    /* Of a maximum: for each value of y, the winner's place in its window, row * window.w + column. Forward writes
     * them unless this is NULL, and backward reads them. */
    uint8_t *choices;
    Epilogue epilogue;
    bool skips_padding; /* an average is then over the pixels of the image alone */
    /* Or NULL. A channel whose sign is negative takes its minimum, which is what wins once it is multiplied by that. */
    const float *signs;
} PoolArgs;

enum { MAX_POOL_PLACES = 256 }; /* in the window of a maximum */

/* The taps that count in an average, along one side, for the window that starts at `first`: those in the image or
 * within `pad` of it. */
SHARED_INLINE int32_t pool_counted_taps(int32_t first, int32_t taps, int32_t side, int32_t pad) {
    return (first + taps < side + pad ? first + taps : side + pad) - (first > -pad ? first : -pad);
}

#ifndef __CUDACC_RTC__
#include "cu/launch.h"

void pool_forward_launch(LaunchList *list, const PoolArgs *args);
void pool_backward_launch(LaunchList *list, const PoolArgs *args);

/* The CPU references, which take the same arguments. */
void pool_forward_reference(const void *args);
void pool_backward_reference(const void *args);
#endif
