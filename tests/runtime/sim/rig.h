/* A few simulated GPUs, each with a stream and one small kernel, for the tests of this folder. */
#pragma once

#include "runtime/program.h"
#include "runtime/stream.h"
#include "tests/test.h"

/* to[i] += from[i]. On an ordinary described GPU it takes exactly ADD_SECONDS, whatever the count. */
typedef struct {
    int32_t *to;
    const int32_t *from;
    int64_t count;
} AddArgs;

#define ADD_SECONDS 1e-3

typedef struct {
    DeviceSet devices;
    CUstream streams[MAX_DEVICES];
    Program *programs[MAX_DEVICES];
} Rig;

extern Rig rig;

/* Both leave device 0 current. */
void rig_open(DeviceRequest request);
void rig_open_machine(const char *text, DeviceRequest request);
void rig_close(void);

void enter(int device);
CUcontext context_of(int device);

/* These leave the current device as it is. */
int32_t *device_alloc(int device, size_t bytes);
int32_t *device_value(int device, int32_t value);
int32_t read_value(int device, const int32_t *memory);
void peer_copy(int to_device, void *to, int from_device, const void *from, size_t bytes);

void add(int device, int32_t *to, const int32_t *from, int64_t count, CUstream stream);

/* The result of a driver call that may fail. */
#define RESULT(call) (provider->driver.call)
