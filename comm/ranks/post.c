/* MPI moves bytes only while it is being asked whether it has, and its own waits spin. Here the pause between two
 * rounds of asking grows with the time since anything last happened: a busy link is served at once, and a rank that
 * waits leaves its core to the others. */
#include "comm/ranks/post.h"

#include "base/parallel.h"
#include "comm/ranks/pulse.h"

#include <math.h>
#include <sched.h>
#include <sys/prctl.h>

static const double PAUSE_SHARE = 0.125, SHORTEST_SLEEP_SECONDS = 10e-6, LONGEST_SLEEP_SECONDS = 5e-3;

static struct {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    Parcel *submitted, **submitted_end;
    int process, processes;
    bool closing;
} post = {.lock = PTHREAD_MUTEX_INITIALIZER, .submitted_end = &post.submitted};

void post_submit(Parcel *parcel) {
    parcel->next = NULL;
    pthread_mutex_lock(&post.lock);
    *post.submitted_end = parcel;
    post.submitted_end = &parcel->next;
    pthread_cond_signal(&post.changed);
    pthread_mutex_unlock(&post.lock);
}

/* Sets `parcels` to those submitted, waiting up to `seconds` for the first. False once the post is closing. */
static bool collect(double seconds, Parcel **parcels) {
    if (seconds < SHORTEST_SLEEP_SECONDS) sched_yield();
    pthread_mutex_lock(&post.lock);
    if (!post.submitted && !post.closing && seconds >= SHORTEST_SLEEP_SECONDS)
        condition_wait_until(&post.changed, &post.lock, wall_seconds() + seconds);
    *parcels = post.submitted;
    post.submitted = NULL;
    post.submitted_end = &post.submitted;
    bool open = !post.closing;
    pthread_mutex_unlock(&post.lock);
    return open;
}

static void set_out(Parcel *parcel) {
    if (parcel->kind == PARCEL_SUM) library_sum(parcel->data, parcel->bytes / sizeof(float));
    else if (parcel->kind == PARCEL_SEND)
        library_send(&parcel->transfer, parcel->process, parcel->tag, parcel->data, parcel->bytes);
    else library_receive(&parcel->transfer, parcel->process, parcel->tag, parcel->data, parcel->bytes);
}

/* Takes those that have arrived off the list. True if there were any. */
static bool deliver(Parcel **link) {
    bool any = false;
    for (Parcel *parcel; (parcel = *link);) {
        if (parcel->kind != PARCEL_SUM && !pulse_test(&parcel->transfer, parcel->process)) {
            link = &parcel->next;
            continue;
        }
        *link = parcel->next;
        handoff_pass(parcel->baton, parcel->owner);
        any = true;
    }
    return any;
}

static void serve(void) {
    Parcel *travelling = NULL, *fresh;
    double last_news = wall_seconds(), pause = 0;
    while (collect(pause, &fresh)) {
        Parcel **end = &travelling;
        while (*end) end = &(*end)->next;
        *end = fresh;
        for (Parcel *parcel = fresh; parcel; parcel = parcel->next) set_out(parcel);
        if (deliver(&travelling) || fresh) last_news = wall_seconds();
        pulse_tend();
        pause = fmin(travelling ? PAUSE_SHARE * (wall_seconds() - last_news) : INFINITY, LONGEST_SLEEP_SECONDS);
    }
}

static void *run_post(void *unused) {
    prctl(PR_SET_TIMERSLACK, 1000UL); /* nanoseconds. By default, every sleep is 50 microseconds longer */
    int process, processes;
    library_open(&process, &processes);
    pthread_mutex_lock(&post.lock);
    post.process = process, post.processes = processes;
    pthread_cond_signal(&post.changed);
    pthread_mutex_unlock(&post.lock);
    serve();
    library_close();
    return unused;
}

void post_open(int *process, int *processes) {
    condition_init(&post.changed);
    pthread_mutex_lock(&post.lock);
    post.thread = thread_start(run_post, NULL);
    while (!post.processes) pthread_cond_wait(&post.changed, &post.lock);
    *process = post.process, *processes = post.processes;
    pthread_mutex_unlock(&post.lock);
}

void post_close(void) {
    pthread_mutex_lock(&post.lock);
    post.closing = true;
    pthread_cond_signal(&post.changed);
    pthread_mutex_unlock(&post.lock);
    pthread_join(post.thread, NULL);
}
