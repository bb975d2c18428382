/* What an operation costs on the virtual clock. Every constant of the model that a machine file cannot set is here. */
#include "runtime/sim/calls.h"
#include "runtime/sim/queue.h"

#include <math.h>

/* From an operation's turn to its first byte or instruction, in seconds. */
static const double KERNEL_LATENCY = 2e-6, COPY_LATENCY = 2e-6, STAGED_LATENCY = 12e-6;

/* The share of a route's rate that is left where the driver goes through buffers of its own. */
static const double STAGED_EFFICIENCY = 0.8, PAGEABLE_EFFICIENCY = 0.5;

/* A record or a wait costs the host this share of a launch. Part of every call is spent under a lock of the driver's,
 * at which the threads of a host queue: the locked shares are in launches too. */
static const double EVENT_SHARE = 0.07, LOCKED_SHARES[] = {[CALL_LAUNCH] = 0.45, [CALL_EVENT] = 0.09};

double cost_of_call(CallKind kind, int card) {
    int threads = host_thread()->is_main ? 1 : sim.working_contexts[machine_host(sim.machine, card)];
    double alone = kind == CALL_EVENT ? EVENT_SHARE : 1, queued = threads > 1 ? threads * LOCKED_SHARES[kind] : 0;
    return sim.machine->launch_seconds * fmax(alone, queued);
}

static void add_load(Cost *cost, int resource, double seconds) {
    if (seconds <= 0) return;
    int i = 0;
    while (i < cost->load_count && cost->loads[i].resource != resource) i++;
    if (i < cost->load_count) seconds = cost->loads[i].seconds += seconds;
    else if (i < MAX_LOADS) cost->loads[cost->load_count++] = (Load){resource, seconds};
    cost->seconds = fmax(cost->seconds, seconds);
}

static void add_route(Cost *cost, Route route, double bytes) {
    for (int i = 0; i < route.count; i++) add_load(cost, route.hops[i].channel, bytes / route.hops[i].rate);
}

double throttle_now(int card) {
    const Behaviour *gpu = &sim.machine->gpus[card].behaviour;
    return clock_now() >= gpu->throttle_after_seconds ? gpu->throttle : 1;
}

/* A GPU is held up by its arithmetic or by its memory, whichever takes longer. */
static void add_work(Cost *cost, int card, double flops, double bytes) {
    const Behaviour *gpu = &sim.machine->gpus[card].behaviour;
    double speed = gpu->speed * throttle_now(card);
    add_load(cost, FIRST_GPU_RESOURCE + card, fmax(flops / gpu->flops, bytes / gpu->memory_rate) / speed);
}

static void add_mapped(Cost *cost, int from, int to, double bytes) {
    add_route(cost, route_mapped(sim.machine, from, to), bytes);
    double limits[] = {sim.machine->gpus[from].behaviour.peer_rate, sim.machine->gpus[to].behaviour.peer_rate};
    for (int i = 0; i < 2; i++)
        if (limits[i] > 0) cost->seconds = fmax(cost->seconds, bytes / limits[i]);
}

/* A reference states only its total traffic, so each operand is taken to carry an equal part, and to be read. */
static void add_remote_operands(Cost *cost, const Kernel *kernel, int card) {
    const Allocation *operands[MAX_ARGS_BYTES / sizeof(void *)];
    int count = 0;
    for (size_t i = 0; i < kernel->image->args_bytes / sizeof(void *); i++) {
        operands[count] = kernel_operand(kernel, i);
        if (operands[count]) count++;
    }
    for (int i = 0; i < count; i++) {
        double bytes = fmin(kernel->image->bytes / count, (double)operands[i]->bytes);
        if (operands[i]->pinned) add_route(cost, route_from_host(sim.machine, operands[i]->socket, card), bytes);
        else if (operands[i]->context->card != card) add_mapped(cost, operands[i]->context->card, card, bytes);
    }
}

static void add_access(Cost *cost, KernelAccess access, int card) {
    const Allocation *allocation = memory_find(access.memory);
    double bytes = (double)access.bytes;
    if (!allocation) return;
    int owner = allocation->context->card, socket = allocation->socket;
    if (allocation->pinned)
        add_route(cost,
                  access.writes ? route_to_host(sim.machine, card, socket) : route_from_host(sim.machine, socket, card),
                  bytes);
    else if (owner == card) add_work(cost, card, 0, bytes);
    else add_mapped(cost, access.writes ? card : owner, access.writes ? owner : card, bytes);
}

static void price_kernel(Cost *cost, const Kernel *kernel, int card) {
    KernelAccess accesses[MAX_ACCESSES];
    int count = collective_accesses(kernel->image->reference, kernel->args, accesses);
    cost->latency = KERNEL_LATENCY;
    for (int i = 0; i < count; i++) add_access(cost, accesses[i], card);
    if (count > 0) return;
    add_work(cost, card, kernel->image->flops, kernel->image->bytes);
    add_remote_operands(cost, kernel, card);
}

static void price_device_copy(Cost *cost, const Copy *copy, int from, int to) {
    double bytes = (double)copy->bytes;
    if (from == to) {
        add_work(cost, to, 0, 2 * bytes);
    } else if (copy->mapped) {
        add_mapped(cost, from, to, bytes);
    } else {
        add_route(cost, route_staged(sim.machine, from, to), bytes);
        cost->seconds /= STAGED_EFFICIENCY;
        cost->latency = STAGED_LATENCY;
    }
}

static bool is_computing(int card) {
    for (int i = 0; i < sim.active_count; i++) {
        const Stream *stream = sim.active[i];
        if (stream->context->card == card && stream->flow.begun && stream->cursors[TIMED].next->kind == OP_KERNEL)
            return true;
    }
    return false;
}

/* `host` is NULL for pageable memory. */
static void price_host_copy(Cost *cost, const Copy *copy, const Allocation *host, int card, bool upload) {
    int socket = host ? host->socket : machine_socket(sim.machine, card);
    Route route = upload ? route_from_host(sim.machine, socket, card) : route_to_host(sim.machine, card, socket);
    double busy_copy = sim.machine->gpus[card].behaviour.busy_copy;
    add_route(cost, route, (double)copy->bytes / (busy_copy < 1 && is_computing(card) ? busy_copy : 1));
    if (!host) cost->seconds /= PAGEABLE_EFFICIENCY;
    /* Pieces cross the network several at a time, so only a short one feels the latency. */
    if (sim.machine->parts[socket].host != machine_host(sim.machine, card))
        cost->seconds = fmax(cost->seconds, sim.machine->network_seconds);
}

static void price_copy(Cost *cost, const Copy *copy, int card) {
    const Allocation *from = memory_find(copy->from), *to = memory_find(copy->to);
    bool from_device = from && !from->pinned, to_device = to && !to->pinned;
    cost->latency = COPY_LATENCY;
    if (!copy->from) add_work(cost, card, 0, (double)copy->bytes);
    else if (from_device && to_device) price_device_copy(cost, copy, from->context->card, to->context->card);
    else if (from_device) price_host_copy(cost, copy, to, from->context->card, false);
    else if (to_device) price_host_copy(cost, copy, from, to->context->card, true);
}

void cost_of(const Op *op, int card, Cost *cost) {
    cost->latency = cost->seconds = 0;
    cost->load_count = 0;
    if (op->kind == OP_KERNEL) price_kernel(cost, &op->kernel, card);
    if (op->kind == OP_RELEASE) cost->latency = KERNEL_LATENCY;
    if (op->kind == OP_COPY) price_copy(cost, &op->copy, card);
}
