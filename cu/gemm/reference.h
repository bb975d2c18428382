/* The references of the matrix products, and the one inner product that they and the convolutions are made of. */
#pragma once

#include "cu/types.h"

void gemm_reference(const void *args);  /* GemmArgs */
void outer_reference(const void *args); /* OuterArgs */

/* Where each step along one side of a matrix lies in memory, counted in values. */
typedef struct {
    int64_t *offsets;
    int64_t count;
} Axis;

/* 0, stride, 2 * stride and so on. Release its offsets with free(). */
Axis axis_strided(int64_t count, int64_t stride);

/* out[i][j] += sum over k of a[rows.offsets[i] + depth.offsets[k]] * b[k][j].
 * Through its axes, `a` can be a matrix, its transpose or the overlapping patches of an image, without a copy. */
typedef struct {
    const float *a;
    Axis rows, depth;
    const void *b;
    Precision b_precision;
    float *out;
    int64_t columns; /* a multiple of VECTOR */
    int64_t b_pitch, out_pitch;
} Product;

void product_add(const Product *product);
