/* Under a seed, work happens in any order that CUDA allows and in no other. */
#include "runtime/arena.h"
#include "tests/runtime/sim/rig.h"

enum { SEEDS = 24 };

static int count_seeds(bool (*succeeds)(void), int workers) {
    int successes = 0;
    for (int seed = 1; seed <= SEEDS; seed++) {
        rig_open((DeviceRequest){.workers = workers, .simulator_seed = (uint64_t)seed});
        successes += succeeds();
        rig_close();
    }
    return successes;
}

static void check_luck_decides(bool (*succeeds)(void)) {
    int successes = count_seeds(succeeds, 2);
    if (successes == 0 || successes == SEEDS) FAIL("%d of %d seeds succeed", successes, SEEDS);
}

/* Device 1 reads what device 0 sends it, after waiting for the event either before or after it is recorded. */
static bool hand_over(bool record_first) {
    int32_t *sent = device_value(0, 41), *received = device_value(1, 5);
    CUevent event = event_create();
    peer_copy(1, received, 0, sent, 4);
    if (record_first) CU(cuEventRecord(event, rig.streams[0]));
    CU(cuStreamWaitEvent(rig.streams[1], event, 0));
    CU(cuEventRecord(event, record_first ? NULL : rig.streams[0]));
    CU(cuEventDestroy(event));
    return read_value(1, received) == 41;
}

static bool wait_after_record(void) { return hand_over(true); }
static bool wait_before_record(void) { return hand_over(false); }

TEST(a_wait_keeps_the_record_that_came_before_it) { CHECK_EQUAL(count_seeds(wait_after_record, 2), SEEDS); }
TEST(a_wait_ignores_a_record_that_comes_after_it) { check_luck_decides(wait_before_record); }

static bool reuse_source(int32_t *source) {
    int32_t *memory = device_alloc(0, 4);
    *source = 41;
    CU(cuMemcpyHtoDAsync(address_of(memory), source, 4, rig.streams[0]));
    *source = 5;
    return read_value(0, memory) == 41;
}

static bool read_target(int32_t *target) {
    *target = 5;
    CU(cuMemcpyDtoHAsync(target, address_of(device_value(0, 41)), 4, rig.streams[0]));
    return *target == 41;
}

static bool reuse_pageable_source(void) { return reuse_source(&(int32_t){0}); }
static bool reuse_pinned_source(void) { return reuse_source(pinned_alloc(4)); }
static bool read_pageable_target(void) { return read_target(&(int32_t){0}); }
static bool read_pinned_target(void) { return read_target(pinned_alloc(4)); }

TEST(pageable_memory_is_done_with_when_the_call_returns) {
    CHECK_EQUAL(count_seeds(reuse_pageable_source, 1), SEEDS);
    CHECK_EQUAL(count_seeds(read_pageable_target, 1), SEEDS);
}

TEST(pinned_memory_is_not) {
    check_luck_decides(reuse_pinned_source);
    check_luck_decides(read_pinned_target);
}

static bool poll_far_ahead(void) {
    enum { LAUNCHES = 3000 };
    int32_t *sum = device_value(0, 0), *term = device_value(0, 3);
    for (int i = 0; i < LAUNCHES; i++) add(0, sum, term, 1, rig.streams[0]);
    CUevent event = event_create();
    CU(cuEventRecord(event, rig.streams[0]));
    while (RESULT(cuEventQuery(event)) == CUDA_ERROR_NOT_READY) continue;
    return *sum == 3 * LAUNCHES;
}

TEST(a_full_queue_and_a_polling_host_both_make_progress) {
    rig_open((DeviceRequest){.simulator_seed = 1});
    CHECK(poll_far_ahead());
    rig_close();
}

/* A ring in which each worker passes on its running sum: the reduce-scatter's pattern, with one receive slot each.
 * Every wait in it is needed, but for those on events that were never recorded. */
enum { RING = 3, STEPS = 3, WAITS_PER_HOP = 3 };

typedef struct {
    int32_t *sums, *slot;
    CUstream copies;
    CUevent added, arrived;
} Member;

static int dropped_wait, waits;

static void wait_unless_dropped(CUstream stream, CUevent event) {
    if (waits++ != dropped_wait) CU(cuStreamWaitEvent(stream, event, 0));
}

static int32_t term_of(int rank, int step) { return 1 << (rank * (STEPS + 1) + step); }

static Member member_create(int rank) {
    enter(rank);
    int32_t terms[STEPS + 1];
    for (int step = 0; step <= STEPS; step++) terms[step] = term_of(rank, step);
    Member member = {device_alloc(rank, sizeof terms), device_value(rank, -1), stream_create(true), event_create(),
                     event_create()};
    stream_upload(rig.streams[rank], member.sums, terms, sizeof terms);
    return member;
}

static void send_sum(const Member *members, int rank, int step) {
    int next = (rank + 1) % RING;
    const Member *from = &members[rank], *to = &members[next];
    if (step > 0) wait_unless_dropped(from->copies, from->added);
    if (step > 0) wait_unless_dropped(from->copies, to->added);
    CU(cuMemcpyPeerAsync(address_of(to->slot), context_of(next), address_of(from->sums + step), context_of(rank), 4,
                         from->copies));
    CU(cuEventRecord(from->arrived, from->copies));
}

static void receive_sum(const Member *members, int rank, int step) {
    enter(rank);
    wait_unless_dropped(rig.streams[rank], members[(rank + RING - 1) % RING].arrived);
    add(rank, members[rank].sums + step + 1, members[rank].slot, 1, rig.streams[rank]);
    CU(cuEventRecord(members[rank].added, rig.streams[rank]));
}

static bool ring_sums_rightly(void) {
    Member members[RING];
    for (int rank = 0; rank < RING; rank++) members[rank] = member_create(rank);
    waits = 0;
    for (int step = 0; step < STEPS; step++) {
        for (int rank = 0; rank < RING; rank++) send_sum(members, rank, step);
        for (int rank = 0; rank < RING; rank++) receive_sum(members, rank, step);
    }
    bool right = true;
    for (int rank = 0; rank < RING; rank++) {
        int32_t want = 0;
        for (int step = 0; step <= STEPS; step++) want += term_of((rank + step + STEPS * (RING - 1)) % RING, step);
        right &= read_value(rank, members[rank].sums + STEPS) == want;
    }
    return right;
}

TEST(a_ring_goes_wrong_without_any_one_of_its_waits) {
    dropped_wait = -1;
    CHECK_EQUAL(count_seeds(ring_sums_rightly, RING), SEEDS);
    CHECK_EQUAL(waits, RING * (WAITS_PER_HOP * STEPS - 2));
    for (dropped_wait = 0; dropped_wait < waits; dropped_wait++)
        if (count_seeds(ring_sums_rightly, RING) == SEEDS) FAIL("no seed notices the lack of wait %d", dropped_wait);
}
