/* What every command says about where its figures come from. */
#pragma once

#include "runtime/device.h"

#include <stdio.h>

enum { BANNER_INDENT = 11 };

/* One line of a banner, with the values of all lines in one column; or only its start. */
void banner_start(FILE *file, const char *label);
void banner_line(FILE *file, const char *label, const char *format, ...) PRINTF_LIKE(3);

/* For free(): "8 slices of NVIDIA H100", "2 simulated GPUs". */
char *banner_describe_devices(const DeviceSet *devices);

/* Why the simulator is used, if it was not asked for; then the devices. It comes before any other output. */
void banner_print_devices(const DeviceSet *devices, FILE *file);

/* " (simulated)" or "", to follow a result. */
const char *banner_label(const DeviceSet *devices);
