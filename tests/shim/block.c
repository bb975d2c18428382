/* Threads take turns as unfairly as CUDA allows: a warp runs from one barrier to the next before another starts, and
 * within it a lane runs until it must wait. Every other block goes in reverse. So a missing barrier gives a wrong
 * result, whichever way the data flows. */
#include "tests/shim/block.h"

#include "base/heap.h"
#include "tests/test.h"

enum { STACK_BYTES = 128 * 1024 };

typedef enum { RUNNABLE, AT_EXCHANGE, AT_BARRIER, WATCHING, FINISHED } State;

typedef struct {
    State state;
    void *stack_pointer;
    uint32_t mask;
    Offer offer;
    const uint32_t *watched;
    uint32_t watched_value;
} Fiber;

static struct {
    World world;
    Kernel *kernel;
    const void *args;
    Grid grid;
    uint32_t first_block; /* of the cluster */
    Fiber *fibers, *running;
    char *stacks;
    void *scheduler_stack_pointer;
    Offer offers[WARP_LANES];
    bool reversed;
} run;

/* Saves the registers that a call must keep, and carries on from another stack. swapcontext() would make a system
 * call each time. */
void fiber_switch(void **save_stack_pointer, void *stack_pointer);
enum { SAVED_REGISTERS = 6 };
#ifdef __x86_64__
__asm__(".pushsection .text\n.globl fiber_switch\nfiber_switch:\n"
        "push %rbx\npush %rbp\npush %r12\npush %r13\npush %r14\npush %r15\n"
        "mov %rsp, (%rdi)\nmov %rsi, %rsp\n"
        "pop %r15\npop %r14\npop %r13\npop %r12\npop %rbp\npop %rbx\nret\n.popsection");
#else
void fiber_switch(void **save_stack_pointer, void *stack_pointer) {
    FAIL("cannot switch from %p to %p on this processor", (void *)save_stack_pointer, stack_pointer);
}
#endif

static void wait_as(State state) {
    run.running->state = state;
    fiber_switch(&run.running->stack_pointer, run.scheduler_stack_pointer);
}

const World *this_world(void) { return &run.world; }

void wait_while_equal(const uint32_t *word, uint32_t value) {
    run.running->watched = word;
    run.running->watched_value = value;
    if (*word == value) wait_as(WATCHING);
}

static void barrier(void) { wait_as(AT_BARRIER); }

static const Offer *exchange(uint32_t mask, const Offer *mine) {
    run.running->mask = mask;
    run.running->offer = *mine;
    wait_as(AT_EXCHANGE);
    return run.offers;
}

static void fiber_main(void) {
    run.kernel(&run.world, run.args);
    wait_as(FINISHED);
}

/* Lays out a stack as if fiber_switch had left it, about to return into fiber_main. */
static void fiber_start(uint32_t thread) {
    uintptr_t *top = (uintptr_t *)(run.stacks + (size_t)(thread + 1) * STACK_BYTES);
    top[-2] = (uintptr_t)fiber_main;
    run.fibers[thread] = (Fiber){.state = RUNNABLE, .stack_pointer = top - 2 - SAVED_REGISTERS};
}

static uint32_t in_turn(uint32_t turn, uint32_t count) { return run.reversed ? count - 1 - turn : turn; }

/* Lets the lanes at an exchange go on. False if there are none, or if they await one that is held up elsewhere. */
static bool complete_exchange(Fiber *lanes, uint32_t count) {
    uint32_t awaited = 0;
    for (uint32_t lane = 0; lane < count; lane++)
        if (lanes[lane].state == AT_EXCHANGE) awaited |= lanes[lane].mask;
    if (!awaited) return false;
    for (uint32_t lane = 0; lane < count; lane++) {
        if (!(awaited >> lane & 1)) continue;
        if (lanes[lane].state == WATCHING) return false;
        if (lanes[lane].state == AT_BARRIER) FAIL("lane %u is at __syncthreads() while its warp waits for it", lane);
    }
    for (uint32_t lane = 0; lane < count; lane++) {
        if (lanes[lane].state != AT_EXCHANGE) continue;
        run.offers[lane] = lanes[lane].offer;
        lanes[lane].state = RUNNABLE;
    }
    return true;
}

static bool can_go_on(const Fiber *fiber) {
    return fiber->state == RUNNABLE || (fiber->state == WATCHING && *fiber->watched != fiber->watched_value);
}

/* Runs a warp as far as it gets. False if none of its lanes could move. */
static bool run_warp(uint32_t block_in_cluster, uint32_t warp) {
    Index size = run.grid.blocks;
    uint32_t block = run.first_block + block_in_cluster, first = warp * WARP_LANES;
    uint32_t count = run.grid.threads - first < WARP_LANES ? run.grid.threads - first : WARP_LANES;
    Fiber *lanes = &run.fibers[block_in_cluster * run.grid.threads + first];
    run.world.block = (Index){block % size.x, block / size.x % size.y, block / size.x / size.y};
    bool moved = false;
    do {
        for (uint32_t turn = 0; turn < count; turn++) {
            run.running = &lanes[in_turn(turn, count)];
            if (!can_go_on(run.running)) continue;
            run.world.thread.x = first + in_turn(turn, count);
            fiber_switch(&run.scheduler_stack_pointer, run.running->stack_pointer);
            moved = true;
        }
    } while (complete_exchange(lanes, count));
    return moved;
}

/* Call when no thread can move. False if all have finished. */
static bool open_barrier(void) {
    bool opened = false;
    for (uint32_t i = 0; i < run.grid.cluster * run.grid.threads; i++) {
        Fiber *fiber = &run.fibers[i];
        if (fiber->state == WATCHING)
            FAIL("deadlock: thread %u of block %u waits for ever", i % run.grid.threads,
                 run.first_block + i / run.grid.threads);
        if (fiber->state == AT_BARRIER) fiber->state = RUNNABLE, opened = true;
    }
    return opened;
}

static void run_cluster(void) {
    uint32_t warps = (run.grid.threads + WARP_LANES - 1) / WARP_LANES, all_warps = run.grid.cluster * warps;
    for (uint32_t i = 0; i < run.grid.cluster * run.grid.threads; i++) fiber_start(i);
    for (bool moved = true; moved || open_barrier();) {
        moved = false;
        for (uint32_t turn = 0; turn < all_warps; turn++)
            moved |= run_warp(in_turn(turn, all_warps) / warps, in_turn(turn, all_warps) % warps);
    }
    run.reversed = !run.reversed;
}

void grid_run(Kernel *kernel, const void *args, Grid grid) {
    CHECK(grid.blocks.x % grid.cluster == 0);
    void *shared = heap_resize(NULL, grid.shared_bytes, 1);
    run.world = (World){.block_size = {grid.threads, 1, 1},
                        .grid_size = grid.blocks,
                        .dynamic_shared = shared,
                        .barrier = barrier,
                        .exchange = exchange};
    run.kernel = kernel;
    run.args = args;
    run.grid = grid;
    run.fibers = NEW(Fiber, grid.cluster * grid.threads);
    run.stacks = heap_resize(NULL, grid.cluster * grid.threads, STACK_BYTES);
    uint32_t blocks = grid.blocks.x * grid.blocks.y * grid.blocks.z;
    for (run.first_block = 0; run.first_block < blocks; run.first_block += grid.cluster) {
        memset(shared, 0xff, grid.shared_bytes); /* NaN in either precision */
        run_cluster();
        if (grid.after_cluster) grid.after_cluster();
    }
    free(run.stacks);
    free(run.fibers);
    free(shared);
}
