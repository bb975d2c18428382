/* Host threads. One that cannot be started is fatal. */
#pragma once

#include "base/error.h"

#include <pthread.h>
#include <stdint.h>

/* For pthread_join(). */
pthread_t thread_start(void *(*run)(void *argument), void *argument);

typedef void ParallelWork(int index, void *shared);

/* How many cores this thread may use. */
int parallel_cores(void);

/* work(0) to work(count - 1), each on a thread of its own, so that they may wait for one another.
 * Returns when all have. */
void parallel_run(int count, ParallelWork *work, void *shared);

/* The same, shared out among one thread per core. */
void parallel_for(int count, ParallelWork *work, void *shared);

typedef bool Attempt(void *shared, int32_t index, Error *error);

/* Calls attempt() for each index below `count`, on every core, and gives up early if one fails. The error is that of
 * the lowest index that fails, however the threads were scheduled. */
bool attempt_all(int32_t count, Attempt *attempt, void *shared, Error *error);
