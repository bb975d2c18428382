/* The ways in which Hopper's threads wait for each other and for TMA. */
#pragma once

#include "tests/shim/hopper/clocks.h"

/* Where threads wait until all have come, round after round. Start it zeroed. */
typedef struct {
    uint32_t present, round;
} Meeting;

/* True for the last of `threads` to come, which does not wait, and so acts before any other goes on. A meeting alone
 * tells nobody anything. */
bool meet(Meeting *meeting, uint32_t threads);

void barriers_reset(void);

/* Fails if a block may end while a copy or a signal is still on its way to it. */
void barriers_check_exit(void);

void warpgroup_sync(uint32_t id);
void consumers_sync(void);
void cluster_sync(void);

void barrier_init(uint32_t address, uint32_t arrivals);
void barrier_arrive(uint32_t address, uint32_t block, uint32_t expected_bytes);
void barrier_wait(uint32_t address, uint32_t parity);

/* Counts the bytes of a copy that the running thread starts. They have arrived for whoever knows the result. */
Stamp barrier_deliver(uint32_t address, uint32_t block, uint32_t bytes);
