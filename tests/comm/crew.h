/* A crew of workers for the tests of comm/: their devices, memory and values. */
#pragma once

#include "runtime/device.h"

/* One set is open at a time. */
const DeviceSet *crew_open(DeviceRequest request);
const DeviceSet *crew_simulate(int workers, uint64_t seed);

/* The same, from the text of a machine file. */
const DeviceSet *crew_simulate_machine(const char *text, uint64_t seed);

/* Skips the test where there is no GPU, or none that can be split. */
const DeviceSet *crew_open_slices(int slices);
const DeviceSet *crew_open_two_contexts(void);

/* Also frees what crew_upload() allocated. */
void crew_close(void);

/* A copy in the memory of the current device. From the main thread. */
void *crew_upload(const void *host, size_t bytes);

/* For free(). `stream` belongs to the current device. */
void *crew_download(CUstream stream, const void *device_memory, size_t bytes);

/* A whole number from -limit to limit, but not 0: sums of these are exact in any order. */
float crew_whole_number(uint64_t key, int64_t index, int limit);

/* Fails at the first byte that differs. */
void crew_check_same(const char *what, int rank, const void *got, const void *want, size_t bytes);
