/* Devices, arenas and programs together: on the simulator, and on whatever GPU there is. */
#include "base/heap.h"
#include "cu/step.h"
#include "runtime/arena.h"
#include "runtime/monitor.h"
#include "runtime/program.h"
#include "runtime/stream.h"
#include "runtime/telemetry.h"
#include "runtime/watchdog.h"
#include "tests/test.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STATES = 3 };

static DeviceSet devices;

static void open_devices(DeviceRequest request) {
    Error error;
    CHECK_OK(devices_open(&request, &devices, &error), error);
}

static void open_gpu(DeviceRequest request) {
    Error error;
    if (!devices_open(&(DeviceRequest){.devices = "0"}, &devices, &error)) test_skip("no GPU: %s", error.message);
    int architecture = devices.items[0].architecture;
    devices_close(&devices);
    if (request.split && architecture < 80) test_skip("no GPU large enough to slice");
    open_devices(request);
}

static StepState *lay_out(Arena *arena) {
    CHECK(arena_take(arena, 5));
    StepState *states = arena_take(arena, STATES * sizeof *states);
    CHECK_EQUAL((uintptr_t)states % 1024, 0);
    return states;
}

static void check_steps(CUstream stream, const StepState *on_device, int64_t first, int64_t second, int64_t third) {
    StepState states[STATES];
    stream_download(stream, states, on_device, sizeof states);
    CHECK_EQUAL(states[0].step, first);
    CHECK_EQUAL(states[1].step, second);
    CHECK_EQUAL(states[2].step, third);
}

/* Launch i writes step 100 * worker + i + 1 into state i. */
static void use_a_program(const Device *device, void *finished) {
    Error error;
    Arena arena = {0};
    lay_out(&arena);
    CHECK_OK(arena_commit(&arena, &error), error);
    StepState *states = lay_out(&arena);
    int64_t base = 100 * device->index;
    LaunchList list = {.target = device->target};
    for (int i = 0; i < STATES; i++) set_step_launch(&list, &(SetStepArgs){&states[i], {.step = base + i + 1}});
    Program *program = program_load(device, &list, &error);
    CHECK_OK(program, error);
    launch_list_free(&list);

    CUstream stream = stream_create(device->index % 2);
    CUgraphExec last_two = program_capture(program, (Span){1, 3}), none = program_capture(program, (Span){1, 1});
    CU(cuGraphLaunch(none, stream));
    program_run(program, (Span){0, 1}, stream);
    check_steps(stream, states, base + 1, 0, 0);
    CU(cuGraphLaunch(last_two, stream));
    program_run_with(program, 0, &(SetStepArgs){&states[0], {.step = -7}}, stream);
    stream_upload(stream, &states[2].step, &(int64_t){-9}, sizeof(int64_t));
    check_steps(stream, states, -7, base + 2, -9);

    CU(cuStreamDestroy(stream));
    program_free(program);
    arena_release(&arena);
    ((bool *)finished)[device_current()->index] = true;
}

static void use_all(int count) {
    bool finished[MAX_DEVICES] = {0};
    CHECK_EQUAL(devices.count, count);
    device_enter(&devices.items[count - 1]);
    devices_run(&devices, use_a_program, finished);
    CHECK_EQUAL(device_current()->index, count - 1);
    for (int i = 0; i < count; i++) CHECK(finished[i]);
    devices_close(&devices);
}

TEST(programs_run_on_the_simulator) {
    open_devices((DeviceRequest){.devices = "sim"});
    CHECK(devices.simulated && !*devices.fallback && devices.items[1].target.tier == TIER_CPU);
    use_all(2);
    open_devices((DeviceRequest){.devices = "sim", .split = 3, .workers = 5, .simulator_seed = 11});
    CHECK(devices.items[2].card == devices.items[0].card && devices.items[3].card != devices.items[0].card);
    use_all(5);
}

TEST(programs_run_on_two_contexts_of_a_gpu) {
    open_gpu((DeviceRequest){.devices = "0,0"});
    CHECK(!devices.simulated && devices.items[0].context != devices.items[1].context);
    use_all(2);
}

TEST(programs_run_on_slices_of_a_gpu) {
    open_gpu((DeviceRequest){.devices = "0", .split = 4});
    int card_sms, slice_sms = devices.items[3].target.sm_count;
    CU(cuDeviceGetAttribute(&card_sms, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, devices.items[3].card));
    CHECK(4 * slice_sms <= card_sms && 8 * slice_sms > card_sms);
    use_all(4);
}

TEST(describes_and_samples_a_gpu) {
    open_gpu((DeviceRequest){.devices = "0,0"});
    Machine *machine = provider->describe();
    CHECK_CONTAINS(machine->gpus[0].pci_address, devices.items[0].pci_address);
    CHECK(machine->gpus[0].memory_bytes > 1e9 && machine->parts[machine->gpus[0].part].uplink.rate > 0);
    free(machine);
    Telemetry reading = telemetry_read(devices.items[0].card);
    CHECK(isnan(reading.celsius) || (reading.celsius > 0 && reading.celsius < 120));
    CHECK(isnan(reading.clock_mhz) || (reading.clock_mhz > 50 && reading.clock_mhz < 5000));
    devices_close(&devices);
}

TEST(the_sampler_keeps_one_log_for_each_card) {
    open_devices((DeviceRequest){.devices = "sim", .split = 2, .workers = 4});
    int cards = 0, samples = 0;
    for (useconds_t pause = 2000; samples < 2; pause *= 2) {
        Sampler *sampler = sampler_start(&devices, 1e-4);
        usleep(pause);
        CardLog *logs = sampler_stop(sampler, &cards);
        CHECK(cards == 2 && logs[1].card == devices.items[3].card);
        samples = logs[1].count;
        CHECK(samples < 2 || logs[1].samples[1].seconds > logs[1].samples[0].seconds);
        free(logs);
    }
    devices_close(&devices);
}

TEST(only_unnamed_devices_fall_back) {
    Error error;
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    open_devices((DeviceRequest){.workers = 3});
    CHECK(devices.simulated && devices.count == 3 && *devices.fallback);
    char *reason = heap_copy(devices.fallback);
    devices_close(&devices);
    CHECK(!devices_open(&(DeviceRequest){.devices = "all"}, &devices, &error));
    CHECK_CONTAINS(error.message, reason);
    CHECK(!devices_open(&(DeviceRequest){.kernels = "mma"}, &devices, &error));
    CHECK_CONTAINS(error.message, "--kernels mma needs a real GPU");
    CHECK_CONTAINS(error.message, reason);
    free(reason);
}

TEST(gpus_without_a_compiler_fall_back_however_few_they_are) {
    setenv("RINGTRAIN_NVRTC", ".", 1);
    open_devices((DeviceRequest){.workers = 17});
    CHECK(devices.simulated && devices.count == 17 && *devices.fallback);
    devices_close(&devices);
}

TEST(an_arena_too_large_says_what_is_needed) {
    Error error;
    Arena arena = {0};
    open_devices((DeviceRequest){.workers = 1});
    device_enter(&devices.items[0]);
    arena_take(&arena, (size_t)1 << 42);
    CHECK(!arena_commit(&arena, &error));
    CHECK_CONTAINS(error.message, "4194304 MiB are needed");
    arena_release(&arena);
    devices_close(&devices);
}

/* Runs `work` on two simulated workers in a child process, which must end with status 1 and say `words`. */
static void check_fatal(void (*work)(const Device *, void *), const char *words) {
    int status;
    char said[2048] = "";
    FILE *messages = tmpfile();
    CHECK(messages);
    if (fork() == 0) {
        dup2(fileno(messages), STDERR_FILENO);
        open_devices((DeviceRequest){.devices = "sim"});
        devices_run(&devices, work, NULL);
        _exit(STATUS_DONE);
    }
    CHECK(wait(&status) > 0 && pread(fileno(messages), said, sizeof said - 1, 0) > 0);
    CHECK_CONTAINS(said, words);
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == STATUS_FAILED);
    fclose(messages);
}

static void hang_on_worker_1(const Device *device, void *unused) {
    (void)unused;
    Wait wait;
    watchdog_begin(&wait, "nothing at all");
    if (device->index == 1) pause();
    watchdog_end(&wait);
}

TEST(the_watchdog_names_a_hung_worker) {
    setenv("RINGTRAIN_DEADLINE", "0.2", 1);
    check_fatal(hang_on_worker_1, "worker 1 has waited");
    Error error;
    setenv("RINGTRAIN_DEADLINE", "soon", 1);
    CHECK(!devices_open(&(DeviceRequest){.devices = "sim"}, &devices, &error));
    CHECK_CONTAINS(error.message, "RINGTRAIN_DEADLINE");
}

static void misuse_on_worker_1(const Device *device, void *unused) {
    (void)unused;
    if (device->index == 1) CU(cuDeviceGet(&(CUdevice){0}, 99));
}

TEST(a_failed_call_is_named_with_its_worker) {
    check_fatal(misuse_on_worker_1, "cuDeviceGet failed with CUDA_ERROR_INVALID_DEVICE (101) on worker 1");
}
