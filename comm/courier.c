#include "comm/courier.h"

#include "base/heap.h"
#include "base/parallel.h"
#include "runtime/monitor.h"

#include <assert.h>
#include <math.h>
#include <string.h>

enum { QUEUE_LENGTH = 256 };

typedef struct {
    void (*run)(const void *arguments); /* NULL: stop */
    _Alignas(16) char arguments[MAX_ERRAND_BYTES];
} Errand;

struct Courier {
    const Device *device;
    pthread_t thread;
    Monitor monitor;
    Ticket sent, done;
    Errand queue[QUEUE_LENGTH];
};

/* Needs no deadline: whatever the other thread waits for has one. */
static void await_count(Courier *courier, const Ticket *count, Ticket least) {
    monitor_lock(&courier->monitor);
    while (*count < least) monitor_wait(&courier->monitor, INFINITY);
    monitor_unlock(&courier->monitor);
}

static void raise_count(Courier *courier, Ticket *count) {
    monitor_lock(&courier->monitor);
    ++*count;
    monitor_wake_all(&courier->monitor);
    monitor_unlock(&courier->monitor);
}

static void *run_errands(void *argument) {
    Courier *courier = argument;
    device_enter(courier->device);
    for (;; raise_count(courier, &courier->done)) {
        await_count(courier, &courier->sent, courier->done + 1);
        const Errand *errand = &courier->queue[courier->done % QUEUE_LENGTH];
        if (!errand->run) break;
        errand->run(errand->arguments);
    }
    device_enter(NULL);
    count_running_threads(-1);
    return NULL;
}

Courier *courier_start(const Device *device) {
    Courier *courier = NEW(Courier, 1);
    courier->device = device;
    monitor_init(&courier->monitor);
    count_running_threads(1);
    courier->thread = thread_start(run_errands, courier);
    return courier;
}

void courier_stop(Courier *courier) {
    if (!courier) return;
    courier_await(courier, courier->sent);
    courier_send(courier, NULL, "", 0);
    pthread_join(courier->thread, NULL);
    monitor_destroy(&courier->monitor);
    free(courier);
}

Ticket courier_send(Courier *courier, void (*run)(const void *arguments), const void *arguments, size_t bytes) {
    if (!courier) {
        run(arguments);
        return 0;
    }
    assert(bytes <= MAX_ERRAND_BYTES);
    if (courier->sent >= QUEUE_LENGTH) courier_await(courier, courier->sent - QUEUE_LENGTH + 1);
    Errand *errand = &courier->queue[courier->sent % QUEUE_LENGTH];
    errand->run = run;
    memcpy(errand->arguments, arguments, bytes);
    raise_count(courier, &courier->sent);
    return courier->sent;
}

void courier_await(Courier *courier, Ticket ticket) {
    if (courier) await_count(courier, &courier->done, ticket);
}
