#include "comm/ranks/roster.h"

#include "base/hash.h"
#include "base/heap.h"
#include "comm/ranks/world.h"

#include <math.h>
#include <string.h>

static uint64_t hash_text(uint64_t hash, const char *text) {
    return text ? hash_add(hash, text, strlen(text) + 1) : hash_add(hash, "", 1);
}

/* Where the launcher has given each process cards of its own, there is nothing left to divide. */
static DeviceRequest with_neighbours(DeviceRequest request) {
    uint64_t choices[MAX_PROCESSES];
    int own = world_process();
    choices[own] =
        hash_text(hash_text(hash_text(HASH_START, getenv("CUDA_VISIBLE_DEVICES")), request.devices), request.machine);
    world_gather(choices, sizeof *choices);
    for (int process = 0; process < world_size(); process++) {
        if (world_host(process) != world_host(own) || choices[process] != choices[own]) continue;
        request.parts++;
        request.part += process < own;
    }
    return request;
}

static bool check_sets(const DeviceSet *sets, Error *error) {
    int workers = 0;
    for (int process = 0; process < world_size(); process++) {
        int simulating = sets[0].simulated ? 0 : process, real = sets[0].simulated ? process : 0;
        if (sets[process].simulated != sets[0].simulated)
            return fail(error, "%s has GPUs, but %s would use the simulator%s%s", world_name(real),
                        world_name(simulating), *sets[simulating].fallback ? ": " : "", sets[simulating].fallback);
        workers += sets[process].count;
    }
    return workers <= MAX_DEVICES ||
           fail(error, "the ranks have %d workers in all, and the limit is %d", workers, MAX_DEVICES);
}

static void enrol(DeviceSet *devices, const DeviceSet *set, int process) {
    for (int i = 0; i < set->count; i++) {
        Device *device = &devices->items[devices->count];
        *device = set->items[i];
        device->index = devices->count++;
        device->process = process;
        device->host = world_host(process);
        device->remote = process != world_process();
        if (device->remote) device->context = NULL, device->green = NULL;
    }
}

/* As within one process, all use the fastest kernels that every one of them has. */
static void level_tiers(DeviceSet *devices) {
    Tier lowest = TIER_HOPPER;
    for (int i = 0; i < devices->count; i++)
        if (devices->items[i].target.tier < lowest) lowest = devices->items[i].target.tier;
    for (int i = 0; i < devices->count; i++) devices->items[i].target.tier = lowest;
}

static bool join(DeviceSet *devices, Error *error) {
    DeviceSet *sets = NEW(DeviceSet, world_size());
    sets[world_process()] = *devices;
    world_gather(sets, sizeof *sets);
    bool fit = check_sets(sets, error);
    if (fit) devices->count = 0;
    for (int host = 0; fit && host < world_size(); host++)
        for (int process = 0; process < world_size(); process++)
            if (world_host(process) == host) enrol(devices, &sets[process], process);
    level_tiers(devices);
    free(sets);
    return fit;
}

bool roster_open(const DeviceRequest *request, DeviceSet *devices, Error *error) {
    if (world_size() == 1) return devices_open(request, devices, error);
    if (request->split > 1)
        return fail(error,
                    "--split does not go with several ranks; to share a GPU, name it twice, as in --devices 0,0");
    DeviceRequest own = with_neighbours(*request);
    if (!devices_open(&own, devices, error)) return false;
    if (join(devices, error)) return true;
    devices_close(devices);
    return false;
}

/* Each process's run of `items`. Returns how many there are. */
static int blocks_of(const DeviceSet *devices, void *items, size_t item_bytes, Block *blocks) {
    int count = 0;
    for (int i = 0; i < devices->count; i++) {
        int process = devices->items[i].process;
        if (i == 0 || process != blocks[count - 1].process)
            blocks[count++] = (Block){process, (char *)items + (size_t)i * item_bytes, 0};
        blocks[count - 1].bytes += item_bytes;
    }
    return count;
}

void roster_gather(const DeviceSet *devices, void *items, size_t item_bytes) {
    Block blocks[MAX_PROCESSES];
    if (devices_span_processes(devices)) world_share(blocks, blocks_of(devices, items, item_bytes, blocks));
}

void roster_broadcast(const DeviceSet *devices, void *data, size_t bytes) {
    Block blocks[MAX_PROCESSES];
    int count = blocks_of(devices, data, 0, blocks);
    blocks[0].bytes = bytes;
    if (count > 1) world_share(blocks, count);
}

bool roster_any(const DeviceSet *devices, bool own) {
    bool flags[MAX_DEVICES];
    memset(flags, own, sizeof flags);
    roster_gather(devices, flags, sizeof *flags);
    return memchr(flags, true, (size_t)devices->count) != NULL;
}

double roster_largest(const DeviceSet *devices, double *numbers) {
    roster_gather(devices, numbers, sizeof *numbers);
    double largest = numbers[0];
    for (int rank = 1; rank < devices->count; rank++) largest = fmax(largest, numbers[rank]);
    return largest;
}
