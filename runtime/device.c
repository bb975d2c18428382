/* Working on devices that are open. device_open.c opens and closes them. */
#include "runtime/device.h"

#include "base/parallel.h"

#include <string.h>

typedef struct {
    const DeviceSet *devices;
    void (*work)(const Device *device, void *shared);
    void *shared;
} DeviceWork;

static _Thread_local Device current; /* a copy, so that it cannot dangle */

void device_enter(const Device *device) {
    if (!device && !current.context) return;
    current = device ? *device : (Device){0};
    CU(cuCtxSetCurrent(current.context));
}

const Device *device_current(void) { return current.context ? &current : NULL; }

bool devices_share_card(const Device *a, const Device *b) {
    return a->host == b->host && memcmp(&a->uuid, &b->uuid, sizeof a->uuid) == 0;
}

Mapping device_mapping(const Device *from, const Device *to) {
    if (from->process != to->process) return MAPPING_NONE;
    return from->card == to->card ? MAPPING_WORKS : (Mapping)from->mappings[to->card];
}

bool device_map_peer(const Device *from, const Device *to) {
    if (from->card == to->card) return true; /* contexts of one card need no mapping, and the driver refuses one */
    int possible;
    CU(cuDeviceCanAccessPeer(&possible, from->card, to->card));
    if (!possible) return false;
    CUresult result = provider->driver.cuCtxEnablePeerAccess(to->context, 0);
    if (result == CUDA_ERROR_PEER_ACCESS_UNSUPPORTED || result == CUDA_ERROR_TOO_MANY_PEERS) return false;
    if (result != CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)
        driver_check(result, "cuCtxEnablePeerAccess", __FILE__, __LINE__);
    return true;
}

void device_unmap_peer(const Device *from, const Device *to) {
    if (from->card == to->card) return;
    CUresult result = provider->driver.cuCtxDisablePeerAccess(to->context);
    if (result != CUDA_ERROR_PEER_ACCESS_NOT_ENABLED)
        driver_check(result, "cuCtxDisablePeerAccess", __FILE__, __LINE__);
}

Span devices_own(const DeviceSet *devices) {
    Span own = {0, devices->count};
    while (own.first < own.end && devices->items[own.first].remote) own.first++;
    while (own.first < own.end && devices->items[own.end - 1].remote) own.end--;
    return own;
}

static void run_worker(int index, void *argument) {
    const DeviceWork *job = argument;
    Span own = devices_own(job->devices);
    const Device *device = &job->devices->items[own.first + index];
    if (provider->bind_thread) provider->bind_thread(device->card, own.end - own.first);
    device_enter(device);
    job->work(device, job->shared);
    device_enter(NULL);
    count_running_threads(-1);
}

void devices_run(const DeviceSet *devices, void (*work)(const Device *device, void *shared), void *shared) {
    Device own = current;
    device_enter(NULL); /* a slice may be current on only one thread at a time */
    int threads = devices_own(devices).end - devices_own(devices).first;
    count_running_threads(threads - 1);
    parallel_run(threads, run_worker, &(DeviceWork){devices, work, shared});
    count_running_threads(1);
    if (own.context) device_enter(&own);
}
