/* Threads take turns as unfairly as CUDA allows: a warp runs from one barrier to the next before another starts, and
 * within it a lane runs until it must wait. Every other block goes in reverse. So a missing barrier gives a wrong
 * result, whichever way the data flows. */
#include "tests/shim/block.h"

#include "base/heap.h"
#include "tests/test.h"

enum { STACK_BYTES = 128 * 1024 };

typedef enum { RUNNABLE, AT_EXCHANGE, AT_BARRIER, FINISHED } State;

typedef struct {
    State state;
    void *stack_pointer;
    uint32_t mask;
    Offer offer;
} Fiber;

static struct {
    World world;
    Kernel *kernel;
    const void *args;
    Fiber *fibers;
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
    Fiber *fiber = &run.fibers[run.world.thread.x];
    fiber->state = state;
    fiber_switch(&fiber->stack_pointer, run.scheduler_stack_pointer);
}

static void barrier(void) { wait_as(AT_BARRIER); }

static const Offer *exchange(uint32_t mask, const Offer *mine) {
    Fiber *fiber = &run.fibers[run.world.thread.x];
    fiber->mask = mask;
    fiber->offer = *mine;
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

/* Lets the lanes at an exchange go on. False if there are none. */
static bool complete_exchange(Fiber *lanes, uint32_t count) {
    uint32_t awaited = 0;
    for (uint32_t lane = 0; lane < count; lane++) {
        if (lanes[lane].state != AT_EXCHANGE) continue;
        awaited |= lanes[lane].mask;
        run.offers[lane] = lanes[lane].offer;
        lanes[lane].state = RUNNABLE;
    }
    for (uint32_t lane = 0; lane < count; lane++)
        if (awaited >> lane & 1 && lanes[lane].state == AT_BARRIER)
            FAIL("lane %u is at __syncthreads() while its warp waits for it", lane);
    return awaited != 0;
}

static void run_warp_to_barrier(uint32_t first, uint32_t count) {
    do {
        for (uint32_t turn = 0; turn < count; turn++) {
            run.world.thread.x = first + in_turn(turn, count);
            Fiber *fiber = &run.fibers[run.world.thread.x];
            if (fiber->state == RUNNABLE) fiber_switch(&run.scheduler_stack_pointer, fiber->stack_pointer);
        }
    } while (complete_exchange(&run.fibers[first], count));
}

static void run_block(uint32_t threads) {
    uint32_t warps = (threads + WARP_LANES - 1) / WARP_LANES;
    for (uint32_t thread = 0; thread < threads; thread++) fiber_start(thread);
    for (bool running = true; running;) {
        for (uint32_t turn = 0; turn < warps; turn++) {
            uint32_t first = in_turn(turn, warps) * WARP_LANES;
            run_warp_to_barrier(first, threads - first < WARP_LANES ? threads - first : WARP_LANES);
        }
        running = false;
        for (Fiber *fiber = run.fibers; fiber < run.fibers + threads; fiber++)
            if (fiber->state == AT_BARRIER) fiber->state = RUNNABLE, running = true;
    }
    run.reversed = !run.reversed;
}

void grid_run(Kernel *kernel, const void *args, const uint32_t grid[3], uint32_t threads, uint32_t shared_bytes) {
    void *shared = heap_resize(NULL, shared_bytes, 1);
    run.world = (World){.block_size = {threads, 1, 1},
                        .grid_size = {grid[0], grid[1], grid[2]},
                        .dynamic_shared = shared,
                        .barrier = barrier,
                        .exchange = exchange};
    run.kernel = kernel;
    run.args = args;
    run.fibers = NEW(Fiber, threads);
    run.stacks = heap_resize(NULL, threads, STACK_BYTES);
    for (uint32_t block = 0; block < grid[0] * grid[1] * grid[2]; block++) {
        run.world.block = (Index){block % grid[0], block / grid[0] % grid[1], block / grid[0] / grid[1]};
        memset(shared, 0xff, shared_bytes); /* NaN in either precision */
        run_block(threads);
    }
    free(run.stacks);
    free(run.fibers);
    free(shared);
}
