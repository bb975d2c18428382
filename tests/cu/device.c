/* The checks that need a device or a compiler. */
#include "base/heap.h"
#include "runtime/arena.h"
#include "runtime/cuda/compiler.h"
#include "runtime/cuda/cuda.h"
#include "runtime/program.h"
#include "runtime/stream.h"
#include "tests/cu/harness.h"

enum { FEW_SMS = 3, MANY_SMS = 132, TURNS = 4 /* two SM counts in two precisions */ };

static DeviceSet devices;
static CUstream stream;
static Arena arena;
static Program *program;

static char *device_allocate(size_t bytes) {
    Error error;
    arena_take(&arena, bytes);
    CHECK_OK(arena_commit(&arena, &error), error);
    return arena_take(&arena, bytes);
}

static void device_load(const LaunchList *launches) {
    Error error;
    CHECK_OK(program = program_load(&devices.items[0], launches, &error), error);
}

static bool device_run(const LaunchList *launches, Span span, char *memory, char *block, size_t bytes) {
    (void)launches;
    stream_upload(stream, memory, block, bytes);
    program_run(program, span, stream);
    if (provider->driver.cuStreamSynchronize(stream) != CUDA_SUCCESS) return false;
    stream_download(stream, block, memory, bytes);
    return true;
}

static void device_release(char *memory) {
    (void)memory;
    program_free(program);
    arena_release(&arena);
}

/* Larger cases are there for the other tiers. */
#define MOST_PORTABLE_FLOPS 5e7

static int count_on_device(const Family *family, Target target, bool thorough) {
    Variant *variants = NULL;
    int count = 0;
    for (int index = 0; index < family->count; index++)
        for (int turn = index; turn < index + (thorough ? TURNS : 1); turn++) {
            bool bf16 = turn / 2 % 2 == 0 || (!thorough && target.tier > TIER_PORTABLE);
            *APPEND(variants, count) =
                (Variant){index, bf16 ? PRECISION_BF16 : PRECISION_FP32, turn % 2 ? target.sm_count : FEW_SMS};
        }
    double most_flops = !thorough && target.tier == TIER_PORTABLE ? MOST_PORTABLE_FLOPS : 0;
    Backend backend = {target, most_flops, 2, device_allocate, device_load, device_run, device_release};
    int failures = count_failures_among(family, &backend, variants, count);
    free(variants);
    return failures;
}

static void check_on_device(const Family *family, const char *name, Tier tier, bool thorough) {
    Error error;
    if (!devices_open(&(DeviceRequest){.devices = name, .workers = 1}, &devices, &error))
        test_skip("%s", error.message);
    const Device *device = &devices.items[0];
    if (device->target.tier < tier) test_skip("%s has no %s tier", device->name, tier_name(tier));
    device_enter(device);
    stream = stream_create(false);

    int failures = count_on_device(family, (Target){tier, .sm_count = device->target.sm_count}, thorough);
    if (failures) FAIL("%d cases differ from the reference", failures);
    CU(cuStreamDestroy(stream));
    devices_close(&devices);
}

void check_on_gpu(const Family *family, Tier tier, bool thorough) {
    Error error;
    const Provider *real;
    if (!cuda_open(&real, &error)) test_skip("no GPU");
    real->close();
    check_on_device(family, "0", tier, thorough);
}

TEST(a_family_runs_on_a_simulated_device) { check_on_device(&pool_backward_family, "sim", TIER_CPU, false); }

static int oldest_architecture(Tier tier) {
    Error error;
    int architecture = tier == TIER_HOPPER ? 90 : tier == TIER_MMA ? 80 : 50;
    if (tier == TIER_PORTABLE && !compiler_available(architecture, &error)) architecture = 75;
    if (!compiler_available(architecture, &error)) test_skip("no NVRTC for sm_%d", architecture);
    return architecture;
}

static void compile(LaunchList *list) {
    Error error;
    CHECK_OK(compiler_check(list, oldest_architecture(list->target.tier), NULL, &error), error);
    launch_list_free(list);
}

void check_compiles(const Family *family, Tier tier, bool every_case) {
    LaunchList list = {.target = {tier, .sm_count = MANY_SMS}};
    int count = 0;
    Variant *variants = every_case ? NULL : cover_branches(family, &(Backend){.target = list.target}, &count);
    for (int i = 0; i < count; i++) plan_only(family, variants[i].index, variants[i].precision, &list);
    free(variants);
    for (int index = 0; every_case && index < family->count; index++) {
        plan_only(family, index, PRECISION_BF16, &list);
        if (tier == TIER_PORTABLE) plan_only(family, index, PRECISION_FP32, &list);
    }
    compile(&list);
}

TEST(the_first_case_of_each_memory_bound_family_compiles) {
    const Family *families[] = {&map_family,
                                &pool_forward_family,
                                &pool_backward_family,
                                &batchnorm_forward_family,
                                &batchnorm_backward_family,
                                &join_family,
                                &loss_family,
                                &features_family,
                                &update_family,
                                &muon_family,
                                &view_family,
                                &set_step_family};
    LaunchList list = {.target = {TIER_PORTABLE, .sm_count = MANY_SMS}};
    for (int i = 0; i < COUNT_OF(families); i++) plan_only(families[i], 0, PRECISION_BF16, &list);
    compile(&list);
}
