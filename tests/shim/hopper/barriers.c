#include "tests/shim/hopper/barriers.h"

#include "tests/shim/block.h"
#include "tests/shim/hopper/instructions.h"
#include "tests/shim/hopper/shared.h"
#include "tests/test.h"

/* A phase ends when nobody and nothing is awaited any more. */
typedef struct {
    uint32_t address, agent, arrivals, phases;
    int64_t awaited_threads, awaited_bytes;
    Stamp initialised;
    Clock gathered, told; /* so far; up to the end of the last phase */
} Barrier;

typedef struct {
    Meeting meeting;
    Clock gathered, told;
} Sync;

typedef struct {
    Barrier barriers[MOST_BARRIERS];
    uint32_t barrier_count;
    Sync groups[MOST_GROUPS], consumers;
    Clock incoming; /* the copies and signals that were sent to it */
} Block;

static Block blocks[MOST_CLUSTER];
static Sync everyone;

bool meet(Meeting *meeting, uint32_t threads) {
    bool last = ++meeting->present == threads;
    if (last) *meeting = (Meeting){0, meeting->round + 1};
    else wait_while_equal(&meeting->round, meeting->round);
    return last;
}

void barriers_reset(void) {
    memset(blocks, 0, sizeof blocks);
    everyone = (Sync){0};
}

void barriers_check_exit(void) {
    for (uint32_t block = 0; block < cluster_blocks(); block++) {
        Clock known = {0};
        for (uint32_t warp = 0; warp < MOST_WARPS; warp++) clock_join(&known, warp_clock(block, warp));
        for (uint32_t agent = 0; agent < AGENTS; agent++)
            if (!clock_knows(&known, (Stamp){agent, blocks[block].incoming.times[agent]}))
                FAIL("race: block %u may end before %s has reached it", block, agent_name(agent));
    }
}

static void synchronise(Sync *sync, uint32_t threads) {
    hand_over(&sync->gathered);
    if (meet(&sync->meeting, threads)) sync->told = sync->gathered;
    clock_join(my_clock(), &sync->told);
}

void warpgroup_sync(uint32_t id) { synchronise(&blocks[my_block()].groups[id], GROUP_THREADS); }
void consumers_sync(void) { synchronise(&blocks[my_block()].consumers, 2 * GROUP_THREADS); }
void cluster_sync(void) { synchronise(&everyone, cluster_blocks() * this_world()->block_size.x); }

void barrier_init(uint32_t address, uint32_t arrivals) {
    Block *block = &blocks[my_block()];
    CHECK(address % 8 == 0 && block->barrier_count < MOST_BARRIERS);
    shared_reserve_for_barrier(my_block(), address);
    uint32_t index = block->barrier_count++;
    block->barriers[index] = (Barrier){address, barrier_agent(my_block(), index), arrivals, .awaited_threads = arrivals,
                                       .initialised = my_stamp()};
}

static Barrier *barrier_at(uint32_t address, uint32_t block) {
    CHECK(block < cluster_blocks());
    Barrier *first = blocks[block].barriers;
    for (Barrier *barrier = first; barrier < first + blocks[block].barrier_count; barrier++)
        if (barrier->address == address && clock_knows(my_clock(), barrier->initialised)) return barrier;
    FAIL("race: %s uses a barrier that may not be initialised", agent_name(my_stamp().agent));
}

static void count(Barrier *barrier, int64_t threads, int64_t bytes) {
    hand_over(&barrier->gathered);
    barrier->awaited_threads += threads;
    barrier->awaited_bytes += bytes;
    if (barrier->awaited_threads < 0) FAIL("too many threads arrive at byte %u", barrier->address - SHARED_BASE);
    if (barrier->awaited_threads || barrier->awaited_bytes) return;
    barrier->awaited_threads = barrier->arrivals;
    barrier->gathered.times[barrier->agent] = ++barrier->phases;
    barrier->told = barrier->gathered;
}

void barrier_arrive(uint32_t address, uint32_t block, uint32_t expected_bytes) {
    Barrier *barrier = barrier_at(address, block);
    clock_learn(&blocks[block].incoming, my_stamp());
    count(barrier, -1, expected_bytes);
}

Stamp barrier_deliver(uint32_t address, uint32_t block, uint32_t bytes) {
    Barrier *barrier = barrier_at(address, block);
    Stamp arrival = {barrier->agent, barrier->phases + 1};
    clock_learn(&blocks[block].incoming, arrival);
    count(barrier, 0, -(int64_t)bytes);
    return arrival;
}

/* Parity tells a phase only from its neighbours, so a thread must know that the one before is over. */
void barrier_wait(uint32_t address, uint32_t parity) {
    Barrier *barrier = barrier_at(address, my_block());
    while (barrier->phases % 2 == parity) wait_while_equal(&barrier->phases, barrier->phases);
    uint32_t known = my_clock()->times[barrier->agent];
    if (known + 1 < barrier->phases)
        FAIL("race: %s may mistake an earlier phase for number %u", agent_name(my_stamp().agent), barrier->phases - 1);
    if (known < barrier->phases) clock_join(my_clock(), &barrier->told);
}
