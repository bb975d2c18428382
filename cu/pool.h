/* Pooling over any window, as PyTorch does it. The common 2x2 maximum is a stage of the epilogue instead. */
#pragma once

#include "cu/epilogue/epilogue.h"

/* Forward: `in` is x, and the epilogue takes y. Backward: `in` is dy, and the epilogue takes dx. */
typedef struct {
    const void *in;
    Shape x, y;
    Window window;
    int32_t average; /* padding counts as zeros. Otherwise the maximum, which ignores padding; the first wins a tie */
    /* Of a maximum: for each value of y, the winner's place in its window, row * window.w + column. Forward writes
     * them unless this is NULL, and backward reads them. */
    uint8_t *choices;
    Epilogue epilogue;
} PoolArgs;

enum { MAX_POOL_PLACES = 256 }; /* in the window of a maximum */

#ifndef __CUDACC_RTC__
#include "cu/launch.h"

void pool_forward_launch(LaunchList *list, const PoolArgs *args);
void pool_backward_launch(LaunchList *list, const PoolArgs *args);

/* The CPU references, which take the same arguments. */
void pool_forward_reference(const void *args);
void pool_backward_reference(const void *args);
#endif
