#include "runtime/watchdog.h"

#include "base/parallel.h"
#include "base/text.h"
#include "cu/collective.h"
#include "runtime/device.h"
#include "runtime/monitor.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

enum { TICKS_PER_SECOND = 10 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t stop_asked;
static pthread_t thread;
static bool running;
static double deadline_seconds;
static Wait *waits;

void watchdog_begin(Wait *wait, const char *what) {
    const Device *device = device_current();
    pthread_mutex_lock(&lock);
    *wait = (Wait){.next = waits, .what = what, .worker = device ? device->index : -1};
    waits = wait;
    pthread_mutex_unlock(&lock);
}

void watchdog_watch_flags(Wait *wait, FlagWatch *flags) {
    pthread_mutex_lock(&lock);
    *wait = (Wait){.next = waits, .flags = flags};
    waits = wait;
    pthread_mutex_unlock(&lock);
}

void watchdog_end(Wait *wait) {
    pthread_mutex_lock(&lock);
    Wait **link = &waits;
    while (*link != wait) link = &(*link)->next;
    *link = wait->next;
    pthread_mutex_unlock(&lock);
}

static uint32_t stall_of(const FlagWatch *flags, int rank, int peer) {
    return __atomic_load_n(&flags->stalls[rank][peer], __ATOMIC_RELAXED);
}

/* The GPUs count as stuck for as long as they report the same stalls. */
static void look_at_flags(Wait *wait) {
    uint64_t stalls = 0;
    for (int rank = 0; rank < MAX_PEERS; rank++)
        for (int peer = 0; peer < MAX_PEERS; peer++) stalls += stall_of(wait->flags, rank, peer);
    if (stalls == 0 || stalls != wait->stalls) wait->seconds = 0;
    wait->stalls = stalls;
}

static void name_stalls(const Wait *wait) {
    for (int rank = 0; rank < MAX_PEERS; rank++)
        for (int peer = 0; peer < MAX_PEERS; peer++)
            if (stall_of(wait->flags, rank, peer))
                warning("the GPU of worker %d has waited %.1f s for worker %d", rank, wait->seconds, peer);
}

/* One hung worker soon holds up the others, so all of them are listed. */
static _Noreturn void give_up(void) {
    for (const Wait *wait = waits; wait; wait = wait->next) {
        if (wait->flags) name_stalls(wait);
        else if (wait->worker < 0) warning("the host has waited %.1f s for %s", wait->seconds, wait->what);
        else warning("worker %d has waited %.1f s for %s", wait->worker, wait->seconds, wait->what);
    }
    for (const Wait *wait = waits; wait; wait = wait->next)
        if (wait->flags) __atomic_store_n(&wait->flags->abort, 1, __ATOMIC_RELAXED);
    fatal("no progress for %g s: a GPU or a copy seems hung. If the work is only slow, set RINGTRAIN_DEADLINE to more "
          "seconds",
          deadline_seconds);
}

/* It counts ticks and reads no clock, so time spent suspended, as by Ctrl-Z, does not count as waiting. */
static void *watch(void *unused) {
    pthread_mutex_lock(&lock);
    while (running) {
        condition_wait_until(&stop_asked, &lock, wall_seconds() + 1.0 / TICKS_PER_SECOND);
        for (Wait *wait = waits; wait; wait = wait->next) {
            if (wait->flags) look_at_flags(wait);
            if (wait->seconds >= deadline_seconds) give_up();
            wait->seconds += 1.0 / TICKS_PER_SECOND;
        }
    }
    pthread_mutex_unlock(&lock);
    return unused;
}

bool watchdog_start(double default_seconds, Error *error) {
    deadline_seconds = default_seconds;
    if (!environment_seconds("RINGTRAIN_DEADLINE", 1.0 / TICKS_PER_SECOND, &deadline_seconds, error)) return false;

    condition_init(&stop_asked);
    running = true;
    thread = thread_start(watch, NULL);
    return true;
}

void watchdog_stop(void) {
    if (!running) return;
    pthread_mutex_lock(&lock);
    running = false;
    pthread_cond_signal(&stop_asked);
    pthread_mutex_unlock(&lock);
    pthread_join(thread, NULL);
    pthread_cond_destroy(&stop_asked);
}
