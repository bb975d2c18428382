#include "comm/links/baton.h"

#include "runtime/watchdog.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>

/* The other thread is usually a few driver calls away, which is less than it costs to fall asleep and wake up. */
static const double POLL_SECONDS = 100e-6;

void baton_init(Baton *baton, int holder) {
    atomic_init(&baton->holder, holder);
    monitor_init(&baton->monitor);
}

/* Whoever passed it last may not have let go of the lock yet. */
void baton_destroy(Baton *baton) {
    monitor_lock(&baton->monitor);
    monitor_unlock(&baton->monitor);
    monitor_destroy(&baton->monitor);
}

void baton_sleep(Baton *baton, int rank) {
    monitor_lock(&baton->monitor);
    while (baton->holder != rank) monitor_wait(&baton->monitor, INFINITY);
    monitor_unlock(&baton->monitor);
}

static void sleep_until_held(Baton *baton, int rank) {
    char what[64];
    snprintf(what, sizeof what, "worker %d to do its part of the exchange", baton->holder);
    Wait wait;
    watchdog_begin(&wait, what);
    baton_sleep(baton, rank);
    watchdog_end(&wait);
}

void baton_await(Baton *baton, int rank) {
    if (baton->holder == rank) return;
    for (double end = wall_seconds() + POLL_SECONDS; wall_seconds() < end; sched_yield())
        if (baton->holder == rank) return;
    sleep_until_held(baton, rank);
}

void baton_pass(Baton *baton, int to_rank) {
    monitor_lock(&baton->monitor);
    baton->holder = to_rank;
    monitor_wake_all(&baton->monitor);
    monitor_unlock(&baton->monitor);
}
