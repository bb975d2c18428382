/* How a job ends, also when a rank does not.
 *
 * MPI notices a rank that has died, but waits for ever for one that is stopped or cut off. So each sends all others a
 * beat a few times a second, and ends the job if another falls silent. Its last beat tells how its command went. */
#pragma once

#include "base/error.h"
#include "comm/ranks/library.h"

/* From the main thread. */
void pulse_start(double deadline_seconds);

/* Sends the last beat, and waits for those of the others. Returns the outcome of the lowest rank that failed, if any.
 * Should one fail while others go on, rank 0 says why and aborts the job, and this does not return. */
Error pulse_finish(const Error *outcome);

/* For the post's thread, which calls the first all the time. The second is library_test(), but a broken transfer ends
 * the job, naming the rank at its far end. */
void pulse_tend(void);
bool pulse_test(Transfer *transfer, int process);
