/* BatchNorm's operations in training, for the layer (batchnorm.c) and for its rewrites (batchnorm_fusion.c). */
#pragma once

#include "nn/layers/layer.h"

/* The forward pass. Its attribute is the Expansion that makes its x, or NULL. */
extern const OpType batchnorm_op;

/* What is left of that where the coefficients are known before its x is made: one OPCODE_AFFINE. Without an Expansion,
 * its x is the winners of a pool over the true x. */
extern const OpType batchnorm_applying_op;

/* The ports of both passes. */
enum { IN_X, IN_SCALE, IN_SHIFT, IN_SUMS, IN_SQUARES, IN_DY, IN_DY_SUMS, IN_DY_PRODUCTS };
enum { OUT_RUNNING_MEAN, OUT_RUNNING_VARIANCE, OUT_AFFINE, OUT_SCALE_GRADIENT, OUT_COEFFICIENTS };

/* An operation that only makes coefficients reads neither tensor, and has these in their ports. */
enum { IN_EARLIER_SLOPES = IN_X, IN_EARLIER_OFFSETS = IN_DY };

/* y = x * factors + shifts. `affine` is both, as an instruction takes them. */
typedef struct {
    TensorId affine, factors, shifts;
} ForwardCoefficients;

/* dx = dy * dy_factors + x * x_factors + offsets. `x_affine` is the last two. */
typedef struct {
    TensorId dy_factors, x_factors, offsets, x_affine;
} BackwardCoefficients;

/* Has the forward pass write the `affine` that it applies. */
TensorId batchnorm_affine(Graph *graph, Op *forward);

/* Each shrinks a pass over the tensor to a kernel of one thread a channel, which only makes the coefficients. */
ForwardCoefficients batchnorm_drop_forward_pass(Graph *graph, Op *forward);
BackwardCoefficients batchnorm_drop_backward_pass(Graph *graph, Op *dx);

/* pool.c: makes a maximum take each channel's minimum of x where `signs` is negative. */
void pool_by_signs(Graph *graph, Op *pool, TensorId x, TensorId signs);

/* The hooks of the two passes' types. */
void batchnorm_reorder(Graph *graph, int index);
void batchnorm_rewrite_forward(Graph *graph, const Use *uses, Op *op);
void batchnorm_rewrite_dx(Graph *graph, const Use *uses, Op *op);
