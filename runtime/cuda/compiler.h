/* From launches to cubins. Each distinct kernel is built once in a process, on one thread per core. Any thread may
 * call these, and none of them needs a GPU or a driver. `architecture` is 90 for sm_90. */
#pragma once

#include "base/error.h"
#include "cu/launch.h"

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
