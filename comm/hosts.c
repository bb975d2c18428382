/* Collectives across hosts sum inside each host first, so that the network carries a byte once for each host, not once
 * for each rank. The all-reduce is three rings in a row:
 *
 *     1. reduce-scatter inside each host     each rank then has its host's sum of one chunk
 *     2. all-reduce between the hosts        among the ranks that hold the same part of the buffer
 *     3. all-gather inside each host
 *
 * Hosts with unequal numbers of ranks cut the buffer in different places. So step 2 goes strip by strip, where a
 * strip reaches from one cut to the next, whoever made them. It has one holder on each host, and they form its ring:
 *
 *     host A    |  rank 0         |  rank 1         |
 *     host B    |  rank 2   |  rank 3   |  rank 4   |
 *     strips    |  0, 2     | 0, 3| 1, 3|  1, 4     |
 */
#include "comm/communicator.h"

#include "base/heap.h"

/* Where chunk `index` of `parts` starts. */
typedef struct {
    int index, parts;
} Cut;

typedef struct {
    Group *holders;
    Cut start, end;
} Strip;

struct Hosts {
    Group *around[MAX_DEVICES]; /* for each rank, the ranks of its host */
    Strip strips[MAX_DEVICES];  /* the first is held by each host's chief */
    int strip_count;
};

static Buffer strip_of(Buffer floats, const Strip *strip) {
    int64_t first = part_start(floats.count, strip->start.index, strip->start.parts);
    int64_t end = part_start(floats.count, strip->end.index, strip->end.parts);
    return buffer_of_floats((float *)floats.data + first, end - first);
}

/* Does nothing unless the rank is in that group. */
static void take_part(const Rank *me, const Group *group, void (*collective)(Rank *me, Buffer buffer), Buffer buffer) {
    Rank part = *me;
    part.group = group;
    for (part.index = 0; part.index < group->size; part.index++)
        if (group->members[part.index] == me->device && group->size > 1) collective(&part, buffer);
}

void hosts_all_reduce(Rank *me, const Hosts *hosts, Buffer floats) {
    take_part(me, hosts->around[me->index], ring_reduce_scatter, floats);
    for (const Strip *strip = hosts->strips; strip < hosts->strips + hosts->strip_count; strip++)
        take_part(me, strip->holders, ring_all_reduce, strip_of(floats, strip));
    take_part(me, hosts->around[me->index], ring_all_gather, floats);
}

void hosts_reduce(Rank *me, const Hosts *hosts, Buffer floats) {
    take_part(me, hosts->around[me->index], star_reduce, floats);
    take_part(me, hosts->strips[0].holders, star_reduce, floats);
}

void hosts_broadcast(Rank *me, const Hosts *hosts, Buffer buffer) {
    take_part(me, hosts->strips[0].holders, star_broadcast, buffer);
    take_part(me, hosts->around[me->index], star_broadcast, buffer);
}

static bool is_before(Cut a, Cut b) { return a.index * b.parts < b.index * a.parts; }

static void add_strip(Hosts *hosts, Group *world, Cut start, GroupSizes sizes) {
    const Device *holders[MAX_DEVICES];
    int count = 0;
    Cut end = {1, 1};
    for (int first = 0; first < world->size; first += hosts->around[first]->size) {
        const Group *host = hosts->around[first];
        Cut next = {start.index * host->size / start.parts + 1, host->size};
        holders[count++] = host->members[next.index - 1];
        if (is_before(next, end)) end = next;
    }
    /* No strip is longer than a chunk of the first host, and only the first has the chiefs. */
    if (sizes.ring_bytes) sizes.ring_bytes = sizes.ring_bytes / (size_t)hosts->around[0]->size + VECTOR_BYTES;
    if (hosts->strip_count > 0) sizes.star_bytes = 0;
    hosts->strips[hosts->strip_count++] = (Strip){group_add(world, holders, count, sizes), start, end};
}

Hosts *hosts_lay_out(Group *world, GroupSizes sizes) {
    Hosts *hosts = NEW(Hosts, 1);
    for (int first = 0, end = 0; first < world->size; first = end) {
        while (end < world->size && world->members[end]->host == world->members[first]->host) end++;
        Group *host = group_add(world, &world->members[first], end - first, sizes);
        for (int rank = first; rank < end; rank++) hosts->around[rank] = host;
    }
    for (Cut cut = {0, 1}; cut.index < cut.parts; cut = hosts->strips[hosts->strip_count - 1].end)
        add_strip(hosts, world, cut, sizes);
    return hosts;
}
