#include "measure/allreduce.h"

#include "base/counting.h"
#include "base/heap.h"
#include "comm/communicator.h"
#include "comm/ranks/roster.h"
#include "comm/ranks/world.h"
#include "cu/bf16.h"
#include "cu/random.h"
#include "runtime/stream.h"

#include <math.h>

enum { STAGED_ITEMS = 1 << 20, RUNS_PER_GRAPH = 20, LEAST_RAW_COPIES = 16, TURNS = 5 };

typedef struct {
    Communicator *communicator;
    const BenchmarkPlan *plan;
    int64_t count;
    Arena arenas[MAX_DEVICES];
    int64_t wrong[MAX_DEVICES];
    double seconds[MAX_DEVICES];
    CUgraphExec graphs[MAX_DEVICES]; /* of runs_per_graph() all-reduces, where they can be captured */
} Benchmark;

/* The sum of element `index` over the ranks from `first` to `end` - 1. Values differ by place and by rank, so that a
 * misplaced chunk shows. They are small whole numbers, so that the sum is exact in any order: in bf16, up to 256. */
static float sum_of_values(Precision precision, int64_t index, int first, int end) {
    uint64_t bits = random_draw(0, (uint64_t)index);
    int base = 2 + (int)(bits & 0xfff), slope = 1 + (int)(bits >> 32 & 0x3ff), ranks = end - first;
    int rank_sum = ranks * (first + end - 1) / 2;
    if (precision == PRECISION_FP32) return (float)(base * ranks + slope * rank_sum);
    int sum = 0;
    for (int rank = first; rank < end; rank++) sum += 2 + (int)(bits >> rank & 1) + (int)(bits >> (63 - rank) & 1);
    return (float)sum;
}

static Buffer buffer_on(const Benchmark *benchmark, int rank) {
    Precision precision = benchmark->communicator->ranks[rank].precision;
    return buffer_of(benchmark->arenas[rank].base, benchmark->count, precision_bytes(precision));
}

static void fill(const Rank *me, Buffer buffer, float *staged) {
    for (int64_t first = 0; first < buffer.count; first += STAGED_ITEMS) {
        int64_t length = smaller(STAGED_ITEMS, buffer.count - first);
        for (int64_t i = 0; i < length; i++) {
            float value = sum_of_values(me->precision, first + i, me->index, me->index + 1);
            if (me->precision == PRECISION_BF16) ((uint16_t *)staged)[i] = bf16_from_float(value);
            else staged[i] = value;
        }
        stream_upload(me->stream, buffer.data + first * buffer.item_bytes, staged,
                      (size_t)(length * buffer.item_bytes));
    }
}

static int64_t count_wrong(const Rank *me, Buffer buffer, float *staged) {
    int64_t wrong = 0;
    for (int64_t first = 0; first < buffer.count; first += STAGED_ITEMS) {
        int64_t length = smaller(STAGED_ITEMS, buffer.count - first);
        stream_download(me->stream, staged, buffer.data + first * buffer.item_bytes,
                        (size_t)(length * buffer.item_bytes));
        for (int64_t i = 0; i < length; i++) {
            float value = me->precision == PRECISION_BF16 ? bf16_to_float(((uint16_t *)staged)[i]) : staged[i];
            wrong += value != sum_of_values(me->precision, first + i, 0, me->group->size);
        }
    }
    return wrong;
}

static void fill_on_rank(const Device *device, void *shared) {
    Benchmark *benchmark = shared;
    float *staged = NEW(float, smaller(STAGED_ITEMS, benchmark->count));
    fill(&benchmark->communicator->ranks[device->index], buffer_on(benchmark, device->index), staged);
    free(staged);
}

static void run_once(const Device *device, void *shared) {
    Benchmark *benchmark = shared;
    Rank *me = &benchmark->communicator->ranks[device->index];
    collective_run(me, benchmark->plan->all_reduce, buffer_on(benchmark, me->index));
    stream_wait(me->stream);
}

static void check_on_rank(const Device *device, void *shared) {
    Benchmark *benchmark = shared;
    float *staged = NEW(float, smaller(STAGED_ITEMS, benchmark->count));
    benchmark->wrong[device->index] =
        count_wrong(&benchmark->communicator->ranks[device->index], buffer_on(benchmark, device->index), staged);
    free(staged);
}

static int runs_per_graph(const BenchmarkPlan *plan) { return (int)smaller(plan->iterations, RUNS_PER_GRAPH); }

/* What training runs from a graph is timed from one too. */
static void capture_runs(const Device *device, void *shared) {
    Benchmark *benchmark = shared;
    Rank *me = &benchmark->communicator->ranks[device->index];
    Buffer buffer = buffer_on(benchmark, me->index);
    if (!collective_is_capturable(me, benchmark->plan->all_reduce, buffer)) return;
    capture_begin(me->stream);
    for (int i = 0; i < runs_per_graph(benchmark->plan); i++) collective_run(me, benchmark->plan->all_reduce, buffer);
    benchmark->graphs[me->index] = capture_end(me->stream);
}

static void enqueue_runs(const Benchmark *benchmark, Rank *me, int runs) {
    CUgraphExec graph = benchmark->graphs[me->index];
    for (int each = runs_per_graph(benchmark->plan); graph && runs >= each; runs -= each) {
        rank_align(me);
        CU(cuGraphLaunch(graph, me->stream));
    }
    for (; runs > 0; runs--) collective_run(me, benchmark->plan->all_reduce, buffer_on(benchmark, me->index));
}

/* A graph's first launch also uploads it, so warming up includes one. */
static void time_iterations(const Device *device, void *shared) {
    Benchmark *benchmark = shared;
    const BenchmarkPlan *plan = benchmark->plan;
    Rank *me = &benchmark->communicator->ranks[device->index];
    CUevent start = event_create_timed(), stop = event_create_timed();

    bool rounds_up = plan->warmups && benchmark->graphs[me->index];
    enqueue_runs(benchmark, me, rounds_up ? (int)round_up(plan->warmups, runs_per_graph(plan)) : plan->warmups);
    CU(cuEventRecord(start, me->stream));
    enqueue_runs(benchmark, me, plan->iterations);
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
    for (int64_t i = 0; i < benchmark->count; i++)
        floats[i] = sum_of_values(PRECISION_FP32, i, world_process(), world_process() + 1);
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
    devices_run(devices, fill_on_rank, benchmark);
    if (benchmark->plan->check) {
        devices_run(devices, run_once, benchmark);
        devices_run(devices, check_on_rank, benchmark);
    }
    devices_run(devices, capture_runs, benchmark);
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
        arena_take(&benchmark.arenas[rank], buffer_bytes(buffer_on(&benchmark, rank)));
        ok = arena_commit(&benchmark.arenas[rank], error);
    }
    if (ok) {
        void *arrays[MAX_DEVICES];
        for (int rank = 0; rank < communicator->devices->count; rank++) arrays[rank] = benchmark.arenas[rank].base;
        communicator_register(communicator, arrays, buffer_bytes(buffer_on(&benchmark, own.first)));
        *result = measure(&benchmark);
        communicator_unregister_all(communicator);
    }
    for (int rank = own.first; rank < own.end; rank++) {
        device_enter(communicator->ranks[rank].device);
        if (benchmark.graphs[rank]) CU(cuGraphExecDestroy(benchmark.graphs[rank]));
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
