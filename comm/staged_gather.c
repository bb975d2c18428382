/* The host-staged all-gather. A ring through the host downloads every chunk again at each hop, though it has not
 * changed since it last lay in pinned memory. So each rank stages its chunk there once, and all the others read that
 * copy:
 *
 *     ring      0 -> host -> 1 -> host -> 2 -> host -> 3         N - 1 downloads and N - 1 uploads a rank
 *     staged    0 -> host -> 1, 2, 3                             one download, and the same uploads
 *
 * The uploads then have the link to themselves. Each stage's handoff goes round, from its owner through the readers. */
#include "comm/communicator.h"

#include "base/heap.h"
#include "runtime/stream.h"

enum { STAGES = 2 }; /* of each owner: one is being written while the other is read */

typedef struct {
    char *memory;
    CUevent events[MAX_DEVICES]; /* by rank: the owner has written it, or a reader has read it */
    Handoff handoff;
} Stage;

struct StagedGather {
    const Group *group;
    Stage stages[MAX_DEVICES][STAGES];
};

static int next_rank(const Rank *me) { return (me->index + 1) % me->group->size; }

static void write_stage(Rank *me, Stage *stage, Buffer piece) {
    handoff_await(&stage->handoff, me->index);
    for (int reader = 0; reader < me->group->size; reader++) /* or it overwrites the piece before this one */
        if (reader != me->index) CU(cuStreamWaitEvent(me->send_stream, stage->events[reader], 0));
    CU(cuMemcpyDtoHAsync(stage->memory, address_of(piece.data), buffer_bytes(piece), me->send_stream));
    CU(cuEventRecord(stage->events[me->index], me->send_stream));
    handoff_pass(&stage->handoff, next_rank(me));
}

static void read_stage(Rank *me, Stage *stage, int owner, Buffer piece) {
    handoff_await(&stage->handoff, me->index);
    CU(cuStreamWaitEvent(me->stream, stage->events[owner], 0)); /* or it reads too early */
    CU(cuMemcpyHtoDAsync(address_of(piece.data), stage->memory, buffer_bytes(piece), me->stream));
    CU(cuEventRecord(stage->events[me->index], me->stream));
    handoff_pass(&stage->handoff, next_rank(me));
}

void staged_all_gather(Rank *me, StagedGather *gather, Buffer buffer) {
    int ranks = me->group->size;
    int pieces = group_pieces(me->group, largest_part_bytes(buffer, ranks));
    rank_begin(me);
    for (int i = 0; i < pieces; i++)
        for (int behind = 0; behind < ranks; behind++) {
            int owner = (me->index + ranks - behind) % ranks;
            Buffer piece = buffer_part(buffer_part(buffer, owner, ranks), i, pieces);
            if (piece.count == 0) continue;
            if (owner == me->index) write_stage(me, &gather->stages[owner][i % STAGES], piece);
            else read_stage(me, &gather->stages[owner][i % STAGES], owner, piece);
        }
    rank_end(me);
}

/* Across sockets, every reader would pull every stage through the interconnect, which the ring crosses only once. */
static bool on_one_socket(const Group *group) {
    int first = group->members[0]->card, other = 1;
    while (other < group->size && devices_share_card(group->members[other], group->members[0])) other++;
    if (other == group->size) return true; /* one card, and describing a machine takes time */

    Machine *machine = provider->describe();
    while (other < group->size &&
           machine_socket(machine, group->members[other]->card) == machine_socket(machine, first))
        other++;
    free(machine);
    return other == group->size;
}

static bool would_help(const Group *group) {
    if (devices_span_processes(group->devices) || devices_span_hosts(group->devices)) return false;
    for (const Pipe *pipe = group->ring; pipe < group->ring + group->size; pipe++)
        if (!pipe->slot_bytes || pipe->edge.transport != VIA_HOST) return false;
    return group->size > 2 && on_one_socket(group);
}

/* On the rank's own thread, so that its pinned memory lies on its GPU's NUMA node. */
static void open_stages(const Device *device, void *shared) {
    StagedGather *gather = shared;
    const Group *group = gather->group;
    int rank = device->index;
    for (int i = 0; i < STAGES; i++) {
        gather->stages[rank][i].memory = pinned_alloc(group->ring[0].slot_bytes);
        handoff_init(&gather->stages[rank][i].handoff, rank);
        for (int owner = 0; owner < group->size; owner++) gather->stages[owner][i].events[rank] = event_create();
    }
}

StagedGather *staged_gather_create(const Group *group) {
    if (!would_help(group)) return NULL;
    StagedGather *gather = NEW(StagedGather, 1);
    gather->group = group;
    devices_run(group->devices, open_stages, gather);
    return gather;
}

void staged_gather_free(StagedGather *gather) {
    if (!gather) return;
    const Group *group = gather->group;
    for (int rank = 0; rank < group->size; rank++) {
        device_enter(group->members[rank]);
        for (int i = 0; i < STAGES; i++) {
            pinned_free(gather->stages[rank][i].memory);
            handoff_destroy(&gather->stages[rank][i].handoff);
            for (int owner = 0; owner < group->size; owner++) CU(cuEventDestroy(gather->stages[owner][i].events[rank]));
        }
    }
    free(gather);
}
