/* The real provider: NVIDIA's driver, opened at run time, with NVRTC as its compiler. */
#pragma once

#include "runtime/provider.h"

/* Succeeds if the driver works and has a GPU. Otherwise the error says why not, and what to do. */
bool cuda_open(const Provider **opened, Error *error);
