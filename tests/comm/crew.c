#include "tests/comm/crew.h"

#include "base/heap.h"
#include "cu/random.h"
#include "runtime/arena.h"
#include "runtime/stream.h"
#include "tests/test.h"

typedef struct {
    int rank;
    Arena arena;
} Allocation;

static DeviceSet devices;
static Allocation *allocations;
static int allocation_count;

const DeviceSet *crew_open(DeviceRequest request) {
    Error error;
    CHECK_OK(devices_open(&request, &devices, &error), error);
    return &devices;
}

const DeviceSet *crew_simulate(int workers, uint64_t seed) {
    return crew_open((DeviceRequest){.devices = "sim", .workers = workers, .simulator_seed = seed});
}

const DeviceSet *crew_simulate_machine(const char *text, uint64_t seed) {
    test_write_file("test.machine", text, strlen(text));
    return crew_open((DeviceRequest){.machine = "test.machine", .simulator_seed = seed});
}

static const DeviceSet *open_or_skip(DeviceRequest request) {
    Error error;
    if (!devices_open(&request, &devices, &error)) test_skip("%s", error.message);
    return &devices;
}

const DeviceSet *crew_open_slices(int slices) { return open_or_skip((DeviceRequest){.devices = "0", .split = slices}); }
const DeviceSet *crew_open_two_contexts(void) { return open_or_skip((DeviceRequest){.devices = "0,0"}); }

void crew_close(void) {
    for (int i = 0; i < allocation_count; i++) {
        device_enter(&devices.items[allocations[i].rank]);
        arena_release(&allocations[i].arena);
    }
    free(allocations);
    allocations = NULL;
    allocation_count = 0;
    devices_close(&devices);
}

void *crew_upload(const void *host, size_t bytes) {
    Error error;
    Allocation *allocation = APPEND(allocations, allocation_count);
    allocation->rank = device_current()->index;
    arena_take(&allocation->arena, bytes);
    CHECK_OK(arena_commit(&allocation->arena, &error), error);
    CUstream stream = stream_create(false);
    stream_upload(stream, allocation->arena.base, host, bytes);
    CU(cuStreamDestroy(stream));
    return allocation->arena.base;
}

void *crew_download(CUstream stream, const void *device_memory, size_t bytes) {
    char *host = NEW(char, bytes);
    stream_download(stream, host, device_memory, bytes);
    return host;
}

float crew_whole_number(uint64_t key, int64_t index, int limit) {
    uint64_t bits = random_draw(random_draw(0, key), (uint64_t)index);
    float size = (float)(1 + (bits >> 1) % (uint64_t)limit);
    return bits & 1 ? size : -size;
}

void crew_check_same(const char *what, int rank, const void *got, const void *want, size_t bytes) {
    if (memcmp(got, want, bytes) == 0) return;
    size_t at = 0;
    while (((const char *)got)[at] == ((const char *)want)[at]) at++;
    FAIL("%s: worker %d of %d is wrong from byte %zu of %zu, under seed %llu", what, rank, devices.count, at, bytes,
         (unsigned long long)devices.request.simulator_seed);
}
