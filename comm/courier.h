/* A stream can wait for another GPU, but not for the network: a thread has to. If the worker's own did, the rest of its
 * backward pass would not be enqueued meanwhile. So where a job spans processes, each worker has a second thread, its
 * courier, which does all the enqueueing on the member's streams. Elsewhere the courier is NULL, and an errand is an
 * ordinary call. */
#pragma once

#include "runtime/device.h"

typedef struct Courier Courier;

/* Tells an errand from all others of its courier. 0 is one that has always been done. */
typedef uint64_t Ticket;

enum { MAX_ERRAND_BYTES = 128 };

Courier *courier_start(const Device *device);

/* Once all errands are done. */
void courier_stop(Courier *courier);

/* Calls run() on a copy of `arguments`, after the earlier errands. */
Ticket courier_send(Courier *courier, void (*run)(const void *arguments), const void *arguments, size_t bytes);

/* Returns once that call has. */
void courier_await(Courier *courier, Ticket ticket);
