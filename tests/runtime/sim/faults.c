/* A planted fault spoils peer-mapped copies into its GPU, and nothing else. */
#include "base/heap.h"
#include "runtime/telemetry.h"
#include "tests/runtime/sim/rig.h"

enum { SENT = 0x12345678 };

static void open_with(const char *settings) {
    char *text = heap_format("socket\n gpu gen3x16\n gpu gen3x16 %s\n", settings);
    rig_open_machine(text, (DeviceRequest){0});
    free(text);
}

static int32_t send(int from, int to) {
    int32_t *target = device_value(to, 5);
    peer_copy(to, target, from, device_value(from, SENT), 4);
    stream_wait(rig.streams[from]);
    return read_value(to, target);
}

TEST(only_mapped_copies_into_the_faulty_gpu_are_corrupt) {
    open_with("fault=corrupt");
    CHECK_EQUAL(send(0, 1), SENT);
    CU(cuCtxEnablePeerAccess(context_of(1), 0));
    CHECK(send(0, 1) != SENT);
    CHECK_EQUAL(send(1, 0), SENT);
    rig_close();
}

TEST(a_fault_may_begin_after_so_many_bytes) {
    open_with("fault=zeros fault-after=8B");
    CU(cuCtxEnablePeerAccess(context_of(1), 0));
    for (int copy = 1; copy <= 4; copy++) CHECK_EQUAL(send(0, 1), copy <= 2 ? SENT : 0);
    rig_close();
}

TEST(a_fault_may_begin_after_some_time) {
    open_with("fault=zeros fault-after=1ms");
    CU(cuCtxEnablePeerAccess(context_of(1), 0));
    CHECK_EQUAL(send(0, 1), SENT);
    add(0, NULL, NULL, 0, rig.streams[0]);
    CHECK_EQUAL(send(0, 1), 0);
    rig_close();
}

TEST(a_hung_copy_holds_up_only_what_depends_on_it) {
    open_with("fault=hang");
    CU(cuCtxEnablePeerAccess(context_of(1), 0));
    CUevent arrived = event_create();
    peer_copy(1, device_alloc(1, 4), 0, device_value(0, SENT), 4);
    CU(cuEventRecord(arrived, rig.streams[0]));
    CHECK_EQUAL(read_value(1, device_value(1, 9)), 9);
    enter(1);
    CUevent used = event_create();
    CU(cuStreamWaitEvent(rig.streams[1], arrived, 0));
    CU(cuEventRecord(used, rig.streams[1]));
    for (int i = 0; i < 3; i++) CHECK_EQUAL(RESULT(cuEventQuery(used)), CUDA_ERROR_NOT_READY);
    rig_close();
}

TEST(the_machine_does_not_give_away_what_was_planted) {
    open_with("fault=corrupt speed=0.5 rate=3GB/s");
    Machine *machine = provider->describe();
    const Gpu *gpu = &machine->gpus[1];
    CHECK(gpu->behaviour.fault == FAULT_NONE && gpu->behaviour.speed == 1);
    CHECK_NEAR(machine->parts[gpu->part].uplink.rate, 12e9, 0);
    free(machine);
    rig_close();
}

TEST(telemetry_shows_an_idle_link_and_throttling) {
    open_with("idle-generation=1 throttle=0.5 throttle-after=1ms");
    Telemetry idle = telemetry_read(1);
    CHECK(idle.link_generation == 1 && idle.throttle == 0);
    enter(1);
    add(1, NULL, NULL, 0, rig.streams[1]);
    CHECK_EQUAL(telemetry_read(1).link_generation, 3);
    stream_wait(rig.streams[1]);
    Telemetry hot = telemetry_read(1);
    CHECK_EQUAL(hot.throttle, THROTTLE_THERMAL);
    CHECK_NEAR(hot.clock_mhz, hot.top_clock_mhz / 2, 0);
    rig_close();
}
