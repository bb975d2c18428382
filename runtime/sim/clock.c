/* The virtual clock. Each stream's next operation is a flow, which uses up its cost at the pace that its share of the
 * links and of its GPU allows. Time jumps to the next moment at which a flow starts or ends, and the shares are dealt
 * again.
 *
 * It moves only while every host thread waits, because a running one might yet enqueue a copy that competes with those
 * in hand. So the times depend on what was enqueued, and never on how fast this computer did it. */
#include "runtime/sim/queue.h"

#include <math.h>

static double now;

void clock_reset(void) { now = 0; }
double clock_now(void) { return now; }

static void begin_flow(Stream *stream) {
    const Op *op = stream->cursors[TIMED].next;
    Flow *flow = &stream->flow;
    cost_of(op, stream->context->card, &flow->cost);
    flow->begun = true;
    flow->starts_at = fmax(now, op->issued_at) + flow->cost.latency;
    flow->seconds_left = flow->cost.seconds;
}

/* Passes what the stream has completed by now. True if there was anything. */
static bool settle_stream(Stream *stream) {
    bool moved = false;
    for (Flow *flow = &stream->flow; queue_ready(stream, TIMED); moved = true) {
        if (!flow->begun) begin_flow(stream);
        if (flow->starts_at > now || flow->seconds_left > 0) break;
        flow->begun = false;
        if (sim.timing_only) queue_pass(stream, EXECUTED);
        queue_pass(stream, TIMED);
    }
    return moved;
}

/* Backwards, since a stream that runs empty leaves the list. */
static void settle(void) {
    for (bool moved = true; moved;) {
        moved = false;
        for (int i = sim.active_count - 1; i >= 0; i--) moved |= settle_stream(sim.active[i]);
    }
}

static double ends_at(const Flow *flow) { return now + flow->seconds_left / flow->pace; }

/* False if nothing will ever change: all streams wait at barriers that some rank does not reach. */
static bool jump_to_next_change(void) {
    Flow *flowing[sim.active_count];
    int count = 0;
    double next = INFINITY;
    for (int i = 0; i < sim.active_count; i++) {
        Flow *flow = &sim.active[i]->flow;
        if (flow->begun && flow->starts_at > now) next = fmin(next, flow->starts_at);
        else if (flow->begun) flowing[count++] = flow;
    }
    share_resources(flowing, count);
    for (int i = 0; i < count; i++) next = fmin(next, ends_at(flowing[i]));
    if (isinf(next)) return false;
    for (int i = 0; i < count; i++) {
        Flow *flow = flowing[i];
        flow->seconds_left = ends_at(flow) <= next ? 0 : flow->seconds_left - flow->pace * (next - now);
    }
    now = next;
    return true;
}

static bool is_wanted(void) {
    if (sim.running_threads > 0) return false;
    for (const Waiter *waiter = host_waiters(); waiter; waiter = waiter->next)
        if (waiter->reader == TIMED && !mark_stuck(waiter->mark)) return true;
    return false;
}

void clock_run(void) {
    while (is_wanted()) {
        settle();
        host_release_waiters();
        if (is_wanted() && !jump_to_next_change()) return;
    }
}
