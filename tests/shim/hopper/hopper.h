/* The parts of an H100 that the hopper tier uses, written out from their description in the PTX manual. */
#pragma once

#include "cu/launch.h"
#include "tests/shim/block.h"
#include "tests/shim/hopper/instructions.h"

/* Fails the test on a race in shared memory, an access beyond it, or a deadlock. */
void hopper_run(Kernel *kernel, const Launch *launch, Grid grid);

/* The copy engine: boxes of a tensor, or columns of its im2col matrix, into swizzled rows of shared memory. */

void tma_load(const TmaLoad *load);

/* A warpgroup's tensor cores. They compute at once, but keep the sums to themselves until those are waited for, and
 * count as reading their operands until then. */

void wgmma_reset(void);

void wgmma_fence(void);
void wgmma(const Wgmma *instruction, float *registers);
void wgmma_commit(void);
void wgmma_wait_previous(void);
void wgmma_wait_all(float *registers, uint32_t width);
