/* NVRTC, NVIDIA's compiler as a library. It is not part of the driver, a machine may have several, and the newest is
 * not always right: 13 has dropped the cards before Turing, and its cubins need a newer driver than those of 12. */
#pragma once

#include "base/error.h"

#include <stddef.h>

typedef unsigned nvrtcResult;
typedef struct _nvrtcProgram *nvrtcProgram;

enum { NVRTC_SUCCESS = 0 };

/* X(name, parameters), as in nvrtc.h. */
/* clang-format off */
#define NVRTC_CALLS(X) \
    X(nvrtcVersion, int *major, int *minor) \
    X(nvrtcGetNumSupportedArchs, int *count) \
    X(nvrtcGetSupportedArchs, int *architectures) \
    X(nvrtcCreateProgram, nvrtcProgram *program, const char *source, const char *name, int header_count, \
      const char *const *header_texts, const char *const *header_names) \
    X(nvrtcCompileProgram, nvrtcProgram program, int option_count, const char *const *options) \
    X(nvrtcGetProgramLogSize, nvrtcProgram program, size_t *bytes) \
    X(nvrtcGetProgramLog, nvrtcProgram program, char *log) \
    X(nvrtcGetCUBINSize, nvrtcProgram program, size_t *bytes) \
    X(nvrtcGetCUBIN, nvrtcProgram program, char *cubin) \
    X(nvrtcDestroyProgram, nvrtcProgram *program)
/* clang-format on */

enum { MAX_ARCHITECTURES = 64 };

typedef struct {
#define DECLARE(name, ...) nvrtcResult (*name)(__VA_ARGS__);
    NVRTC_CALLS(DECLARE)
#undef DECLARE
    int major, minor;
    int architectures[MAX_ARCHITECTURES], architecture_count;
} Nvrtc;

/* The first NVRTC whose cubins run on such a card under such a driver (12040 for CUDA 12.4; 0 for any).
 * The error says what was found, why it does not serve, and what to install. */
bool nvrtc_find(int architecture, int driver_version, Nvrtc *nvrtc, Error *error);

/* What to compile for. A cubin also runs on later cards of its own major version. 0 if there is nothing. */
int nvrtc_target(const Nvrtc *nvrtc, int architecture);

/* Whether it serves such a card and driver. The error completes "NVRTC 13.0 ...". */
bool nvrtc_serves(const Nvrtc *nvrtc, int architecture, int driver_version, Error *error);
