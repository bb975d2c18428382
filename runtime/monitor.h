/* How one worker's thread waits for another: a mutex and a condition variable that keep the provider informed.
 *
 * The simulator's virtual clock may advance only while no thread can enqueue anything more, so it has to know of every
 * such wait. Threads that never call the driver, such as image decoders, have no need of this. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t woken;
    int sleepers;
    uint64_t wakings;
} Monitor;

void monitor_init(Monitor *monitor);
void monitor_destroy(Monitor *monitor);
void monitor_lock(Monitor *monitor);
void monitor_unlock(Monitor *monitor);

/* Both need the lock. A wait ends with the next monitor_wake_all(), or is false after `seconds` on the wall clock. */
bool monitor_wait(Monitor *monitor, double seconds);
void monitor_wake_all(Monitor *monitor);

/* Prepares a condition variable for condition_wait_until(), whose deadlines are on wall_seconds()'s clock. */
void condition_init(pthread_cond_t *condition);
bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, double deadline);

/* Since some fixed moment. Never virtual. */
double wall_seconds(void);
