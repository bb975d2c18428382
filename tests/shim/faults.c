/* The shim is only worth running if it notices what a card would get wrong. */
#include "tests/shim/block.h"
#include "tests/shim/shim.h"
#include "tests/test.h"

enum { THREADS = 2 * WARP_LANES, BLOCKS = 2 };

typedef struct {
    bool barrier;
    int distance; /* from a thread to the one whose value it reads */
    int *stale_reads;
} PassArgs;

static void pass_on(const World *world, const void *args) {
    const PassArgs *pass = args;
    uint32_t *shared = world->dynamic_shared, thread = world->thread.x, other = thread + (uint32_t)pass->distance;
    shared[thread] = thread;
    if (pass->barrier) world->barrier();
    if (other < THREADS) *pass->stale_reads += shared[other] != other;
}

static int stale_reads(bool barrier, int distance) {
    int count = 0;
    grid_run(pass_on, &(PassArgs){barrier, distance, &count},
             (Grid){{BLOCKS, 1, 1}, THREADS, THREADS * sizeof(uint32_t), .cluster = 1});
    return count;
}

TEST(the_shim_shows_a_missing_barrier_in_either_direction) {
    shim_require();
    for (int distance = -WARP_LANES; distance <= WARP_LANES; distance += 2 * WARP_LANES) {
        CHECK_EQUAL(stale_reads(true, distance), 0);
        CHECK_EQUAL(stale_reads(false, distance), WARP_LANES);
    }
}
