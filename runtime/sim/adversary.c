/* The order of work under a seed: always one that CUDA allows, and as unkind as it can be made.
 *
 * Nothing runs until every host thread waits, so the queues are as long as they will get. Then one stream is the
 * favourite. It runs as far as it can, and other streams move only where it waits for them. If an operation lacks a
 * wait, then whenever its stream is the favourite it overtakes what it should have waited for. Random delays alone
 * would rarely open so wide a gap.
 *
 * The favourite and the mood change after a random number of operations. */
#include "base/counting.h"
#include "cu/random.h"
#include "runtime/sim/queue.h"

#include <math.h>

typedef enum {
    MOOD_RACE,   /* as above */
    MOOD_STARVE, /* only what a host waits for: finds results that are read, or sources reused, too early */
    MOOD_JITTER, /* any stream that is ready */
    MOOD_EAGER,  /* everything at once: finds memory that is handed over before the host is done with it */
} Mood;

static const Mood MOODS[] = {MOOD_RACE, MOOD_RACE,   MOOD_RACE,   MOOD_RACE,
                             MOOD_RACE, MOOD_STARVE, MOOD_JITTER, MOOD_EAGER};

/* How long a waiting thread is kept waiting for the others to stop. They may be busy with something else entirely. */
static const double PATIENCE_SECONDS = 0.02;

enum { SHORTEST_PHASE_BITS = 3, LONGEST_PHASE_BITS = 10 };

static uint64_t draws, ranking, operations_left;
static Mood mood;

static uint64_t scramble(uint64_t number) { return random_draw(number, UINT64_MAX); }
static uint64_t draw(void) { return random_draw(scramble(sim.seed), draws++); }

static void begin_phase(void) {
    mood = MOODS[draw() % COUNT_OF(MOODS)];
    ranking = draw();
    uint64_t bits = SHORTEST_PHASE_BITS + draw() % (LONGEST_PHASE_BITS - SHORTEST_PHASE_BITS + 1);
    operations_left = 1 + draw() % ((uint64_t)1 << bits);
}

void adversary_reset(void) {
    draws = 0;
    begin_phase();
}

bool adversary_is_eager(void) { return mood == MOOD_EAGER; }

/* The stream that has to move before this one can: perhaps itself. NULL if it waits for what has not been enqueued, is
 * hung, or is part of a deadlock. */
static Stream *first_mover(Stream *stream) {
    for (int hops = 0; stream && hops <= sim.active_count; hops++) {
        const Op *op = stream->cursors[EXECUTED].next;
        if (queue_ready(stream, EXECUTED)) return stream;
        if (op && op->kind == OP_ACQUIRE) {
            const Barrier *barrier = op->acquire.barrier;
            stream = barrier->releases[barrier_missing_rank(barrier, EXECUTED)].stream;
        } else stream = op && op->kind == OP_WAIT && !mark_reached(op->wait, EXECUTED) ? op->wait.stream : NULL;
    }
    return NULL;
}

static bool is_awaited(const Stream *stream) {
    for (const Waiter *waiter = host_waiters(); waiter; waiter = waiter->next)
        if (waiter->reader == EXECUTED && waiter->mark.stream == stream) return true;
    return false;
}

static Stream *favourite(bool awaited_only) {
    Stream *best = NULL;
    for (int i = 0; i < sim.active_count; i++) {
        Stream *stream = sim.active[i];
        if (!first_mover(stream) || (awaited_only && !is_awaited(stream))) continue;
        if (!best || scramble(ranking + stream->order) > scramble(ranking + best->order)) best = stream;
    }
    return best;
}

/* As after a hang. No host will ask for results, but the GPUs must still get far enough to show whom they wait for. */
static bool clock_is_stuck(void) {
    if (sim.running_threads > 0) return false;
    for (const Waiter *waiter = host_waiters(); waiter; waiter = waiter->next)
        if (waiter->reader == TIMED) return true;
    return false;
}

/* When the work may no longer be put off, on the wall clock. */
static double due_at(void) {
    double due = INFINITY;
    bool at_once = sim.running_threads <= 0 || sim.virtual_time || mood == MOOD_EAGER;
    for (const Waiter *waiter = host_waiters(); waiter; waiter = waiter->next)
        if (waiter->reader == EXECUTED) due = fmin(due, waiter->since + (at_once ? 0 : PATIENCE_SECONDS));
    return due;
}

Stream *adversary_choose(double *retry_at) {
    double due = due_at();
    if (due > wall_seconds() && !clock_is_stuck()) {
        *retry_at = due;
        return NULL;
    }
    Stream *stream = favourite(mood == MOOD_STARVE && !clock_is_stuck());
    if (!stream) return NULL;
    stream = first_mover(stream);

    if (mood == MOOD_JITTER) ranking = draw();
    if (--operations_left == 0) begin_phase();
    return stream;
}
