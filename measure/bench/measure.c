#include "measure/bench/measure.h"

#include "base/counting.h"
#include "base/heap.h"
#include "cu/random.h"
#include "cu/reference.h"
#include "measure/bench/reference.h"
#include "runtime/arena.h"
#include "runtime/program.h"
#include "runtime/stream.h"
#include "runtime/telemetry.h"

#include <math.h>

enum {
    ROTATION_BYTES = 256 << 20, /* twice the largest L2 cache */
    MOST_COPIES = 64,
    ROUNDS = 9,
};

/* Work that can be enqueued again and again. */
typedef struct {
    void (*enqueue)(const void *context, CUstream stream);
    const void *context;
    CUstream stream;
} Repeatable;

/* The host enqueues everything before it waits, so the device never runs dry. */
static double time_rounds(Repeatable work, int64_t warm_ups, int rounds, int64_t repeats) {
    CUevent marks[ROUNDS + 1];
    double seconds[ROUNDS];
    for (int i = 0; i <= rounds; i++) marks[i] = event_create_timed();
    for (int i = 0; i <= rounds; i++) {
        for (int64_t left = i ? repeats : warm_ups; left > 0; left--) work.enqueue(work.context, work.stream);
        CU(cuEventRecord(marks[i], work.stream));
    }
    for (int i = 0; i < rounds; i++) seconds[i] = event_seconds(marks[i], marks[i + 1]);
    for (int i = 0; i <= rounds; i++) CU(cuEventDestroy(marks[i]));
    return 1000 * median_of(seconds, rounds) / (double)repeats;
}

static double median_ms(Repeatable work, double seconds) {
    double rough_ms = time_rounds(work, 0, 1, 1);
    /* That had set-up in it, so it is taken again unless it is too long to repeat. */
    if (rough_ms < 1000 * seconds / ROUNDS) rough_ms = time_rounds(work, 0, 1, 1);
    int64_t repeats = (int64_t)ceil(1000 * seconds / fmax(rough_ms, 1e-3));
    int rounds = (int)smaller(repeats, ROUNDS);
    return time_rounds(work, repeats / 3, rounds, repeats / rounds);
}

typedef struct {
    const Workload *workload;
    int copies;
    void *tensors[MOST_COPIES][TENSOR_ROLES];
    LaunchList launches;
    Arena arena;
} Setup;

static void lay_out(Setup *setup) {
    LaunchList *list = &setup->launches;
    launch_list_free(list);
    if (setup->arena.base) list->scratch = arena_take(&setup->arena, list->scratch_peak_bytes);
    for (int copy = 0; copy < setup->copies; copy++) {
        for (TensorRole role = 0; role < TENSOR_ROLES; role++)
            setup->tensors[copy][role] =
                arena_take(&setup->arena, operand_bytes(workload_operand(setup->workload, role)));
        workload_launch(list, setup->workload, setup->tensors[copy]);
    }
    if (!setup->arena.base) arena_take(&setup->arena, list->scratch_peak_bytes);
}

static void fill(char *tensor, const Pattern *pattern, CUstream stream) {
    size_t filled = pattern_bytes(pattern), bytes = operand_bytes(pattern->operand);
    stream_upload(stream, tensor, pattern->values, filled);
    for (; filled < bytes; filled *= 2)
        CU(cuMemcpyDtoDAsync(address_of(tensor + filled), address_of(tensor),
                             (size_t)smaller((int64_t)filled, (int64_t)(bytes - filled)), stream));
}

/* Fewer where each is a long sum. */
static int sample_count(const Workload *workload) {
    enum { FEWEST = 8, MOST = 256, FLOPS_BUDGET = 8 << 20 };
    double flops_each =
        workload_flops(workload) / (double)shape_values(workload_operand(workload, workload->result).shape);
    return (int)fmax(FEWEST, fmin(MOST, FLOPS_BUDGET / (flops_each + 1)));
}

/* The first sample is the very last value, where a kernel's ragged edge would be. */
static double sampled_error(const Inputs *inputs, const char *tensor, CUstream stream) {
    const Workload *workload = inputs->workload;
    Operand result = workload_operand(workload, workload->result);
    if (workload->result == TENSOR_WEIGHTS)
        result.shape.n = (int32_t)smaller(result.shape.n, workload->conv.y_channels);
    uint64_t used = (uint64_t)(shape_pixels(result.shape) * result.channels);
    double worst = 0, largest = 0;
    for (int i = 0; i < sample_count(workload); i++) {
        int64_t sample = (int64_t)(i ? random_draw(used, (uint64_t)i) % used : used - 1),
                pixel = sample / result.channels;
        int channel = (int)(sample % result.channels);
        union {
            float fp32;
            uint16_t bf16;
        } stored;
        stream_download(stream, &stored, tensor + (pixel * result.shape.c + channel) * result.value_bytes,
                        (size_t)result.value_bytes);
        double got = result.value_bytes == sizeof(float) ? stored.fp32 : bf16_to_float(stored.bf16);
        if (isnan(got)) return NAN;
        double want = reference_value(inputs, pixel, channel);
        worst = fmax(worst, fabs(got - want)), largest = fmax(largest, fabs(want));
    }
    return worst ? worst / largest : 0;
}

/* Holds the whole of the last image against what the CPU reference makes of it. */
static double image_error(const Workload *workload, void *const tensors[TENSOR_ROLES], CUstream stream) {
    Workload one = *workload;
    one.conv.x.n = one.conv.y.n = 1;
    void *copies[TENSOR_ROLES];
    for (TensorRole role = 0; role < TENSOR_ROLES; role++) {
        size_t bytes = operand_bytes(workload_operand(&one, role)),
               all_bytes = operand_bytes(workload_operand(workload, role));
        copies[role] = heap_alloc(bytes + 1, 1);
        if (bytes) stream_download(stream, copies[role], (char *)tensors[role] + all_bytes - bytes, bytes);
    }
    int64_t count = shape_values(workload_operand(&one, one.result).shape);
    float *got = reference_alloc(count, sizeof *got);
    reference_load(got, copies[one.result], one.precision, 0, count);
    LaunchList list = {.target = {TIER_CPU, .sm_count = 1}};
    workload_launch(&list, &one, copies);
    list.items[0].reference(list.items[0].args);

    double worst = 0, largest = 0;
    for (int64_t i = 0; i < count && !isnan(worst); i++) {
        double want = reference_value_at(copies[one.result], one.precision, i), error = fabs(got[i] - want);
        worst = error <= worst ? worst : error, largest = fmax(largest, fabs(want));
    }
    launch_list_free(&list);
    free(got);
    for (TensorRole role = 0; role < TENSOR_ROLES; role++) free(copies[role]);
    return worst ? worst / largest : 0;
}

static void launch_graph(const void *graph, CUstream stream) { CU(cuGraphLaunch(*(const CUgraphExec *)graph, stream)); }

static Measurement run(const Setup *setup, Program *program, double seconds) {
    CUstream stream = stream_create(false);
    Inputs inputs = inputs_draw(setup->workload);
    for (int copy = 0; copy < setup->copies; copy++)
        for (TensorRole role = 0; role < TENSOR_ROLES; role++)
            if (inputs.patterns[role].pixels) fill(setup->tensors[copy][role], &inputs.patterns[role], stream);
    CUgraphExec graph = program_capture(program, (Span){0, setup->launches.count});
    Measurement result = {.ms = median_ms((Repeatable){launch_graph, &graph, stream}, seconds) / setup->copies};
    void *const *last = setup->tensors[setup->copies - 1];
    if (workload_is_per_image(setup->workload)) result.error = image_error(setup->workload, last, stream);
    else result.error = sampled_error(&inputs, last[setup->workload->result], stream);
    result.correct = result.error <= (setup->workload->precision == PRECISION_BF16 ? 1e-2 : 1e-3);
    inputs_free(&inputs);
    CU(cuStreamDestroy(stream));
    return result;
}

/* The references have no L2 cache to outgrow, and would take long over so many bytes. */
static int64_t rotation_bytes(const Device *device) {
    return device->target.tier == TIER_CPU ? 4 << 20 : ROTATION_BYTES;
}

bool measure_workload(const Device *device, const Workload *workload, double seconds, Measurement *result,
                      Error *error) {
    int64_t copies = divide_up(rotation_bytes(device), (int64_t)workload_bytes(workload));
    Setup setup = {workload, (int)smaller(copies, MOST_COPIES), .launches = {.target = device->target}};
    Program *program = NULL;
    lay_out(&setup);
    if (arena_commit(&setup.arena, error)) {
        lay_out(&setup);
        program = program_load(device, &setup.launches, error);
    }
    bool loaded = program != NULL;
    if (loaded) *result = run(&setup, program, seconds), program_free(program);
    arena_release(&setup.arena);
    launch_list_free(&setup.launches);
    return loaded;
}

bool measure_prepare(const Device *device, const WorkloadList *workloads, Error *error) {
    LaunchList all = {.target = device->target};
    Arena nowhere = {0};
    void *tensors[TENSOR_ROLES];
    for (TensorRole role = 0; role < TENSOR_ROLES; role++) tensors[role] = arena_take(&nowhere, 1);
    for (int i = 0; i < workloads->count; i++) workload_launch(&all, &workloads->items[i], tensors);
    const void **images = NEW(const void *, (size_t)all.count);
    bool compiled = provider->compile(&all, device->architecture, images, error);
    free(images);
    launch_list_free(&all);
    return compiled;
}

static void copy_half(const void *context, CUstream stream) {
    const Arena *arena = context;
    size_t half = arena->capacity_bytes / 2;
    CU(cuMemcpyDtoDAsync(address_of(arena->base + half), address_of(arena->base), half, stream));
}

bool measure_ceiling(const Device *device, Precision precision, Ceiling *ceiling, Error *error) {
    Arena arena = {0};
    arena_take(&arena, (size_t)smaller(4 * rotation_bytes(device), (int64_t)arena_room_bytes() / 2));
    if (!arena_commit(&arena, error)) return false;
    CUstream stream = stream_create(false);
    ceiling->copy_bytes_per_second =
        (double)arena.capacity_bytes / median_ms((Repeatable){copy_half, &arena, stream}, 0.05) * 1000;
    ceiling->flops_per_second = device->target.tier == TIER_CPU ? NAN : device_peak_flops(device, precision);
    CU(cuStreamDestroy(stream));
    arena_release(&arena);
    return true;
}

double ceiling_share(Ceiling ceiling, const Workload *workload, double ms) {
    double flops = workload_flops(workload), moving = workload_bytes(workload) / ceiling.copy_bytes_per_second;
    double computing = flops ? flops / ceiling.flops_per_second : 0;
    return isnan(computing) ? NAN : fmax(computing, moving) * 1000 / ms;
}
