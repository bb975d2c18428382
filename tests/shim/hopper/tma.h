/* The copy engine: boxes of a tensor, or columns of its im2col matrix, into swizzled rows of shared memory. */
#pragma once

#include "tests/shim/hopper/instructions.h"

void tma_load(const TmaLoad *load);
