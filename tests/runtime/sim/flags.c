/* Barriers between GPUs, and captures that span streams. */
#include "cu/collective.h"
#include "runtime/arena.h"
#include "tests/runtime/sim/rig.h"

#include <unistd.h>

enum { SEEDS = 12 };

typedef struct {
    Program *programs[2];
    FlagWatch *watch;
} Barriers;

static Barriers open_pair(uint64_t seed) {
    rig_open((DeviceRequest){.devices = "sim", .workers = 2, .simulator_seed = seed});
    Barriers barriers = {.watch = memset(pinned_alloc(sizeof(FlagWatch)), 0, sizeof(FlagWatch))};
    Peers peers = {.watch = barriers.watch, .ranks = 2};
    for (int rank = 0; rank < 2; rank++) peers.mailboxes[rank] = (Mailbox *)device_alloc(rank, sizeof(Mailbox));
    for (peers.rank = 0; peers.rank < 2; peers.rank++) {
        Error error;
        enter(peers.rank);
        CU(cuCtxEnablePeerAccess(context_of(1 - peers.rank), 0));
        LaunchList list = {.target = rig.devices.items[peers.rank].target};
        barrier_launch(&list, &peers);
        barriers.programs[peers.rank] = program_load(&rig.devices.items[peers.rank], &list, &error);
        CHECK_OK(barriers.programs[peers.rank], error);
        launch_list_free(&list);
    }
    return barriers;
}

static void barrier(const Barriers *barriers, int rank) {
    enter(rank);
    program_run(barriers->programs[rank], (Span){0, 1}, rig.streams[rank]);
}

static void close_pair(Barriers *barriers) {
    for (int rank = 0; rank < 2; rank++) {
        enter(rank);
        stream_wait(rig.streams[rank]);
        program_free(barriers->programs[rank]);
    }
    rig_close();
}

typedef enum { IN_ORDER, RELEASE_TOO_EARLY, ACQUIRE_TOO_LATE } Mistake;

/* GPU 0 doubles its 21, and GPU 1 reads it. The reader's work is enqueued first, as flags allow and events do not. */
static int32_t value_seen(uint64_t seed, Mistake mistake) {
    Barriers barriers = open_pair(seed);
    int32_t *value = device_value(0, 21), *term = device_value(0, 21), *seen = device_value(1, 0);
    enter(1);
    if (mistake != ACQUIRE_TOO_LATE) barrier(&barriers, 1);
    add(1, seen, value, 1, rig.streams[1]);
    if (mistake == ACQUIRE_TOO_LATE) barrier(&barriers, 1);

    enter(0);
    if (mistake == RELEASE_TOO_EARLY) barrier(&barriers, 0);
    add(0, value, term, 1, rig.streams[0]);
    if (mistake != RELEASE_TOO_EARLY) barrier(&barriers, 0);
    enter(1);
    stream_wait(rig.streams[1]);
    int32_t result = read_value(1, seen);
    close_pair(&barriers);
    return result;
}

TEST(a_barrier_orders_kernels_and_a_misplaced_one_shows) {
    int wrong[3] = {0};
    for (Mistake mistake = IN_ORDER; mistake <= ACQUIRE_TOO_LATE; mistake++)
        for (uint64_t seed = 1; seed <= SEEDS; seed++) wrong[mistake] += value_seen(seed, mistake) != 42;
    CHECK_EQUAL(wrong[IN_ORDER], 0);
    CHECK(wrong[RELEASE_TOO_EARLY] > 0 && wrong[ACQUIRE_TOO_LATE] > 0);
}

TEST(a_waiting_gpu_shows_whom_it_waits_for) {
    unsetenv("RINGTRAIN_SIM_SEED"); /* under a seed nothing runs until a host waits for it */
    Barriers barriers = open_pair(0);
    barrier(&barriers, 0);
    const uint32_t *stall = &barriers.watch->stalls[0][1];
    for (int i = 0; i < 5000 && !__atomic_load_n(stall, __ATOMIC_RELAXED); i++) usleep(1000);
    CHECK(__atomic_load_n(stall, __ATOMIC_RELAXED));
    barrier(&barriers, 1);
    stream_wait(rig.streams[0]);
    CHECK_EQUAL(*stall, 0);
    close_pair(&barriers);
}

/* total += 1 on the first stream, copy += total on a second, and total += copy on the first again. */
static CUresult capture_fork(int32_t *total, int32_t *copy, const int32_t *one, bool joins, CUgraph *graph) {
    CUstream first = rig.streams[0], second = stream_create(true);
    CUevent event = event_create();
    capture_begin(first);
    add(0, total, one, 1, first);
    CU(cuEventRecord(event, first));
    CU(cuStreamWaitEvent(second, event, 0));
    add(0, copy, total, 1, second);
    CU(cuEventRecord(event, second));
    if (joins) CU(cuStreamWaitEvent(first, event, 0));
    add(0, total, copy, 1, first);
    CUresult result = RESULT(cuStreamEndCapture(first, graph));
    CHECK_EQUAL(RESULT(cuStreamWaitEvent(first, event, 0)), CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    return result;
}

TEST(a_capture_spans_the_streams_that_join_it) {
    for (uint64_t seed = 0; seed <= SEEDS; seed++) {
        rig_open((DeviceRequest){.devices = "sim", .workers = 1, .simulator_seed = seed});
        int32_t *total = device_value(0, 2), *copy = device_value(0, 5), *one = device_value(0, 1);
        CUgraph graph;
        CUgraphExec executable;
        CHECK_EQUAL(capture_fork(total, copy, one, false, &graph), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
        CHECK_EQUAL(capture_fork(total, copy, one, true, &graph), CUDA_SUCCESS);
        CU(cuGraphInstantiateWithFlags(&executable, graph, 0));
        for (int i = 0; i < 2; i++) CU(cuGraphLaunch(executable, rig.streams[0]));
        stream_wait(rig.streams[0]);
        CHECK_EQUAL(read_value(0, total), 32);
        rig_close();
    }
}
