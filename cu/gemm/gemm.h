/* Matrix products. Matrices are dense and row-major, and their rows are whole vectors. */
#pragma once

#include "cu/epilogue/epilogue.h"
#include "cu/update.h"

/* out[m][n] = sum over k of a[m][k] * b[n][k]: a linear layer, or with b_transposed, b[k][n], its data gradient.
 * The epilogue's shape holds the m * n values in the same order. Its c is n, or divides n if a row is an image. */
typedef struct {
    const void *a, *b;
    int32_t m, n, k;
    bool b_transposed;
    Epilogue epilogue;

    /* The last `tail_k` columns of a may be a matrix of their own, which makes the result a sum of two products. Only
     * with b_transposed. */
    const void *tail;
    int32_t tail_k;
} GemmArgs;

/* out[m][n] = sum over k of a[k][m] * b[k][n], a sum of outer products, in fp32: a linear layer's weight gradient,
 * with k the batch. Where `out` is NULL the gradient is never stored and goes straight into `update`. */
typedef struct {
    const void *a, *b;
    int32_t m, n, k;
    Precision precision;
    float *out;
    Update update;
} OuterArgs;

#ifndef __CUDACC_RTC__
#include "cu/launch.h"

void gemm_launch(LaunchList *list, const GemmArgs *args);
void outer_launch(LaunchList *list, const OuterArgs *args);

/* The Hopper tier's planners. Each adds all the launches of its operation, or nothing and returns false. */

bool gemm_hopper(LaunchList *list, const GemmArgs *args);
bool outer_hopper(LaunchList *list, const OuterArgs *args);

#endif
