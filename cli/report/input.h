/* What the banner and the results say about how images reach the GPUs. */
#pragma once

#include "data/cache.h"

#include <stdio.h>

/* A line of the banner for each streamed split: where it is kept, and who decodes it. */
void input_print_routes(const Dataset *dataset, const CachePlan plans[SPLITS], const DeviceSet *devices, FILE *file);

/* Names what a run waited for most, and what would help. */
void input_print_wait(double seconds, double reading_seconds, double decoding_seconds, double run_seconds, FILE *file);
