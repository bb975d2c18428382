/* Runs the real kernel sources without a GPU: the host's C++ compiler builds them, and each CUDA thread is a fiber.
 * In a sanitized build the kernels are sanitized too. */
#pragma once

#include "cu/launch.h"

/* Skips the test, naming what is missing, where the shim cannot run. */
void shim_require(void);

/* Runs launches whose arguments and scratch are in host memory. Leaves files in the current folder. */
void shim_run(const LaunchList *list);
