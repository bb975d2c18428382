/* Host threads. One that cannot be started is fatal. */
#pragma once

#include <pthread.h>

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
