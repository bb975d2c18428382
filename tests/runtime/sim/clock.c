/* Virtual times, against figures worked out by hand. */
#include "runtime/arena.h"
#include "runtime/monitor.h"
#include "tests/runtime/sim/rig.h"

#include <unistd.h>

enum { GIGABYTE = 1000 * 1000 * 1000 };

/* Latencies and launches add some microseconds. */
#define CHECK_SECONDS(got, want) CHECK_NEAR(got, want, 30e-6)

static const char TREE[] = "interconnect 5GB/s\n"
                           "socket\n"
                           "  switch 8GB/s\n"
                           "    gpu 10GB/s\n"
                           "    gpu 10GB/s\n"
                           "    gpu 2GB/s\n"
                           "  gpu 10GB/s host-memory=1\n"
                           "socket memory-rate=12GB/s\n"
                           "  gpu 10GB/s\n"
                           "  gpu 10GB/s peer-rate=1GB/s\n"
                           "nvlink 0 4 50GB/s\n";

static void start_host_copy(int device, bool upload) {
    enter(device);
    void *host = pinned_alloc(GIGABYTE);
    CUdeviceptr memory = address_of(device_alloc(device, GIGABYTE));
    if (upload) CU(cuMemcpyHtoDAsync(memory, host, GIGABYTE, rig.streams[device]));
    else CU(cuMemcpyDtoHAsync(host, memory, GIGABYTE, rig.streams[device]));
}

static double seconds_until_idle(int device, double start) {
    stream_wait(rig.streams[device]);
    return provider->now() - start;
}

/* Returns when the first device is done. */
static double time_two_copies(int first, bool first_uploads, int second, bool second_uploads) {
    double start = provider->now();
    start_host_copy(first, first_uploads);
    start_host_copy(second, second_uploads);
    double seconds = seconds_until_idle(first, start);
    stream_wait(rig.streams[second]);
    return seconds;
}

TEST(copies_share_the_links_that_they_cross) {
    rig_open_machine(TREE, (DeviceRequest){.timing_only = true});
    CHECK_SECONDS(time_two_copies(0, true, 4, true), 1 / 8.0);
    CHECK_SECONDS(time_two_copies(0, true, 1, true), 2 / 8.0);
    CHECK_SECONDS(time_two_copies(0, true, 1, false), 1 / 8.0);
    CHECK_SECONDS(time_two_copies(4, true, 5, false), 2 / 12.0);
    CHECK_SECONDS(time_two_copies(3, true, 0, true), 1 / 5.0);
    /* Both run at 8/10 of their own pace until the fast one ends, after 10/64 s. The slow one then has 3/4 GB left. */
    CHECK_SECONDS(time_two_copies(2, true, 0, true), 10 / 64.0 + 0.75 / 2);
    rig_close();
}

static double time_peer_copy(int from, int to, bool mapped) {
    enter(from);
    if (mapped) CHECK(device_map_peer(&rig.devices.items[from], &rig.devices.items[to]));
    double start = provider->now();
    peer_copy(to, device_alloc(to, GIGABYTE), from, device_alloc(from, GIGABYTE), GIGABYTE);
    return seconds_until_idle(from, start);
}

TEST(a_peer_copy_takes_the_route_that_its_mapping_gives) {
    rig_open_machine(TREE, (DeviceRequest){.timing_only = true});
    CHECK_SECONDS(time_peer_copy(0, 1, false), 1 / 8.0 / 0.8);
    CHECK_SECONDS(time_peer_copy(0, 1, true), 1 / 10.0);
    CHECK_SECONDS(time_peer_copy(1, 4, true), 1 / 5.0);
    CHECK_SECONDS(time_peer_copy(0, 4, true), 1 / 50.0);
    CHECK_SECONDS(time_peer_copy(4, 5, true), 1 / 1.0);
    rig_close();
}

static double time_kernels(int device, int count) {
    enter(device);
    CUevent start = event_create_timed(), end = event_create_timed();
    CU(cuEventRecord(start, rig.streams[device]));
    for (int i = 0; i < count; i++) add(device, NULL, NULL, 0, rig.streams[device]);
    CU(cuEventRecord(end, rig.streams[device]));
    event_wait(end);
    float ms;
    CU(cuEventElapsedTime(&ms, start, end));
    return 1e-3 * ms;
}

TEST(kernels_take_their_flops_over_the_rate) {
    rig_open_machine("socket\n gpu gen3x16 throttle=0.25 throttle-after=1.5ms\n gpu gen3x16 speed=0.5\n"
                     " gpu gen3x16 compute=40TFLOP/s\n",
                     (DeviceRequest){0});
    CHECK_SECONDS(time_kernels(0, 3), (1 + 1 + 4) * ADD_SECONDS);
    CHECK_SECONDS(time_kernels(1, 3), 6 * ADD_SECONDS);
    CHECK_SECONDS(time_kernels(2, 4), ADD_SECONDS);
    double start = provider->now();
    add(2, NULL, NULL, 0, stream_create(false));
    add(2, NULL, NULL, 0, rig.streams[2]);
    CHECK_SECONDS(seconds_until_idle(2, start), 2 * ADD_SECONDS / 4);
    rig_close();
}

TEST(a_copy_that_starts_beside_a_kernel_can_be_slower) {
    rig_open_machine("socket\n gpu 10GB/s busy-copy=0.4\n gpu 10GB/s busy-copy=0.4\n",
                     (DeviceRequest){.timing_only = true});
    double start = provider->now();
    add(0, NULL, NULL, 0, stream_create(false));
    start_host_copy(0, true);
    start_host_copy(1, true);
    CHECK_SECONDS(seconds_until_idle(1, start), 1 / 10.0);
    CHECK_SECONDS(seconds_until_idle(0, start), 1 / 4.0);
    rig_close();
}

TEST(a_slow_host_starves_its_gpu) {
    rig_open_machine("launch-cost 5ms\nsocket\n gpu gen3x16\n", (DeviceRequest){0});
    CHECK_SECONDS(time_kernels(0, 3), (3 + 0.07) * 5e-3);
    rig_close();
}

typedef struct {
    bool records;
    int32_t *value;
    double seconds;
} Call;

static void time_call(const Device *device, void *shared) {
    Call *call = shared;
    if (device->index != 0) return;
    CUevent event = event_create();
    CU(cuEventRecord(event, rig.streams[0]));
    double start = provider->now();
    if (call->records) CU(cuEventRecord(event, rig.streams[0]));
    else add(0, call->value, call->value, 1, rig.streams[0]);
    call->seconds = provider->now() - start;
}

static double seconds_of_calls(int gpus, bool records) {
    char text[512] = "launch-cost 3us\nsocket\n", *end = text + strlen(text);
    for (int i = 0; i < gpus; i++) end = stpcpy(end, " gpu gen3x16\n");
    rig_open_machine(text, (DeviceRequest){0});
    Call call = {.records = records, .value = device_value(0, 7)};
    devices_run(&rig.devices, time_call, &call);
    rig_close();
    return call.seconds;
}

TEST(calls_cost_more_when_many_threads_make_them) {
    CHECK_NEAR(seconds_of_calls(1, false), 3e-6, 1e-9);
    CHECK_NEAR(seconds_of_calls(8, false), 11e-6, 1e-6);
    CHECK_NEAR(seconds_of_calls(1, true), 0.2e-6, 0.02e-6);
    CHECK_NEAR(seconds_of_calls(8, true), 2.2e-6, 0.1e-6);
}

typedef struct {
    int laggard;
    Monitor monitor;
    int arrivals;
    double ends[MAX_DEVICES];
} Race;

static void meet(Race *race, int round) {
    monitor_lock(&race->monitor);
    race->arrivals++;
    monitor_wake_all(&race->monitor);
    while (race->arrivals < round * rig.devices.count) monitor_wait(&race->monitor, INFINITY);
    monitor_unlock(&race->monitor);
}

static void upload_in_rounds(const Device *device, void *shared) {
    Race *race = shared;
    size_t bytes = (size_t)(device->index + 1) * 100 * 1000;
    void *host = pinned_alloc(bytes), *memory = device_alloc(device->index, bytes);
    for (int round = 1; round <= 4; round++) {
        if (device->index == race->laggard) usleep(2000);
        CU(cuMemcpyHtoDAsync(address_of(memory), host, bytes, rig.streams[device->index]));
        stream_wait(rig.streams[device->index]);
        if (round % 2) meet(race, (round + 1) / 2);
    }
    race->ends[device->index] = provider->now();
}

TEST(times_depend_on_neither_threads_nor_seeds_nor_arithmetic) {
    Race races[4] = {0};
    for (int i = 0; i < 4; i++) {
        rig_open_machine(TREE, (DeviceRequest){.simulator_seed = (uint64_t)i / 2, .timing_only = i % 2});
        races[i].laggard = i;
        monitor_init(&races[i].monitor);
        devices_run(&rig.devices, upload_in_rounds, &races[i]);
        monitor_destroy(&races[i].monitor);
        for (int device = 0; device < rig.devices.count; device++)
            CHECK_NEAR(races[i].ends[device], races[0].ends[device], 0);
        rig_close();
    }
    CHECK(races[0].ends[2] > 4 * 300e3 / 2e9);
}
