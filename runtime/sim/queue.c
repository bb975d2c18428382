/* A stream is a list of operations with a cursor for each reader. An operation is freed once both have passed it.
 * A wait only ever names work that was enqueued before it, so it can finish unless a copy hangs. A barrier also
 * needs the other ranks to enqueue theirs. */
#include "runtime/sim/queue.h"

#include <math.h>
#include <string.h>

static void activate(Stream *stream) {
    sim.active = heap_resize(sim.active, (size_t)sim.active_count + 1, sizeof(Stream *));
    int index = sim.active_count++;
    for (; index > 0 && sim.active[index - 1]->order > stream->order; index--)
        sim.active[index] = sim.active[index - 1];
    sim.active[index] = stream;
}

static void deactivate(Stream *stream) {
    int index = 0;
    while (sim.active[index] != stream) index++;
    memmove(&sim.active[index], &sim.active[index + 1], (size_t)(--sim.active_count - index) * sizeof(Stream *));
    stream->newest = NULL;
}

bool mark_stuck(Mark mark) { return mark.stream && mark.stream->first_stuck && mark.count >= mark.stream->first_stuck; }

static bool never_ends(const Op *op) {
    if (op->kind == OP_KERNEL) return op->kernel.hangs;
    return (op->kind == OP_COPY && op->copy.fault == FAULT_HANG) || (op->kind == OP_WAIT && mark_stuck(op->wait));
}

void queue_append(Stream *stream, const Op *op) {
    Op *added = heap_resize(NULL, 1, sizeof(Op));
    *added = *op;
    added->next = NULL;
    added->issued_at = host_thread()->clock = host_now();
    if (op->kind == OP_KERNEL) kernel_draw_faults(&added->kernel, stream->context->card);

    if (stream->newest) stream->newest->next = added;
    else activate(stream);
    stream->newest = added;
    stream->issued++;
    if (!stream->first_stuck && never_ends(added)) stream->first_stuck = stream->issued;

    if (!stream->cursors[EXECUTED].next) stream->cursors[EXECUTED].next = added;
    if (!sim.virtual_time) stream->cursors[TIMED].count++;
    else if (!stream->cursors[TIMED].next) stream->cursors[TIMED].next = added;
}

void queue_add(Stream *stream, const Op *op) {
    const Peers *peers = op->kind == OP_KERNEL ? barrier_peers(op->kernel.image->reference, op->kernel.args) : NULL;
    if (peers) barrier_enqueue(stream, peers);
    else queue_append(stream, op);
}

bool queue_ready(const Stream *stream, Reader reader) {
    const Cursor *cursor = &stream->cursors[reader];
    if (!cursor->next || cursor->count + 1 == stream->first_stuck) return false;
    if (cursor->next->kind == OP_ACQUIRE) return barrier_missing_rank(cursor->next->acquire.barrier, reader) == NO_RANK;
    return cursor->next->kind != OP_WAIT || mark_reached(cursor->next->wait, reader);
}

static void op_free(Op *op) {
    if (op->kind == OP_COPY && op->copy.owns_source) free((void *)op->copy.from);
    if (op->kind == OP_RECORD && --op->record->queued_records == 0 && op->record->destroyed) handle_free(op->record);
    if (op->kind == OP_ACQUIRE) barrier_leave(op->acquire.barrier);
    free(op);
}

/* Of several queued records, only the latest gives the event its time. */
static void stamp(Event *event, Mark mark) {
    if (event->timed && event->mark.stream == mark.stream && event->mark.count == mark.count)
        event->reached_at = sim.virtual_time ? clock_now() : wall_seconds();
}

void queue_pass(Stream *stream, Reader reader) {
    Cursor *cursor = &stream->cursors[reader];
    Op *op = cursor->next;
    cursor->next = op->next;
    Mark passed = {stream, ++cursor->count};
    if (op->kind == OP_RECORD && reader == visible_reader()) stamp(op->record, passed);
    if (!mark_reached(passed, EXECUTED) || !mark_reached(passed, TIMED)) return;
    if (op == stream->newest) deactivate(stream);
    op_free(op);
}

/* A real driver waits only for the context's own work. Here another's would crash on the unmapped pages. */
void queues_drain(const Context *context) {
    int count = sim.active_count;
    Mark *ends = NEW(Mark, (size_t)count);
    for (int i = 0; i < count; i++) {
        ends[i] = queue_end(sim.active[i]);
        if (mark_stuck(ends[i])) ends[i].count = sim.active[i]->first_stuck - 1;
    }
    for (int i = 0; i < count; i++) {
        if (ends[i].stream->context == context) host_await(ends[i], INFINITY);
        else if (!sim.timing_only) host_await_reader(ends[i], EXECUTED, INFINITY);
    }
    free(ends);
}

void queues_discard(void) {
    for (int i = 0; i < sim.active_count; i++) {
        const Cursor *cursors = sim.active[i]->cursors;
        Op *op = cursors[cursors[TIMED].count < cursors[EXECUTED].count ? TIMED : EXECUTED].next;
        for (Op *next; op; op = next) {
            next = op->next;
            op_free(op);
        }
    }
    free(sim.active);
    sim.active = NULL;
    sim.active_count = 0;
}
