#include "measure/allreduce.h"

#include "base/heap.h"
#include "base/median.h"
#include "comm/communicator.h"
#include "comm/ranks/roster.h"
#include "comm/ranks/world.h"
#include "cu/random.h"
#include "runtime/stream.h"

#include <math.h>

enum { STAGED_FLOATS = 1 << 20, LEAST_RAW_COPIES = 16, TURNS = 5 };

typedef struct {
    Communicator *communicator;
    const BenchmarkPlan *plan;
    int64_t count;
    Arena arenas[MAX_DEVICES];
    int64_t wrong[MAX_DEVICES];
    double seconds[MAX_DEVICES];
} Benchmark;

/* The sum of element `index` over the ranks from `first` to `end` - 1. Values differ by place and by worker, so that a
 * misplaced chunk shows. They are small whole numbers, so that the sum is exact in any order. */
static float sum_of_values(int64_t index, int first, int end) {
    uint64_t bits = random_draw(0, (uint64_t)index);
    int base = 2 + (int)(bits & 0xfff), slope = 1 + (int)(bits >> 32 & 0x3ff);
    int ranks = end - first, rank_sum = ranks * (first + end - 1) / 2;
    return (float)(base * ranks + slope * rank_sum);
}

static void fill(const Rank *me, float *floats, int64_t count, float *staged) {
    for (int64_t first = 0; first < count; first += STAGED_FLOATS) {
        int64_t length = smaller(STAGED_FLOATS, count - first);
        for (int64_t i = 0; i < length; i++) staged[i] = sum_of_values(first + i, me->index, me->index + 1);
        stream_upload(me->stream, floats + first, staged, (size_t)length * sizeof(float));
    }
}

static int64_t count_wrong(const Rank *me, const float *floats, int64_t count, float *staged) {
    int64_t wrong = 0;
    for (int64_t first = 0; first < count; first += STAGED_FLOATS) {
        int64_t length = smaller(STAGED_FLOATS, count - first);
        stream_download(me->stream, staged, floats + first, (size_t)length * sizeof(float));
        for (int64_t i = 0; i < length; i++) wrong += staged[i] != sum_of_values(first + i, 0, me->group->size);
    }
    return wrong;
}

static void fill_and_check(const Device *device, void *shared) {
    Benchmark *benchmark = shared;
    Rank *me = &benchmark->communicator->ranks[device->index];
    float *floats = (float *)benchmark->arenas[me->index].base;
    float *staged = NEW(float, smaller(STAGED_FLOATS, benchmark->count));
    fill(me, floats, benchmark->count, staged);
    if (benchmark->plan->check) {
        collective_run(me, benchmark->plan->all_reduce, buffer_of_floats(floats, benchmark->count));
        benchmark->wrong[me->index] = count_wrong(me, floats, benchmark->count, staged);
    }
    free(staged);
}

static void time_iterations(const Device *device, void *shared) {
    Benchmark *benchmark = shared;
    const BenchmarkPlan *plan = benchmark->plan;
    Rank *me = &benchmark->communicator->ranks[device->index];
    Buffer floats = buffer_of_floats((float *)benchmark->arenas[me->index].base, benchmark->count);
    CUevent start = event_create_timed(), stop = event_create_timed();

    for (int i = 0; i < plan->warmups; i++) collective_run(me, plan->all_reduce, floats);
    CU(cuEventRecord(start, me->stream));
    for (int i = 0; i < plan->iterations; i++) collective_run(me, plan->all_reduce, floats);
    CU(cuEventRecord(stop, me->stream));
    benchmark->seconds[me->index] = event_seconds(start, stop) / plan->iterations;
    CU(cuEventDestroy(start));
    CU(cuEventDestroy(stop));
}

static double time_ours(Benchmark *benchmark) {
    const DeviceSet *devices = benchmark->communicator->devices;
    roster_barrier(devices);
    devices_run(devices, time_iterations, benchmark);
    return roster_largest(devices, benchmark->seconds);
}

static double time_mpi(Benchmark *benchmark, float *floats) {
    const BenchmarkPlan *plan = benchmark->plan;
    const DeviceSet *devices = benchmark->communicator->devices;
    for (int64_t i = 0; i < benchmark->count; i++) floats[i] = sum_of_values(i, world_process(), world_process() + 1);
    roster_barrier(devices);
    for (int i = 0; i < plan->warmups; i++) world_sum(floats, (size_t)benchmark->count);
    double start = wall_seconds();
    for (int i = 0; i < plan->iterations; i++) world_sum(floats, (size_t)benchmark->count);
    double seconds = (wall_seconds() - start) / plan->iterations;
    for (int rank = 0; rank < devices->count; rank++) benchmark->seconds[rank] = seconds;
    return roster_largest(devices, benchmark->seconds);
}

static void take_turns(Benchmark *benchmark, BenchmarkResult *result) {
    double ours[TURNS], theirs[TURNS];
    float *floats = NEW(float, benchmark->count);
    for (int turn = 0; turn < TURNS; turn++) {
        ours[turn] = time_ours(benchmark);
        theirs[turn] = time_mpi(benchmark, floats);
    }
    free(floats);
    result->seconds = median_of(ours, TURNS);
    result->mpi_seconds = median_of(theirs, TURNS);
}

static BenchmarkResult measure(Benchmark *benchmark) {
    const DeviceSet *devices = benchmark->communicator->devices;
    BenchmarkResult result = {0};
    devices_run(devices, fill_and_check, benchmark);
    roster_gather(devices, benchmark->wrong, sizeof *benchmark->wrong);
    for (int rank = 0; rank < devices->count; rank++) result.wrong += benchmark->wrong[rank];
    if (benchmark->plan->against_mpi) take_turns(benchmark, &result);
    else result.seconds = time_ours(benchmark);
    return result;
}

bool benchmark_all_reduce(Communicator *communicator, const BenchmarkPlan *plan, int64_t count, BenchmarkResult *result,
                          Error *error) {
    Benchmark benchmark = {.communicator = communicator, .plan = plan, .count = count};
    Span own = devices_own(communicator->devices);
    bool ok = true;
    for (int rank = own.first; ok && rank < own.end; rank++) {
        device_enter(communicator->ranks[rank].device);
        arena_take(&benchmark.arenas[rank], (size_t)count * sizeof(float));
        ok = arena_commit(&benchmark.arenas[rank], error);
    }
    if (ok) *result = measure(&benchmark);
    for (int rank = own.first; rank < own.end; rank++) {
        device_enter(communicator->ranks[rank].device);
        arena_release(&benchmark.arenas[rank]);
    }
    return ok;
}

bool benchmark_raw_rate(const Communicator *communicator, size_t bytes, double *rate, Error *error) {
    const Group *group = communicator->world;
    int copies = (int)larger(LEAST_RAW_COPIES, (int64_t)(2 * bytes / group->piece_bytes));
    double rates[MAX_DEVICES];
    if (!raw_rates(group->devices, group->ring, group->size, copies, rates, error)) return false;
    *rate = rates[0];
    for (int i = 1; i < group->size; i++) *rate = fmin(*rate, rates[i]);
    return true;
}
