#include "base/parallel.h"

#include "base/heap.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>

/* The default follows ulimit and can be as little as 128 KiB, and the kernel compiler recurses deeply. */
enum { STACK_BYTES = 8 << 20 };

typedef struct {
    pthread_t handle;
    ParallelWork *work;
    void *shared;
    int index;
} Thread;

typedef struct {
    ParallelWork *work;
    void *shared;
    int count;
    atomic_int next;
} Queue;

int parallel_cores(void) {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

pthread_t thread_start(void *(*run)(void *argument), void *argument) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int cause = pthread_create(&thread, &attributes, run, argument);
    if (cause) fatal("cannot start another thread: %s", strerror(cause));
    pthread_attr_destroy(&attributes);
    return thread;
}

static void *thread_main(void *argument) {
    const Thread *thread = argument;
    thread->work(thread->index, thread->shared);
    return NULL;
}

void parallel_run(int count, ParallelWork *work, void *shared) {
    Thread *threads = NEW(Thread, count);
    for (int i = 0; i < count; i++) {
        threads[i] = (Thread){.work = work, .shared = shared, .index = i};
        threads[i].handle = thread_start(thread_main, &threads[i]);
    }
    for (int i = 0; i < count; i++) pthread_join(threads[i].handle, NULL);
    free(threads);
}

static void drain(int thread, void *argument) {
    (void)thread;
    Queue *queue = argument;
    for (int index; (index = queue->next++) < queue->count;) queue->work(index, queue->shared);
}

void parallel_for(int count, ParallelWork *work, void *shared) {
    Queue queue = {.work = work, .shared = shared, .count = count};
    int cores = parallel_cores();
    parallel_run(count < cores ? count : cores, drain, &queue);
}

typedef struct {
    Attempt *attempt;
    void *shared;
    _Atomic int32_t first_failure;
    pthread_mutex_t lock;
    Error *error;
} Attempts;

static void attempt_one(int index, void *shared) {
    Attempts *attempts = shared;
    Error error;
    if (index > attempts->first_failure || attempts->attempt(attempts->shared, index, &error)) return;
    pthread_mutex_lock(&attempts->lock);
    if (index < attempts->first_failure) {
        attempts->first_failure = index;
        *attempts->error = error;
    }
    pthread_mutex_unlock(&attempts->lock);
}

bool attempt_all(int32_t count, Attempt *attempt, void *shared, Error *error) {
    Attempts attempts = {attempt, shared, count, PTHREAD_MUTEX_INITIALIZER, error};
    parallel_for(count, attempt_one, &attempts);
    return attempts.first_failure == count;
}
