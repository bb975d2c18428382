/* A warpgroup's tensor cores. They compute at once, but keep the sums to themselves until those are waited for, and
 * count as reading their operands until then. */
#pragma once

#include "tests/shim/hopper/instructions.h"

void wgmma_reset(void);

void wgmma_fence(void);
void wgmma(const Wgmma *instruction, float *registers);
void wgmma_commit(void);
void wgmma_wait_previous(void);
void wgmma_wait_all(float *registers, uint32_t width);
