/* Planning a kernel that is built on multiply.cuh, on the portable or the mma tier. */
#pragma once

#include "cu/epilogue/epilogue.h"
#include "cu/launch.h"

/* A kernel and the `problems` products of m x n x k that one launch of it makes. */
typedef struct {
    const char *source, *entry;
    const void *args;
    size_t args_bytes;
    int64_t m, n, k;
    int problems;
    Precision precision;
    int unit_m, unit_n; /* as in TileWork */
} TiledKernel;

/* Each adds the kernel and whatever must follow it, and returns the kernel's launch for further constants.
 * The pointers point into kernel->args. `pools`: the kernel can order its rows by pooling window. */
Launch *tiled_to_epilogue(LaunchList *list, const TiledKernel *kernel, const Epilogue *epilogue, bool pools);
Launch *tiled_to_floats(LaunchList *list, const TiledKernel *kernel, float *const *out);
Launch *tiled_to_update(LaunchList *list, const TiledKernel *kernel);
