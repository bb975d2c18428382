/* An event handoff: the handshake by which two ranks' threads take turns with shared events.
 *
 * cuStreamWaitEvent binds to the latest record that has been *called*, and an event that was never recorded counts as
 * complete. So one thread must not enqueue its wait before the other has called the record, and the other must not
 * record again before that wait is enqueued. Only the holder of the handoff touches the events. The threads wait for
 * each other's calls, never for the GPUs, and so run far ahead of them. */
#pragma once

#include "runtime/monitor.h"

#include <stdatomic.h>

typedef struct {
    atomic_int holder; /* a worker's rank */
    Monitor monitor;
} Handoff;

void handoff_init(Handoff *handoff, int holder);
void handoff_destroy(Handoff *handoff);

/* Returns once `rank` holds it. If that takes past the deadline, it is fatal and names the holder. */
void handoff_await(Handoff *handoff, int rank);
void handoff_sleep(Handoff *handoff, int rank); /* the same without a deadline */
void handoff_pass(Handoff *handoff, int to_rank);
