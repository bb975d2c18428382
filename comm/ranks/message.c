/* MPI moves bytes only while it is being asked whether it has, and its own waits spin. Here the pause between two
 * rounds of asking grows with the time since anything last happened: a busy link is served at once, and a process that
 * waits leaves its core to the others. */
#include "comm/ranks/message.h"

#include "base/parallel.h"
#include "comm/ranks/heartbeat.h"

#include <math.h>
#include <sched.h>
#include <sys/prctl.h>

static const double PAUSE_SHARE = 0.125, SHORTEST_SLEEP_SECONDS = 10e-6, LONGEST_SLEEP_SECONDS = 5e-3;

static struct {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    Message *submitted, **submitted_end;
    int process, processes;
    bool closing;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER, .submitted_end = &queue.submitted};

void message_submit(Message *message) {
    message->next = NULL;
    pthread_mutex_lock(&queue.lock);
    *queue.submitted_end = message;
    queue.submitted_end = &message->next;
    pthread_cond_signal(&queue.changed);
    pthread_mutex_unlock(&queue.lock);
}

/* Sets `messages` to those submitted, waiting up to `seconds` for the first. False once the thread is to stop. */
static bool collect(double seconds, Message **messages) {
    if (seconds < SHORTEST_SLEEP_SECONDS) sched_yield();
    pthread_mutex_lock(&queue.lock);
    if (!queue.submitted && !queue.closing && seconds >= SHORTEST_SLEEP_SECONDS)
        condition_wait_until(&queue.changed, &queue.lock, wall_seconds() + seconds);
    *messages = queue.submitted;
    queue.submitted = NULL;
    queue.submitted_end = &queue.submitted;
    bool open = !queue.closing;
    pthread_mutex_unlock(&queue.lock);
    return open;
}

static void start_transfer(Message *message) {
    if (message->kind == MESSAGE_SUM) library_sum(message->data, message->bytes / sizeof(float));
    else if (message->kind == MESSAGE_SEND)
        library_send(&message->transfer, message->process, message->tag, message->data, message->bytes);
    else library_receive(&message->transfer, message->process, message->tag, message->data, message->bytes);
}

/* Takes those that have arrived off the list. True if there were any. */
static bool deliver(Message **link) {
    bool any = false;
    for (Message *message; (message = *link);) {
        if (message->kind != MESSAGE_SUM && !heartbeat_test(&message->transfer, message->process)) {
            link = &message->next;
            continue;
        }
        *link = message->next;
        handoff_pass(message->handoff, message->owner);
        any = true;
    }
    return any;
}

static void serve(void) {
    Message *in_flight = NULL, *fresh;
    double last_news = wall_seconds(), pause = 0;
    while (collect(pause, &fresh)) {
        Message **end = &in_flight;
        while (*end) end = &(*end)->next;
        *end = fresh;
        for (Message *message = fresh; message; message = message->next) start_transfer(message);
        if (deliver(&in_flight) || fresh) last_news = wall_seconds();
        heartbeat_tick();
        pause = fmin(in_flight ? PAUSE_SHARE * (wall_seconds() - last_news) : INFINITY, LONGEST_SLEEP_SECONDS);
    }
}

static void *run_message_thread(void *unused) {
    prctl(PR_SET_TIMERSLACK, 1000UL); /* nanoseconds. By default, every sleep is 50 microseconds longer */
    int process, processes;
    library_open(&process, &processes);
    pthread_mutex_lock(&queue.lock);
    queue.process = process, queue.processes = processes;
    pthread_cond_signal(&queue.changed);
    pthread_mutex_unlock(&queue.lock);
    serve();
    library_close();
    return unused;
}

void message_thread_start(int *process, int *processes) {
    condition_init(&queue.changed);
    pthread_mutex_lock(&queue.lock);
    queue.thread = thread_start(run_message_thread, NULL);
    while (!queue.processes) pthread_cond_wait(&queue.changed, &queue.lock);
    *process = queue.process, *processes = queue.processes;
    pthread_mutex_unlock(&queue.lock);
}

void message_thread_stop(void) {
    pthread_mutex_lock(&queue.lock);
    queue.closing = true;
    pthread_cond_signal(&queue.changed);
    pthread_mutex_unlock(&queue.lock);
    pthread_join(queue.thread, NULL);
}
