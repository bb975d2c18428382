/* Streams as queues, the two readers that work through them, and the host's waits. All need the lock, except where
 * they say otherwise; the waits release it meanwhile. */
#pragma once

#include "runtime/sim/state.h"

/* queue.c */

/* The first takes what a driver call enqueued, and the second the operations that this becomes. */
void queue_add(Stream *stream, const Op *op);
void queue_append(Stream *stream, const Op *op);
static inline Mark queue_end(Stream *stream) { return (Mark){stream, stream->issued}; }

static inline bool mark_reached(Mark mark, Reader reader) {
    return !mark.stream || mark.stream->cursors[reader].count >= mark.count;
}

/* Whether it lies behind a hung copy, and so will never be reached. */
bool mark_stuck(Mark mark);

/* Whether the stream has a next operation that the reader could take now. */
bool queue_ready(const Stream *stream, Reader reader);

/* Moves the reader past that operation. It may take the stream out of sim.active. */
void queue_pass(Stream *stream, Reader reader);

/* Waits for what is queued so far, short of hung copies, as freeing memory in `context` must. */
void queues_drain(const Context *context);
void queues_discard(void);

/* flags.c */

enum { NO_RANK = -1 };

void barrier_enqueue(Stream *stream, const Peers *peers);
int barrier_missing_rank(const Barrier *barrier, Reader reader); /* the first whose release is still to come */
void barrier_show_stalls(const Acquire *acquire);                /* to the watchdog, as a waiting GPU does */
void barrier_leave(Barrier *barrier);

void kernel_draw_faults(Kernel *kernel, int card);
void kernel_run(const Kernel *kernel); /* without the lock */

/* copy.c */

/* The fault that the next bytes into this card meet, if they come through a mapping. */
Fault next_fault(int card, size_t bytes);
void fault_apply(Fault fault, void *arrived, size_t bytes); /* without the lock */

/* host.c */

typedef enum { CALL_LAUNCH, CALL_EVENT } CallKind;

typedef struct Waiter {
    struct Waiter *next;
    Mark mark;
    Reader reader;
    double since; /* on the wall clock */
    bool released;
    pthread_cond_t woken;
} Waiter;

/* The reader whose progress the host is shown. */
static inline Reader visible_reader(void) { return sim.virtual_time ? TIMED : EXECUTED; }

/* This thread's virtual time. */
double host_now(void);

/* Until the mark is reached and its results are there. False after `seconds` on the wall clock. */
bool host_await(Mark mark, double seconds);
bool host_await_reader(Mark mark, Reader reader, double seconds);

/* Whether the mark has been reached by now. */
bool host_sees(Mark mark);

/* Ends a call that enqueued something: charges its cost, and holds a thread that has run too far ahead. */
void host_end_enqueue(Stream *stream, CallKind kind);

const Waiter *host_waiters(void);
void host_release_waiters(void);
void host_count_threads(int change);

/* executor.c */

void executors_start(void); /* these two without the lock */
void executors_stop(void);
void executors_wake(void);

/* adversary.c */

void adversary_reset(void);

/* The stream whose next operation is to run, or NULL. Then `retry_at` may get a wall time at which to ask again. */
Stream *adversary_choose(double *retry_at);

/* Whether work is to be done before the call that enqueues it returns. */
bool adversary_is_eager(void);

/* clock.c, cost.c and share.c */

void clock_reset(void);
double clock_now(void);

/* Lets virtual time pass while all threads wait and one of them can be released. */
void clock_run(void);

/* The share of its speed that a card has at this moment. */
double throttle_now(int card);

double cost_of_call(CallKind kind, int card); /* to the thread that makes it */
void cost_of(const Op *op, int card, Cost *cost);

/* Sets each flow's pace, so that no resource is asked for more than it has. */
void share_resources(Flow *const *flows, int count);
