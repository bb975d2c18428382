#include "tests/runtime/sim/rig.h"

Rig rig;

static void add_reference(const void *arguments) {
    const AddArgs *args = arguments;
    for (int64_t i = 0; i < args->count; i++) args->to[i] = (int32_t)((uint32_t)args->to[i] + (uint32_t)args->from[i]);
}

void rig_open(DeviceRequest request) {
    Error error;
    if (!request.machine) request.devices = "sim";
    CHECK_OK(devices_open(&request, &rig.devices, &error), error);
    LaunchList launches = {0};
    launch_reference(&launches, "add", add_reference, &(AddArgs){0}, sizeof(AddArgs))->flops =
        ADD_SECONDS * ORDINARY_BEHAVIOUR.flops;
    for (int i = rig.devices.count - 1; i >= 0; i--) {
        enter(i);
        rig.streams[i] = stream_create(false);
        CHECK_OK(rig.programs[i] = program_load(&rig.devices.items[i], &launches, &error), error);
    }
    launch_list_free(&launches);
}

void rig_open_machine(const char *text, DeviceRequest request) {
    request.machine = "rig.machine";
    test_write_file(request.machine, text, strlen(text));
    rig_open(request);
}

void rig_close(void) {
    for (int i = 0; i < rig.devices.count; i++) {
        enter(i);
        program_free(rig.programs[i]);
    }
    devices_close(&rig.devices);
}

void enter(int device) { device_enter(&rig.devices.items[device]); }
CUcontext context_of(int device) { return rig.devices.items[device].context; }

int32_t *device_alloc(int device, size_t bytes) {
    int before = device_current()->index;
    CUdeviceptr memory;
    enter(device);
    CU(cuMemAlloc(&memory, bytes));
    enter(before);
    return (int32_t *)(uintptr_t)memory;
}

int32_t *device_value(int device, int32_t value) {
    int32_t *memory = device_alloc(device, sizeof value);
    stream_upload(rig.streams[device], memory, &value, sizeof value);
    return memory;
}

int32_t read_value(int device, const int32_t *memory) {
    int32_t value;
    stream_download(rig.streams[device], &value, memory, sizeof value);
    return value;
}

void peer_copy(int to_device, void *to, int from_device, const void *from, size_t bytes) {
    CU(cuMemcpyPeerAsync(address_of(to), context_of(to_device), address_of(from), context_of(from_device), bytes,
                         rig.streams[from_device]));
}

void add(int device, int32_t *to, const int32_t *from, int64_t count, CUstream stream) {
    program_run_with(rig.programs[device], 0, &(AddArgs){to, from, count}, stream);
}
