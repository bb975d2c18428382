/* The simulated provider: GPUs made of host threads and host memory, behind the same table as the real driver. */
#pragma once

#include "runtime/provider.h"

typedef struct {
    int cards;                /* how many are wanted. 0: two. A described machine always has its own number */
    const char *machine;      /* the path of a machine file or of pasted `nvidia-smi topo -m`: time is then virtual */
    const Machine *described; /* if not NULL, a copy of this stands for the contents of `machine` */
    uint64_t seed;            /* not 0: work is delayed and reordered. 0: RINGTRAIN_SIM_SEED, if that is set */
    bool timing_only;         /* with a machine: kernels and copies take their time, but compute and move nothing */
} SimRequest;

/* One simulator is open at a time, until the provider's close(). Its cards are found through ordinary driver calls. */
bool sim_open(const SimRequest *request, const Provider **opened, Error *error);
