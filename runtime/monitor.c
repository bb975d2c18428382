#include "runtime/monitor.h"

#include "runtime/provider.h"

#include <errno.h>
#include <math.h>
#include <time.h>

double wall_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void condition_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, double deadline) {
    if (isinf(deadline)) return pthread_cond_wait(condition, mutex) == 0;
    struct timespec until = {.tv_sec = (time_t)deadline, .tv_nsec = (long)(1e9 * (deadline - floor(deadline)))};
    return pthread_cond_timedwait(condition, mutex, &until) != ETIMEDOUT;
}

void monitor_init(Monitor *monitor) {
    *monitor = (Monitor){0};
    pthread_mutex_init(&monitor->mutex, NULL);
    condition_init(&monitor->woken);
}

void monitor_destroy(Monitor *monitor) {
    pthread_cond_destroy(&monitor->woken);
    pthread_mutex_destroy(&monitor->mutex);
}

void monitor_lock(Monitor *monitor) { pthread_mutex_lock(&monitor->mutex); }
void monitor_unlock(Monitor *monitor) { pthread_mutex_unlock(&monitor->mutex); }

bool monitor_wait(Monitor *monitor, double seconds) {
    double deadline = wall_seconds() + seconds;
    uint64_t wakings = monitor->wakings;
    monitor->sleepers++;
    count_running_threads(-1);
    while (monitor->wakings == wakings && condition_wait_until(&monitor->woken, &monitor->mutex, deadline)) continue;
    if (monitor->wakings != wakings) return true;
    monitor->sleepers--;
    count_running_threads(1);
    return false;
}

/* The waking thread counts the sleepers as running. If that were left to them, the virtual clock could move first. */
void monitor_wake_all(Monitor *monitor) {
    if (monitor->sleepers == 0) return;
    count_running_threads(monitor->sleepers);
    monitor->sleepers = 0;
    monitor->wakings++;
    pthread_cond_broadcast(&monitor->woken);
}
