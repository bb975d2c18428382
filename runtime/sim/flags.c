/* Kernels that reach other GPUs: the barrier of cu/collective.h, and loads and stores through mappings.
 *
 * A barrier becomes two operations. Its release is a mark in the stream, like an event's record. Its acquire waits for
 * the releases of all ranks, which unlike a record may not have been enqueued yet. Nothing else orders one GPU's
 * kernels against another's, so under a seed a kernel that lacks a barrier overtakes the data that it needed. */
#include "runtime/sim/calls.h"
#include "runtime/sim/queue.h"

/* Ranks that share flags are recognised by the first one's mailbox. */
struct FlagGroup {
    FlagGroup *next;
    const void *mailbox;
    Barrier *open; /* those that some rank has not enqueued yet, oldest first */
};

static FlagGroup *group_of(const Peers *peers) {
    FlagGroup *group = sim.flag_groups;
    while (group && group->mailbox != peers->mailboxes[0]) group = group->next;
    if (group) return group;
    group = handle_create(sizeof *group);
    *group = (FlagGroup){.next = sim.flag_groups, .mailbox = peers->mailboxes[0]};
    return sim.flag_groups = group;
}

void barrier_enqueue(Stream *stream, const Peers *peers) {
    FlagGroup *group = group_of(peers);
    Barrier **link = &group->open;
    while (*link && (*link)->releases[peers->rank].stream) link = &(*link)->next;
    if (!*link) {
        *link = handle_create(sizeof **link);
        **link = (Barrier){.ranks = peers->ranks, .watch = peers->watch, .number = ++sim.barriers};
    }
    Barrier *barrier = *link;
    queue_append(stream, &(Op){.kind = OP_RELEASE});
    barrier->releases[peers->rank] = queue_end(stream);
    queue_append(stream, &(Op){.kind = OP_ACQUIRE, .acquire = {barrier, peers->rank}});
    if (++barrier->enqueued < barrier->ranks) return;
    *link = barrier->next;
    executors_wake();
}

static bool has_released(const Barrier *barrier, int rank, Reader reader) {
    return barrier->releases[rank].stream && mark_reached(barrier->releases[rank], reader);
}

int barrier_missing_rank(const Barrier *barrier, Reader reader) {
    for (int rank = 0; rank < barrier->ranks; rank++)
        if (!has_released(barrier, rank, reader)) return rank;
    return NO_RANK;
}

void barrier_show_stalls(const Acquire *acquire) {
    const Barrier *barrier = acquire->barrier;
    for (int peer = 0; peer < barrier->ranks; peer++) {
        uint32_t stall = has_released(barrier, peer, EXECUTED) ? 0 : (uint32_t)barrier->number | 1U << 31;
        __atomic_store_n(&barrier->watch->stalls[acquire->rank][peer], stall, __ATOMIC_RELAXED);
    }
}

void barrier_leave(Barrier *barrier) {
    if (++barrier->left == barrier->ranks) handle_free(barrier);
}

/* A fault belongs to the card that the bytes go into: the kernel's own for a load, the peer's for a store. */
void kernel_draw_faults(Kernel *kernel, int card) {
    KernelAccess accesses[MAX_ACCESSES];
    int count = collective_accesses(kernel->image->reference, kernel->args, accesses);
    for (int i = 0; i < count; i++) {
        const Allocation *allocation = memory_find(accesses[i].memory);
        if (!allocation || allocation->pinned || allocation->context->card == card) continue;
        Fault fault = next_fault(accesses[i].writes ? allocation->context->card : card, accesses[i].bytes);
        kernel->faults[i] = (uint8_t)fault;
        kernel->hangs |= fault == FAULT_HANG;
    }
}

static _Thread_local const Kernel *running;

static void damage_access(int index, void *arrived, size_t bytes) {
    fault_apply((Fault)running->faults[index], arrived, bytes);
}

void kernel_run(const Kernel *kernel) {
    running = kernel;
    access_hook = damage_access;
    kernel->image->reference(kernel->args);
}
