/* The proxy thread: a queue of requests, and the thread that runs them. comm/collectives.h says why it exists. */
#include "comm/communicator.h"

#include "base/heap.h"
#include "base/parallel.h"
#include "runtime/monitor.h"

#include <assert.h>
#include <math.h>
#include <string.h>

enum { QUEUE_LENGTH = 256 };

typedef struct {
    void (*run)(const void *arguments); /* NULL: stop */
    _Alignas(16) char arguments[MAX_REQUEST_BYTES];
} Request;

struct Proxy {
    const Device *device;
    pthread_t thread;
    Monitor monitor;
    Ticket sent, done;
    Request queue[QUEUE_LENGTH];
};

/* Needs no deadline: whatever the other thread waits for has one. */
static void await_count(Proxy *proxy, const Ticket *count, Ticket least) {
    monitor_lock(&proxy->monitor);
    while (*count < least) monitor_wait(&proxy->monitor, INFINITY);
    monitor_unlock(&proxy->monitor);
}

static void raise_count(Proxy *proxy, Ticket *count) {
    monitor_lock(&proxy->monitor);
    ++*count;
    monitor_wake_all(&proxy->monitor);
    monitor_unlock(&proxy->monitor);
}

static void *run_requests(void *argument) {
    Proxy *proxy = argument;
    device_enter(proxy->device);
    for (;; raise_count(proxy, &proxy->done)) {
        await_count(proxy, &proxy->sent, proxy->done + 1);
        const Request *request = &proxy->queue[proxy->done % QUEUE_LENGTH];
        if (!request->run) break;
        request->run(request->arguments);
    }
    device_enter(NULL);
    count_running_threads(-1);
    return NULL;
}

Proxy *proxy_start(const Device *device) {
    Proxy *proxy = NEW(Proxy, 1);
    proxy->device = device;
    monitor_init(&proxy->monitor);
    count_running_threads(1);
    proxy->thread = thread_start(run_requests, proxy);
    return proxy;
}

void proxy_await_all(Proxy *proxy) {
    if (proxy) proxy_await(proxy, proxy->sent);
}

void proxy_stop(Proxy *proxy) {
    if (!proxy) return;
    proxy_await_all(proxy);
    proxy_submit(proxy, NULL, "", 0);
    pthread_join(proxy->thread, NULL);
    monitor_destroy(&proxy->monitor);
    free(proxy);
}

Ticket proxy_submit(Proxy *proxy, void (*run)(const void *arguments), const void *arguments, size_t bytes) {
    if (!proxy) {
        run(arguments);
        return 0;
    }
    assert(bytes <= MAX_REQUEST_BYTES);
    if (proxy->sent >= QUEUE_LENGTH) proxy_await(proxy, proxy->sent - QUEUE_LENGTH + 1);
    Request *request = &proxy->queue[proxy->sent % QUEUE_LENGTH];
    request->run = run;
    memcpy(request->arguments, arguments, bytes);
    raise_count(proxy, &proxy->sent);
    return proxy->sent;
}

void proxy_await(Proxy *proxy, Ticket ticket) {
    if (proxy) await_count(proxy, &proxy->done, ticket);
}
