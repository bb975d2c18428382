/* How much host memory is really free. */
#pragma once

#include <stddef.h>

/* What this process could still take without swapping or being killed: the least that the machine, each control group
 * above it (a container, a Slurm job) and `ulimit -v` allow. Cached files count as free. `root` is "" but in tests. */
size_t memory_free_bytes(const char *root);
