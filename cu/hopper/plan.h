/* Planning the kernels of this folder, for the GEMM and convolution families.
 *
 * Tiles are chosen by a cost model in SM clocks: tensor-core time, a charge for every byte loaded (the card is limited
 * by power, so traffic lowers the clock), and whole waves of blocks. */
#pragma once

#include "cu/epilogue/epilogue.h"
#include "cu/hopper/sizes.h"

double wgmma_clocks(int width);

/* The clocks of a stretch that keeps the tensor cores busy for `tensor_clocks` while `bytes` arrive from L2. */
double hopper_clocks(double tensor_clocks, double bytes);

/* The clocks that `bytes` of device memory traffic take. */
double hopper_memory_clocks(Target target, double bytes);

TensorView matrix_view(const void *data, int64_t rows, int64_t columns, int box_rows);
TensorView weights_view(const void *data, int64_t outputs, int64_t taps, int64_t inputs);

/* Every `made` channels of a product are sums over `summed` channels of their own. Except in a grouped convolution,
 * that is all of them; there, both are multiples of CHUNK. */
typedef struct {
    int32_t summed, made;
} Channels;

/* Those of a layer from `inputs` to `outputs`, or of its data gradient. */
static inline Channels channels_of(int32_t inputs, int32_t outputs, bool reverse) {
    return reverse ? (Channels){outputs, inputs} : (Channels){inputs, outputs};
}

/* Whether a block should make two chunks of channels at a time, which must be sums over the same ones. */
bool takes_two_chunks(int64_t all_made, Channels channels);

/* How persistent blocks share an output: see jobs.cuh and finish.cuh. */
typedef struct {
    int width, parts, cluster; /* a tile's pixels, and the pieces in which it is staged */
    bool wide, keeps_weights, sums;
    int64_t rows, columns;
    int band, blocks;
    double clocks;
} Jobs;

/* Fills in the rest of `jobs` from its first five fields, for `tiles` tiles whose sums take `job_clocks` a job. */
Jobs jobs_spread(Jobs jobs, Target target, const Epilogue *epilogue, int64_t tiles, double job_clocks);
int64_t jobs_staging_bytes(Jobs jobs);

/* A kernel that ends in finish.cuh, in the making. */
typedef struct {
    const char *source, *entry;
    Jobs jobs;
    const Epilogue *epilogue;
    bool pools, transposed; /* it can pool; it sums over the weights' outputs */
    int phases;
    Channels channels;
    int64_t ring_bytes;
    TensorView pixels, weights, tail; /* the last only for GemmArgs.tail */
    int64_t values_read;              /* of the pixels, each counted once */
    int epilogue_warps;               /* 0: the consumers run the epilogue */
} JobKernel;

/* Adds it and whatever must follow. `defines` are the kernel's own. */
void jobs_launch(LaunchList *list, const JobKernel *kernel, const Define *defines);

/* The best tiles for product.cuh, where each of `pixels` rows stands for `phases` outputs with `taps` taps in all. */
Jobs product_choose(Target target, const Epilogue *epilogue, int64_t pixels, Channels channels, int taps, int phases);
int product_box_rows(Jobs jobs);
int64_t product_stage_bytes(Jobs jobs);
double product_step_clocks(Jobs jobs);

/* Whether each buffer of the ring always holds the same chunk of a product with one tap. */
bool product_can_keep_weights(int32_t summed);

void product_launch(LaunchList *list, JobKernel kernel, const Define *defines);

/* A weight gradient in `pieces`, each summed by `splits` blocks. */
typedef struct {
    int64_t outputs, taps;
    Channels channels; /* of the forward pass */
    int width, consumers, threads, stages, splits, cluster;
    int64_t pieces, stage_bytes, spare_bytes; /* the last is shared memory after the barriers */
    double clocks;
} Pieces;

/* Fills in splits, cluster and clocks, for a sum over `pixels` in `steps` steps. */
Pieces pieces_split(Pieces pieces, Target target, int64_t pixels, int64_t steps, double step_clocks);

typedef struct {
    const char *source, *entry;
    Pieces pieces;
    float *gradient;
    TensorView x, dy;
} PieceKernel;

void pieces_launch(LaunchList *list, const PieceKernel *kernel, const Define *defines);

/* Fills in the rest of `pieces` for outer.cuh, from its sizes, its width and its consumers. */
Pieces outer_pieces(Target target, int64_t pixels, Pieces pieces);

/* The best pieces for outer.cuh. */
Pieces outer_choose(Target target, int64_t pixels, int64_t outputs, int taps, Channels channels);
