/* The world is the processes that one mpirun or srun has started. Messages call a process by its MPI rank; a plain
 * "rank" is always a worker's number. Without a launcher there is one process, MPI is never started, and all of this
 * returns at once. Call from the main thread, in the same order in every process.
 *
 * Calls in this folder point one way:
 *
 *     roster.c  agreement.c    one numbering of all workers; what the processes must agree on
 *       world.c                who the processes are, and sharing host memory among them
 *         message.c            the thread that calls MPI
 *           heartbeat.c        noticing a lost process, and ending the job
 *             library.c        MPI itself */
#pragma once

#include "base/error.h"
#include "comm/ranks/library.h"

#include <stddef.h>

/* Fails under a launcher that this build cannot talk to. RINGTRAIN_RANK_DEADLINE, in seconds, is for how long a process
 * may be silent before the job is ended. */
bool world_open(Error *error);

/* Waits for all. Afterwards `outcome` is that of the first process that failed, or still has STATUS_DONE. */
void world_finish(Error *outcome);

/* After world_finish(). The launcher may kill the rest once one process has left, so print before this. */
void world_close(void);

int world_size(void);
int world_process(void);

/* The one that prints and saves. */
static inline bool world_is_first(void) { return world_process() == 0; }

/* Such as "MPI rank 2 (node7)". */
const char *world_name(int process);

/* Hosts are numbered in the order of their first processes. */
int world_host(int process);

/* Host memory that one process has filled, and the others want. It may be empty. */
typedef struct {
    int process;
    void *data;
    size_t bytes;
} Block;

/* Among the processes that the blocks name, each once. Afterwards all have all of them. */
void world_share(const Block *blocks, int count);

/* The same for an array with an item for each process, and for memory that only the first has filled. */
void world_gather(void *items, size_t item_bytes);
void world_broadcast(void *data, size_t bytes);

/* MPI's own all-reduce, for comparison. */
void world_sum(float *floats, size_t count);
