/* A compile command is all that NVRTC is told to make one launch's cubin. Its main source is one line,
 * #include "SOURCE", and every embedded file of cu/ is a header under its own path. For `relu` with {"TILE", 64}:
 *
 *     -std=c++17 -default-device -arch=sm_86 -DENTRY_relu=1 -DTILE=64
 *
 * so a file with several kernels can leave out those that were not asked for. */
#pragma once

#include "cu/launch.h"
#include "runtime/cuda/cache.h"
#include "runtime/cuda/nvrtc.h"

/* As text, for free(): the source's path, then the options, with spaces between. Equal ones give equal cubins. */
char *compile_command_write(const Nvrtc *nvrtc, const Launch *launch, int architecture);

/* Takes the cubin from the disk cache, or compiles it and leaves it there. On failure only its log is set. */
bool compile_command_run(const Nvrtc *nvrtc, const char *command, Cubin *cubin);
