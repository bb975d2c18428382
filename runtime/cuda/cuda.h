/* The real provider: NVIDIA's driver, opened at run time, with NVRTC as its compiler. */
#pragma once

#include "runtime/cuda/nvml.h"
#include "runtime/machine/machine.h"
#include "runtime/provider.h"

/* Succeeds if the driver works and has a GPU. Otherwise the error says why not, and what to do. */
bool cuda_open(const Provider **opened, Error *error);

/* This machine, as a Machine. The driver lists the cards, sysfs gives the tree above them, and NVML adds the NVLinks
 * and stands in wherever sysfs is silent. */

/* For free(). Leaves peer access and memory sizes to the caller. */
Machine *describe_wiring(const DeviceSet *cards, const Nvml *nvml, const char *sysfs_root);
