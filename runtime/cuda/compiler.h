/* From launches to cubins. Each distinct kernel is built once in a process, on one thread per core. Any thread may
 * call these, and none of them needs a GPU or a driver. `architecture` is 90 for sm_90. */
#pragma once

#include "base/error.h"
#include "cu/launch.h"
#include "runtime/cuda/cache.h"
#include "runtime/cuda/nvrtc.h"

/* The real provider's compile(). `driver_version` is as cuDriverGetVersion gives it, or 0 for any. */
bool compiler_images(const LaunchList *launches, int architecture, int driver_version, const void **images,
                     Error *error);

/* Frees every image. */
void compiler_forget(void);

/* Whether an NVRTC for such a card is installed. If not, the error says what is missing. */
bool compiler_available(int architecture, Error *error);

/* For tests: compiles every launch, and also fails where ptxas reports a "Performance Loss", as it does when it has to
 * serialise wgmma. Unless `log` is NULL, it gets each kernel's options, warnings, registers and spills, for free(). */
bool compiler_check(const LaunchList *launches, int architecture, char **log, Error *error);

/* A compile command is all that NVRTC is told to make one launch's cubin. Its main source is one line,
 * #include "SOURCE", and every embedded file of cu/ is a header under its own path. For `relu` with {"TILE", 64}:
 *
 *     -std=c++17 -default-device -arch=sm_86 -DENTRY_relu=1 -DTILE=64
 *
 * so a file with several kernels can leave out those that were not asked for. */

/* As text, for free(): the source's path, then the options, with spaces between. Equal ones give equal cubins. */
char *compile_command_write(const Nvrtc *nvrtc, const Launch *launch, int architecture);

/* Takes the cubin from the disk cache, or compiles it and leaves it there. On failure only its log is set. */
bool compile_command_run(const Nvrtc *nvrtc, const char *command, Cubin *cubin);
