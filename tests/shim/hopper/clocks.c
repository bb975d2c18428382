#include "tests/shim/hopper/clocks.h"

#include "tests/shim/block.h"

#include <stdio.h>
#include <string.h>

static Clock clocks[MOST_CLUSTER][MOST_WARPS];
static uint32_t blocks;

void clock_join(Clock *clock, const Clock *other) {
    for (uint32_t agent = 0; agent < blocks * BLOCK_AGENTS; agent++)
        clock_learn(clock, (Stamp){agent, other->times[agent]});
}

void clocks_reset(uint32_t cluster) {
    blocks = cluster;
    memset(clocks, 0, sizeof clocks);
    for (uint32_t block = 0; block < blocks; block++)
        for (uint32_t warp = 0; warp < MOST_WARPS; warp++) clocks[block][warp].times[warp_agent(block, warp)] = 1;
}

uint32_t cluster_blocks(void) { return blocks; }
Clock *warp_clock(uint32_t block, uint32_t warp) { return &clocks[block][warp]; }

Clock warpgroup_clock(uint32_t block, uint32_t group) {
    const Clock *warps = warp_clock(block, 4 * group);
    Clock common = warps[0];
    for (const Clock *other = warps + 1; other < warps + 4; other++)
        for (uint32_t agent = 0; agent < blocks * BLOCK_AGENTS; agent++)
            if (other->times[agent] < common.times[agent]) common.times[agent] = other->times[agent];
    return common;
}

uint32_t my_block(void) { return this_world()->block.x % blocks; }
uint32_t my_thread(void) { return this_world()->thread.x; }
Clock *my_clock(void) { return warp_clock(my_block(), my_thread() / WARP_LANES); }

Stamp my_stamp(void) {
    uint32_t agent = warp_agent(my_block(), my_thread() / WARP_LANES);
    return (Stamp){agent, my_clock()->times[agent]};
}

void hand_over(Clock *to) {
    clock_join(to, my_clock());
    my_clock()->times[my_stamp().agent]++;
}

const char *agent_name(uint32_t agent) {
    static char names[2][64];
    static int turn;
    char *name = names[turn ^= 1];
    uint32_t block = agent / BLOCK_AGENTS, tensor = tensor_agent(block, 0), barrier = barrier_agent(block, 0);
    const char *kind = agent >= barrier ? "the TMA on barrier" : agent >= tensor ? "the wgmma of warpgroup" : "warp";
    uint32_t first = agent >= barrier ? barrier : agent >= tensor ? tensor : warp_agent(block, 0);
    snprintf(name, sizeof names[0], "%s %u of block %u", kind, agent - first, block);
    return name;
}
