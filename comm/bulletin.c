/* A ring through the host downloads every chunk of an all-gather again at each hop, though it has not changed since it
 * last lay in pinned memory. So each worker posts its chunk there once, and all the others read that copy:
 *
 *     ring        0 -> host -> 1 -> host -> 2 -> host -> 3         N - 1 downloads and N - 1 uploads a worker
 *     bulletin    0 -> host -> 1, 2, 3                             one download, and the same uploads
 *
 * The uploads then have the link to themselves. A notice's baton still goes round, from its author through the readers.
 */
#include "comm/bulletin.h"

#include "base/heap.h"
#include "comm/group.h"
#include "comm/ring.h"
#include "runtime/stream.h"

enum { NOTICES = 2 }; /* of each author: one is being written while the other is read */

typedef struct {
    char *memory;
    CUevent events[MAX_DEVICES]; /* by rank: the author has written it, or a reader has read it */
    Baton baton;
} Notice;

struct Bulletin {
    const Group *group;
    Notice notices[MAX_DEVICES][NOTICES];
};

static int next_rank(const Member *me) { return (me->rank + 1) % me->group->size; }

static void write_notice(Member *me, Notice *notice, Buffer piece) {
    baton_await(&notice->baton, me->rank);
    for (int reader = 0; reader < me->group->size; reader++) /* or it overwrites the piece before this one */
        if (reader != me->rank) CU(cuStreamWaitEvent(me->send_stream, notice->events[reader], 0));
    CU(cuMemcpyDtoHAsync(notice->memory, address_of(piece.data), buffer_bytes(piece), me->send_stream));
    CU(cuEventRecord(notice->events[me->rank], me->send_stream));
    baton_pass(&notice->baton, next_rank(me));
}

static void read_notice(Member *me, Notice *notice, int author, Buffer piece) {
    baton_await(&notice->baton, me->rank);
    CU(cuStreamWaitEvent(me->stream, notice->events[author], 0)); /* or it reads too early */
    CU(cuMemcpyHtoDAsync(address_of(piece.data), notice->memory, buffer_bytes(piece), me->stream));
    CU(cuEventRecord(notice->events[me->rank], me->stream));
    baton_pass(&notice->baton, next_rank(me));
}

static void gather_by_bulletin(Member *me, Bulletin *bulletin, Buffer buffer) {
    int workers = me->group->size;
    int pieces = group_pieces(me->group, largest_part_bytes(buffer, workers));
    member_begin(me);
    for (int i = 0; i < pieces; i++)
        for (int behind = 0; behind < workers; behind++) {
            int author = (me->rank + workers - behind) % workers;
            Buffer piece = buffer_part(buffer_part(buffer, author, workers), i, pieces);
            if (piece.count == 0) continue;
            if (author == me->rank) write_notice(me, &bulletin->notices[author][i % NOTICES], piece);
            else read_notice(me, &bulletin->notices[author][i % NOTICES], author, piece);
        }
    member_end(me);
}

void all_gather(Member *me, Buffer buffer) {
    if (me->group->bulletin) gather_by_bulletin(me, me->group->bulletin, buffer);
    else ring_all_gather(me, buffer);
}

void bulletin_all_reduce(Member *me, Buffer floats) {
    ring_reduce_scatter(me, floats);
    all_gather(me, floats);
}

/* Across sockets, every reader would pull every notice through the interconnect, which the ring crosses only once. */
static bool on_one_socket(const Group *group) {
    int first = group->seats[0]->card, other = 1;
    while (other < group->size && group->seats[other]->card == first) other++;
    if (other == group->size) return true; /* one card, and describing a machine takes time */

    Machine *machine = provider->describe();
    while (other < group->size && machine_socket(machine, group->seats[other]->card) == machine_socket(machine, first))
        other++;
    free(machine);
    return other == group->size;
}

static bool would_help(const Group *group) {
    if (devices_span_processes(group->devices) || devices_span_hosts(group->devices)) return false;
    for (const Pipe *pipe = group->ring; pipe < group->ring + group->size; pipe++)
        if (!pipe->slot_bytes || pipe->edge.transport != &host_transport) return false;
    return group->size > 2 && on_one_socket(group);
}

/* On the worker's own thread, so that its pinned memory lies on its GPU's NUMA node. */
static void open_notices(const Device *device, void *shared) {
    Bulletin *bulletin = shared;
    const Group *group = bulletin->group;
    int rank = device->index;
    for (int i = 0; i < NOTICES; i++) {
        bulletin->notices[rank][i].memory = pinned_alloc(group->ring[0].slot_bytes);
        baton_init(&bulletin->notices[rank][i].baton, rank);
        for (int author = 0; author < group->size; author++) bulletin->notices[author][i].events[rank] = event_create();
    }
}

Bulletin *bulletin_create(const Group *group) {
    if (!would_help(group)) return NULL;
    Bulletin *bulletin = NEW(Bulletin, 1);
    bulletin->group = group;
    devices_run(group->devices, open_notices, bulletin);
    return bulletin;
}

void bulletin_free(Bulletin *bulletin) {
    if (!bulletin) return;
    const Group *group = bulletin->group;
    for (int rank = 0; rank < group->size; rank++) {
        device_enter(group->seats[rank]);
        for (int i = 0; i < NOTICES; i++) {
            pinned_free(bulletin->notices[rank][i].memory);
            baton_destroy(&bulletin->notices[rank][i].baton);
            for (int author = 0; author < group->size; author++)
                CU(cuEventDestroy(bulletin->notices[author][i].events[rank]));
        }
    }
    free(bulletin);
}
