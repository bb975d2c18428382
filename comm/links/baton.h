/* The handshake between two workers' threads.
 *
 * cuStreamWaitEvent binds to the latest record that has been *called*, and an event that was never recorded counts as
 * complete. So one thread must not enqueue its wait before the other has called the record, and the other must not
 * record again before that wait is enqueued. Only the holder of the baton touches the events. The threads wait for
 * each other's calls, never for the GPUs, and so run far ahead of them. */
#pragma once

#include "runtime/monitor.h"

#include <stdatomic.h>

typedef struct {
    atomic_int holder; /* a worker's rank */
    Monitor monitor;
} Baton;

void baton_init(Baton *baton, int holder);
void baton_destroy(Baton *baton);

/* Returns once `rank` holds it. If that takes past the deadline, it is fatal and names the holder. */
void baton_await(Baton *baton, int rank);
void baton_sleep(Baton *baton, int rank); /* the same without a deadline */
void baton_pass(Baton *baton, int to_rank);
