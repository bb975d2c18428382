/* The threads that do the simulated GPUs' work. Each takes any stream that is ready, and stays with it while it can,
 * since the next kernel reads what the last one left in this core's cache. With a seed, the adversary chooses. */
#include "base/parallel.h"
#include "runtime/sim/queue.h"

#include <math.h>
#include <string.h>

enum { MAX_EXECUTORS = MAX_GPUS };

static pthread_t threads[MAX_EXECUTORS];
static int thread_count;
static pthread_cond_t work_arrived;
static bool stopping;

static void run_copy(const Copy *copy) {
    if (!copy->from) memset(copy->to, copy->value, copy->bytes);
    else memcpy(copy->to, copy->from, copy->bytes);
    fault_apply(copy->fault, copy->to, copy->bytes);
}

static void run_next(Stream *stream) {
    const Op *op = stream->cursors[EXECUTED].next;
    if (op->kind == OP_KERNEL || op->kind == OP_COPY) {
        stream->executing = true;
        pthread_mutex_unlock(&sim.lock);
        if (op->kind == OP_KERNEL) kernel_run(&op->kernel);
        else run_copy(&op->copy);
        pthread_mutex_lock(&sim.lock);
        stream->executing = false;
    }
    if (op->kind == OP_ACQUIRE) barrier_show_stalls(&op->acquire);
    queue_pass(stream, EXECUTED);
    host_release_waiters();
}

static bool is_available(const Stream *stream) { return !stream->executing && queue_ready(stream, EXECUTED); }

/* Also wakes another executor if there is work for two. */
static Stream *choose(Stream *last) {
    Stream *chosen = last && is_available(last) ? last : NULL;
    for (int i = 0; i < sim.active_count; i++) {
        if (sim.active[i] == chosen || !is_available(sim.active[i])) continue;
        if (chosen) {
            executors_wake();
            break;
        }
        chosen = sim.active[i];
    }
    return chosen;
}

static void show_stalls(void) {
    for (int i = 0; i < sim.active_count; i++) {
        const Op *op = sim.active[i]->cursors[EXECUTED].next; /* NOLINT(clang-analyzer-core.NullDereference) */
        if (op && op->kind == OP_ACQUIRE) barrier_show_stalls(&op->acquire);
    }
}

static void *execute(void *unused) {
    Stream *stream = NULL;
    pthread_mutex_lock(&sim.lock);
    while (!stopping) {
        double retry_at = INFINITY;
        stream = sim.seed ? adversary_choose(&retry_at) : choose(stream);
        if (stream) {
            run_next(stream);
        } else {
            show_stalls();
            condition_wait_until(&work_arrived, &sim.lock, retry_at);
        }
    }
    pthread_mutex_unlock(&sim.lock);
    return unused;
}

/* The adversary gets one, so that a seed always means the same order. */
static int executors_wanted(void) {
    if (sim.timing_only) return 0;
    if (sim.seed) return 1;
    return (int)larger(2, smaller(parallel_cores(), MAX_EXECUTORS));
}

void executors_start(void) {
    condition_init(&work_arrived);
    stopping = false;
    thread_count = executors_wanted();
    for (int i = 0; i < thread_count; i++) threads[i] = thread_start(execute, NULL);
}

void executors_stop(void) {
    pthread_mutex_lock(&sim.lock);
    stopping = true;
    pthread_cond_broadcast(&work_arrived);
    pthread_mutex_unlock(&sim.lock);
    for (int i = 0; i < thread_count; i++) pthread_join(threads[i], NULL);
    pthread_cond_destroy(&work_arrived);
}

void executors_wake(void) { pthread_cond_signal(&work_arrived); }
