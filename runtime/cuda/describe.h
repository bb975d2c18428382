/* This machine, as a Machine. The driver lists the cards, sysfs gives the tree above them, and NVML adds the NVLinks
 * and stands in wherever sysfs is silent. */
#pragma once

#include "runtime/cuda/nvml.h"
#include "runtime/machine/machine.h"

/* For free(). Leaves peer access and memory sizes to the caller. */
Machine *describe_wiring(const DeviceSet *cards, const Nvml *nvml, const char *sysfs_root);
