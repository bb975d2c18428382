/* The devices of all processes as one set, so that workers have one numbering, host by host:
 *
 *     host         0                 1
 *     process      0        2        1
 *     worker       0  1     2  3     4  5  6        in process 2, all but workers 2 and 3 are remote
 */
#pragma once

#include "runtime/device.h"

/* devices_open() for every process at once. The request counts for this one, and processes of one host that ask for the
 * same cards divide them. */
bool roster_open(const DeviceRequest *request, DeviceSet *devices, Error *error);

typedef struct {
    char text[4 * MAX_DEVICES]; /* as --devices takes it */
} CardList;

/* The cards for process `own`, given those that each process could use. Processes that see the same cards, told apart
 * by UUID, divide them. One that wants more `workers` than its part has goes on to its neighbour's cards. */
CardList roster_divide(const DeviceSet *offers, int processes, int own, int workers);

/* Among the processes that have a device in the set; from the main thread. `items` has one for each worker, and each
 * process has filled those of its own. Afterwards all have all. */
void roster_gather(const DeviceSet *devices, void *items, size_t item_bytes);

/* Likewise, from the process of worker 0. */
void roster_broadcast(const DeviceSet *devices, void *data, size_t bytes);

/* Whether it is true in any of them. */
bool roster_any(const DeviceSet *devices, bool own);

/* Gathers a number for each worker, and returns the largest. */
double roster_largest(const DeviceSet *devices, double *numbers);

static inline void roster_barrier(const DeviceSet *devices) { roster_any(devices, false); }
