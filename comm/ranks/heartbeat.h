/* How a job ends, even when one of its processes does not.
 *
 * MPI notices a process that has died, but waits for ever for one that is stopped or cut off. So each process sends
 * all others a heartbeat a few times a second, and ends the job if another falls silent. Its last heartbeat tells how
 * its command went. */
#pragma once

#include "base/error.h"
#include "comm/ranks/library.h"

typedef struct {
    char text[104];
} ProcessName;

/* From the main thread. `process` is this one. Borrows `names`, which has one for each of the `count`. */
void heartbeat_start(int process, int count, const ProcessName *names, double deadline_seconds);

/* Sends the last heartbeat, and waits for those of the others. Returns the outcome of the first process that failed, if
 * any. If one fails while others go on, process 0 says why and aborts the job, and this does not return. */
Error heartbeat_finish(const Error *outcome);

/* The thread that calls MPI calls this all the time. */
void heartbeat_tick(void);

/* For the same thread: library_test(), but a broken transfer ends the job, naming the process at its far end. */
bool heartbeat_test(Transfer *transfer, int process);
