/* The transport between processes is the host transport cut in two. Each half has slots of its own, and the post plays
 * the far end of it: it holds a slot's baton while the bytes travel.
 *
 *     sender -----> slot in pinned memory ~~ MPI ~~> slot in pinned memory -----> receiver
 *
 * No event reaches across, so each end waits on the host for its own copy. The other lanes travel meanwhile. */
#include "comm/links/network.h"

#include "runtime/stream.h"

/* Two workers may share several pipes, but they use them in the same order, so one tag does for all. */
static void submit(const Edge *edge, Slot *slot, ParcelKind kind, size_t bytes) {
    const Device *own = kind == PARCEL_SEND ? edge->from : edge->to, *far = kind == PARCEL_SEND ? edge->to : edge->from;
    slot->parcel = (Parcel){.kind = kind,
                            .process = far->process,
                            .tag = FIRST_PIPE_TAG + edge->from->index * MAX_DEVICES + edge->to->index,
                            .data = slot->memory,
                            .bytes = bytes,
                            .baton = &slot->baton,
                            .owner = own->index};
    post_submit(&slot->parcel);
}

void network_send(const Edge *edge, Slot *slot, size_t bytes) {
    event_wait(slot->filled);
    submit(edge, slot, PARCEL_SEND, bytes);
}

void network_expect(const Edge *edge, Slot *slot, size_t bytes) {
    event_wait(slot->freed);
    submit(edge, slot, PARCEL_RECEIVE, bytes);
}
