/* Who knows what. The shim runs a kernel in just one order, but finds the races of every order by keeping account of
 * what each warp has been told.
 *
 * An agent counts its own time: a warp its signals, a warpgroup's tensor cores their committed groups, an mbarrier its
 * phases. Everything done to shared memory is stamped with an agent and a time, and a Clock holds the latest time that
 * is known to have passed for each agent. Signalling hands one's clock over; waiting takes in what was handed. */
#pragma once

#include "cu/hopper/sizes.h"
#include "cu/types.h"

enum { MOST_CLUSTER = 2, MOST_GROUPS = 5, MOST_WARPS = 4 * MOST_GROUPS, MOST_BARRIERS = BARRIERS_BYTES / 8 };
enum { BLOCK_AGENTS = MOST_WARPS + MOST_GROUPS + MOST_BARRIERS, AGENTS = MOST_CLUSTER * BLOCK_AGENTS };

/* Time 0 is before everything, so a zeroed stamp is known to all. */
typedef struct {
    uint32_t agent, time;
} Stamp;

typedef struct {
    uint32_t times[AGENTS];
} Clock;

static inline uint32_t warp_agent(uint32_t block, uint32_t warp) { return block * BLOCK_AGENTS + warp; }
static inline uint32_t tensor_agent(uint32_t block, uint32_t group) { return warp_agent(block, MOST_WARPS) + group; }
static inline uint32_t barrier_agent(uint32_t block, uint32_t index) {
    return tensor_agent(block, MOST_GROUPS) + index;
}

static inline bool clock_knows(const Clock *clock, Stamp stamp) { return clock->times[stamp.agent] >= stamp.time; }

static inline void clock_learn(Clock *clock, Stamp stamp) {
    if (!clock_knows(clock, stamp)) clock->times[stamp.agent] = stamp.time;
}

void clock_join(Clock *clock, const Clock *other);

/* For a new cluster of that many blocks. */
void clocks_reset(uint32_t cluster);
uint32_t cluster_blocks(void);

Clock *warp_clock(uint32_t block, uint32_t warp);

/* What every warp of a warpgroup knows. */
Clock warpgroup_clock(uint32_t block, uint32_t group);

/* Of the running thread. Blocks count within the cluster. */
uint32_t my_block(void);
uint32_t my_thread(void);
Clock *my_clock(void);
Stamp my_stamp(void);

/* Adds what the running warp knows and has done to `to`. What it does from now on is not included. */
void hand_over(Clock *to);

/* Such as "warp 3 of block 0". Two results are valid at a time. */
const char *agent_name(uint32_t agent);
