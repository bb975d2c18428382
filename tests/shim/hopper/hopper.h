/* The parts of an H100 that the hopper tier uses, written out from their description in the PTX manual. */
#pragma once

#include "cu/launch.h"
#include "tests/shim/block.h"

/* Fails the test on a race in shared memory, an access beyond it, or a deadlock. */
void hopper_run(Kernel *kernel, const Launch *launch, Grid grid);
