#include "comm/links/handoff.h"

#include "runtime/watchdog.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>

/* The other thread is usually a few driver calls away, which is less than it costs to fall asleep and wake up. */
static const double POLL_SECONDS = 100e-6;

void handoff_init(Handoff *handoff, int holder) {
    atomic_init(&handoff->holder, holder);
    monitor_init(&handoff->monitor);
}

/* Whoever passed it last may not have let go of the lock yet. */
void handoff_destroy(Handoff *handoff) {
    monitor_lock(&handoff->monitor);
    monitor_unlock(&handoff->monitor);
    monitor_destroy(&handoff->monitor);
}

void handoff_sleep(Handoff *handoff, int rank) {
    monitor_lock(&handoff->monitor);
    while (handoff->holder != rank) monitor_wait(&handoff->monitor, INFINITY);
    monitor_unlock(&handoff->monitor);
}

static void sleep_until_held(Handoff *handoff, int rank) {
    char what[64];
    snprintf(what, sizeof what, "worker %d to do its part of the exchange", handoff->holder);
    Wait wait;
    watchdog_begin(&wait, what);
    handoff_sleep(handoff, rank);
    watchdog_end(&wait);
}

void handoff_await(Handoff *handoff, int rank) {
    if (handoff->holder == rank) return;
    for (double end = wall_seconds() + POLL_SECONDS; wall_seconds() < end; sched_yield())
        if (handoff->holder == rank) return;
    sleep_until_held(handoff, rank);
}

void handoff_pass(Handoff *handoff, int to_rank) {
    monitor_lock(&handoff->monitor);
    handoff->holder = to_rank;
    monitor_wake_all(&handoff->monitor);
    monitor_unlock(&handoff->monitor);
}
