#include "tests/shim/hopper/hopper.h"

#include "tests/shim/hopper/barriers.h"
#include "tests/shim/hopper/shared.h"
#include "tests/test.h"

static void load_shared(uint32_t from, void *vector) {
    memcpy(vector, shared_read(&(Access){my_block(), my_stamp(), my_clock()}, from), CELL_BYTES);
}

static void store_shared(uint32_t to, const void *vector) {
    shared_write(&(Access){my_block(), my_stamp(), my_clock()}, to, vector);
}

static void store_remote(uint32_t to, uint32_t block, const void *vector) {
    CHECK(block < cluster_blocks());
    shared_write(&(Access){block, my_stamp(), my_clock()}, to, vector);
}

static const Instructions instructions = {
    load_shared,  store_shared, store_remote,   warpgroup_sync,      consumers_sync,
    cluster_sync, barrier_init, barrier_arrive, barrier_wait,        tma_load,
    wgmma_fence,  wgmma,        wgmma_commit,   wgmma_wait_previous, wgmma_wait_all};

static uint32_t shared_bytes;

static void reset(uint32_t cluster) {
    clocks_reset(cluster);
    shared_reset(shared_bytes);
    barriers_reset();
    wgmma_reset();
}

static void after_cluster(void) {
    barriers_check_exit();
    reset(cluster_blocks());
}

void hopper_run(Kernel *kernel, const Launch *launch, Grid grid) {
    for (const Define *define = launch->defines; define < launch->defines + launch->define_count; define++)
        if (strcmp(define->name, "CLUSTER") == 0) grid.cluster = (uint32_t)define->value;
    CHECK(grid.cluster <= MOST_CLUSTER && grid.threads <= MOST_WARPS * WARP_LANES && launch->view_count >= 2);
    shared_bytes = grid.shared_bytes;
    grid.shared_bytes = 0;
    grid.after_cluster = after_cluster;
    reset(grid.cluster);
    grid_run(kernel,
             &(HopperCall){&instructions, launch->args, {&launch->views[0], &launch->views[1], &launch->views[2]}},
             grid);
}
