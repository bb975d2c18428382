/* What real cards refuse, the simulator refuses. */
#include "base/counting.h"
#include "runtime/arena.h"
#include "runtime/sim/sim.h"
#include "tests/runtime/sim/rig.h"

#include <stdlib.h>

static void nothing(const void *args) { (void)args; }

static CUfunction load_function(void) {
    LaunchList launches = {0};
    launch_reference(&launches, "nothing", nothing, &(AddArgs){0}, sizeof(AddArgs));
    const void *image;
    Error error;
    CHECK_OK(provider->compile(&launches, 0, &image, &error), error);
    launch_list_free(&launches);
    CUmodule module;
    CUfunction function;
    CU(cuModuleLoadData(&module, image));
    CHECK_EQUAL(RESULT(cuModuleGetFunction(&function, module, "other")), CUDA_ERROR_NOT_FOUND);
    CU(cuModuleGetFunction(&function, module, "nothing"));
    return function;
}

static CUresult launch(CUfunction function, CUstream stream, int32_t *operand) {
    void *parameters[] = {&(AddArgs){.from = operand}};
    return RESULT(cuLaunchKernelEx(&(CUlaunchConfig){1, 1, 1, 1, 1, 1, .hStream = stream}, function, parameters, NULL));
}

TEST(kernels_launch_only_in_their_own_context) {
    rig_open((DeviceRequest){0});
    CUfunction function = load_function();
    CHECK_EQUAL(launch(function, rig.streams[0], NULL), CUDA_SUCCESS);
    CHECK_EQUAL(launch(function, rig.streams[1], NULL), CUDA_ERROR_INVALID_HANDLE);
    enter(1);
    CHECK_EQUAL(launch(function, rig.streams[0], NULL), CUDA_ERROR_INVALID_HANDLE);
    device_enter(NULL);
    CHECK_EQUAL(launch(function, rig.streams[0], NULL), CUDA_ERROR_INVALID_CONTEXT);
    rig_close();
}

TEST(events_are_recorded_and_timed_within_one_context) {
    rig_open((DeviceRequest){0});
    CUevent first = event_create_timed(), untimed = event_create(), unrecorded = event_create_timed();
    enter(1);
    CUevent second = event_create_timed();
    CHECK_EQUAL(RESULT(cuEventRecord(first, rig.streams[1])), CUDA_ERROR_INVALID_HANDLE);
    CU(cuEventRecord(first, rig.streams[0]));
    CU(cuEventRecord(untimed, rig.streams[0]));
    CU(cuStreamWaitEvent(rig.streams[1], untimed, 0));
    CU(cuEventRecord(second, rig.streams[1]));
    event_wait(second);
    float ms;
    CHECK_EQUAL(RESULT(cuEventElapsedTime(&ms, first, first)), CUDA_SUCCESS);
    CHECK_EQUAL(RESULT(cuEventElapsedTime(&ms, first, second)), CUDA_ERROR_INVALID_HANDLE);
    CHECK_EQUAL(RESULT(cuEventElapsedTime(&ms, first, untimed)), CUDA_ERROR_INVALID_HANDLE);
    CHECK_EQUAL(RESULT(cuEventElapsedTime(&ms, first, unrecorded)), CUDA_ERROR_INVALID_HANDLE);
    rig_close();
}

TEST(a_context_maps_at_most_eight_peers) {
    rig_open((DeviceRequest){.workers = 10});
    for (int peer = 1; peer <= 8; peer++) CU(cuCtxEnablePeerAccess(context_of(peer), 0));
    CHECK_EQUAL(RESULT(cuCtxEnablePeerAccess(context_of(8), 0)), CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
    CHECK_EQUAL(RESULT(cuCtxEnablePeerAccess(context_of(9), 0)), CUDA_ERROR_TOO_MANY_PEERS);
    CHECK_EQUAL(RESULT(cuCtxDisablePeerAccess(context_of(9))), CUDA_ERROR_PEER_ACCESS_NOT_ENABLED);
    CU(cuCtxDisablePeerAccess(context_of(3)));
    CHECK_EQUAL(RESULT(cuCtxEnablePeerAccess(context_of(9), 0)), CUDA_SUCCESS);
    rig_close();
}

TEST(peer_access_follows_the_machine) {
    rig_open_machine("peer-access switch\nsocket\n switch gen3x16\n  gpu gen3x16\n  gpu gen3x16\n gpu gen3x16\n",
                     (DeviceRequest){0});
    CHECK_EQUAL(RESULT(cuCtxEnablePeerAccess(context_of(1), 0)), CUDA_SUCCESS);
    CHECK_EQUAL(RESULT(cuCtxEnablePeerAccess(context_of(2), 0)), CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    rig_close();
}

TEST(contexts_of_one_card_need_no_mapping_and_get_none) {
    rig_open((DeviceRequest){.split = 2});
    CHECK_EQUAL(RESULT(cuCtxEnablePeerAccess(context_of(1), 0)), CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    CHECK_EQUAL(launch(load_function(), rig.streams[0], device_alloc(1, 4)), CUDA_SUCCESS);
    rig_close();
}

TEST(a_mapping_is_one_way_and_a_stray_access_is_sticky) {
    rig_open((DeviceRequest){0});
    int32_t *first = device_alloc(0, 64), *second = device_alloc(1, 64);
    CU(cuCtxEnablePeerAccess(context_of(1), 0));
    CHECK_EQUAL(launch(load_function(), rig.streams[0], second), CUDA_SUCCESS);
    enter(1);
    CUfunction function = load_function();
    CHECK_EQUAL(launch(function, rig.streams[1], pinned_alloc(4)), CUDA_SUCCESS);
    CHECK_EQUAL(launch(function, rig.streams[1], first + 15), CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK_EQUAL(launch(function, rig.streams[1], second), CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK_EQUAL(RESULT(cuStreamSynchronize(rig.streams[1])), CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK_EQUAL(RESULT(cuStreamSynchronize(rig.streams[0])), CUDA_SUCCESS);
    devices_close(&rig.devices);
}

TEST(a_number_beside_stale_padding_is_not_an_address) {
    rig_open_machine("socket\n gpu gen3x16\n gpu gen3x16\n", (DeviceRequest){.timing_only = true});
    int32_t *far = device_alloc(1, (size_t)9 << 30);
    uintptr_t stale_half = (address_of(far) >> 32) + 1, float_one = 0x3f800000;
    CUfunction function = load_function();
    CHECK_EQUAL(launch(function, rig.streams[0], (int32_t *)(stale_half << 32 | float_one)), CUDA_SUCCESS);
    CHECK_EQUAL(launch(function, rig.streams[0], far + 1000), CUDA_ERROR_ILLEGAL_ADDRESS);
    devices_close(&rig.devices);
}

TEST(copies_stay_within_allocations_of_the_right_kind) {
    rig_open((DeviceRequest){0});
    CUstream stream = rig.streams[0];
    CUdeviceptr near = address_of(device_alloc(0, 100)), far = address_of(device_alloc(1, 100));
    char *pinned = pinned_alloc(50);
    CHECK_EQUAL(RESULT(cuMemcpyHtoDAsync(near + 50, pinned, 50, stream)), CUDA_SUCCESS);
    CUresult refused[] = {
        RESULT(cuMemcpyHtoDAsync(near + 51, pinned, 50, stream)),
        RESULT(cuMemcpyDtoHAsync(pinned, near, 51, stream)),
        RESULT(cuMemcpyDtoHAsync((void *)(uintptr_t)far, near, 4, stream)),
        RESULT(cuMemcpyDtoDAsync(address_of(pinned), near, 4, stream)),
        RESULT(cuMemcpyDtoDAsync(near + 3, near, 4, stream)),
        RESULT(cuMemsetD8Async(near, 1, 101, stream)),
        RESULT(cuMemsetD8Async(far, 1, 4, stream)),
        RESULT(cuMemcpyPeerAsync(far, context_of(1), near, context_of(0), 101, stream)),
        RESULT(cuMemcpyPeerAsync(far, context_of(0), near, context_of(1), 4, stream)),
        RESULT(cuMemFree(near + 1)),
    };
    for (int i = 0; i < COUNT_OF(refused); i++)
        if (refused[i] != CUDA_ERROR_INVALID_VALUE) FAIL("call %d gave %d", i, refused[i]);
    CU(cuMemFree(near));
    CHECK_EQUAL(RESULT(cuMemsetD8Async(near, 1, 4, stream)), CUDA_ERROR_INVALID_VALUE);
    rig_close();
}

TEST(memory_is_poisoned_and_limited) {
    rig_open_machine("socket\n gpu gen3x16 memory=3MiB\n gpu gen3x16\n", (DeviceRequest){0});
    int32_t *memory = device_alloc(0, 2 << 20);
    float last;
    stream_download(rig.streams[0], &last, memory + (1 << 19) - 1, sizeof last);
    CHECK(isnan(last));
    size_t free_bytes, total_bytes;
    CU(cuMemGetInfo(&free_bytes, &total_bytes));
    CHECK(free_bytes == 1 << 20 && total_bytes == 3 << 20);
    CUdeviceptr more;
    CHECK_EQUAL(RESULT(cuMemAlloc(&more, free_bytes + 1)), CUDA_ERROR_OUT_OF_MEMORY);
    CU(cuMemFree(address_of(memory)));
    CHECK_EQUAL(RESULT(cuMemAlloc(&more, total_bytes)), CUDA_SUCCESS);
    rig_close();
}

TEST(a_graph_runs_when_launched_and_holds_no_peer_copy) {
    rig_open((DeviceRequest){0});
    CUstream stream = rig.streams[0];
    int32_t *sum = device_value(0, 100), *term = device_value(0, 7), *far = device_alloc(1, 4);
    CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    add(0, sum, term, 1, stream);
    CHECK_EQUAL(RESULT(cuMemcpyPeerAsync(address_of(far), context_of(1), address_of(sum), context_of(0), 4, stream)),
                CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    CHECK_EQUAL(RESULT(cuStreamSynchronize(stream)), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    CUgraph graph;
    CUgraphExec executable;
    CU(cuStreamEndCapture(stream, &graph));
    CU(cuGraphInstantiateWithFlags(&executable, graph, 0));
    CU(cuGraphDestroy(graph));
    CHECK_EQUAL(read_value(0, sum), 100);
    for (int i = 0; i < 3; i++) CU(cuGraphLaunch(executable, stream));
    CHECK_EQUAL(RESULT(cuGraphLaunch(executable, rig.streams[1])), CUDA_ERROR_INVALID_HANDLE);
    CU(cuGraphExecDestroy(executable));
    CHECK_EQUAL(read_value(0, sum), 121);
    rig_close();
}

TEST(the_named_call_fails) {
    Error error;
    const Provider *simulator;
    setenv("RINGTRAIN_SIM_FAIL_CALL", "2x", 1);
    CHECK(!sim_open(&(SimRequest){0}, &simulator, &error));
    CHECK_CONTAINS(error.message, "RINGTRAIN_SIM_FAIL_CALL");
    setenv("RINGTRAIN_SIM_FAIL_CALL", "2", 1);
    CHECK_OK(sim_open(&(SimRequest){0}, &simulator, &error), error);
    for (int call = 1; call <= 3; call++)
        CHECK_EQUAL(simulator->driver.cuInit(0), call == 2 ? CUDA_ERROR_UNKNOWN : CUDA_SUCCESS);
    simulator->close();
}
