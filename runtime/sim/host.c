/* The host's threads, as the simulator sees them: each is either running or waiting.
 *
 * Whoever releases a waiter counts it as running there and then. So "no thread is running" is never true by accident
 * of scheduling, and the virtual clock and the adversary, which act only then, act the same way in every run. */
#include "runtime/sim/queue.h"

#include <math.h>

/* A real stream takes about this many launches before the next one blocks. */
enum { QUEUE_DEPTH = 1024 };
static const double EAGER_SECONDS = 0.02;

static Waiter *waiters;

const Waiter *host_waiters(void) { return waiters; }

double host_now(void) { return fmax(host_thread()->clock, clock_now()); }

/* A thread that only waits for the arithmetic to catch up with the virtual clock loses no virtual time. */
static bool counts_as_waiting(const Waiter *waiter) { return waiter->reader == visible_reader(); }

static void unlink_waiter(Waiter *waiter) {
    Waiter **link = &waiters;
    while (*link != waiter) link = &(*link)->next;
    *link = waiter->next;
    if (counts_as_waiting(waiter)) sim.running_threads++;
}

void host_release_waiters(void) {
    for (Waiter *waiter = waiters; waiter; waiter = waiter->next) {
        if (!mark_reached(waiter->mark, waiter->reader)) continue;
        unlink_waiter(waiter);
        waiter->released = true;
        pthread_cond_signal(&waiter->woken);
    }
}

void host_count_threads(int change) {
    sim.running_threads += change;
    if (sim.virtual_time) clock_run();
    if (sim.seed && waiters) executors_wake();
}

bool host_await_reader(Mark mark, Reader reader, double seconds) {
    if (mark_reached(mark, reader)) return true;
    Waiter waiter = {.next = waiters, .mark = mark, .reader = reader, .since = wall_seconds()};
    condition_init(&waiter.woken);
    waiters = &waiter;
    host_count_threads(counts_as_waiting(&waiter) ? -1 : 0);
    while (!waiter.released && condition_wait_until(&waiter.woken, &sim.lock, waiter.since + seconds)) continue;
    if (!waiter.released) unlink_waiter(&waiter);
    pthread_cond_destroy(&waiter.woken);
    return waiter.released; /* NOLINT(clang-analyzer-core.StackAddressEscape): it has been unlinked */
}

bool host_await(Mark mark, double seconds) {
    return host_await_reader(mark, visible_reader(), seconds) && host_await_reader(mark, EXECUTED, INFINITY);
}

bool host_sees(Mark mark) { return mark_reached(mark, visible_reader()) && host_await(mark, INFINITY); }

void host_end_enqueue(Stream *stream, CallKind kind) {
    if (sim.virtual_time) host_thread()->clock += cost_of_call(kind, stream->context->card);
    if (!sim.seed && !stream->executing && queue_ready(stream, EXECUTED)) executors_wake();
    if (stream->first_stuck) return;
    if (sim.seed && !sim.timing_only && adversary_is_eager())
        host_await_reader(queue_end(stream), EXECUTED, EAGER_SECONDS);
    if (stream->issued - stream->cursors[visible_reader()].count > QUEUE_DEPTH)
        host_await((Mark){stream, stream->issued - QUEUE_DEPTH * 3 / 4}, INFINITY);
}
