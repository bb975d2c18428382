/* The all-reduce across hosts is three rings in a row:
 *
 *     1. reduce-scatter inside each host     each worker then has its host's sum of one chunk
 *     2. all-reduce between the hosts        among the workers that hold the same part of the buffer
 *     3. all-gather inside each host
 *
 * Hosts with unequal numbers of workers cut the buffer in different places. So step 2 goes strip by strip, where a
 * strip reaches from one cut to the next, whoever made them. It has one holder on each host, and they form its ring:
 *
 *     host A    |  worker 0       |  worker 1       |
 *     host B    |  worker 2 |  worker 3 |  worker 4 |
 *     strips    |  0, 2     | 0, 3| 1, 3|  1, 4     |
 */
#include "comm/hosts.h"

#include "base/heap.h"
#include "comm/ring.h"
#include "comm/star.h"

/* Where chunk `index` of `parts` starts. */
typedef struct {
    int index, parts;
} Cut;

typedef struct {
    Group *holders;
    Cut start, end;
} Strip;

struct Hosts {
    Group *around[MAX_DEVICES]; /* for each worker, the workers of its host */
    Strip strips[MAX_DEVICES];  /* the first is held by each host's chief */
    int strip_count;
};

static Buffer strip_of(Buffer floats, const Strip *strip) {
    int64_t first = part_start(floats.count, strip->start.index, strip->start.parts);
    int64_t end = part_start(floats.count, strip->end.index, strip->end.parts);
    return buffer_of_floats((float *)floats.data + first, end - first);
}

/* Does nothing unless the worker is in that group. */
static void take_part(const Member *me, Group *group, void (*collective)(Member *me, Buffer buffer), Buffer buffer) {
    Member part = *me;
    part.group = group;
    for (part.rank = 0; part.rank < group->size; part.rank++)
        if (group->seats[part.rank] == me->device && group->size > 1) collective(&part, buffer);
}

void hosts_all_reduce(Member *me, Buffer floats) {
    const Hosts *hosts = me->group->hosts;
    take_part(me, hosts->around[me->rank], ring_reduce_scatter, floats);
    for (const Strip *strip = hosts->strips; strip < hosts->strips + hosts->strip_count; strip++)
        take_part(me, strip->holders, ring_all_reduce, strip_of(floats, strip));
    take_part(me, hosts->around[me->rank], ring_all_gather, floats);
}

void hosts_reduce(Member *me, Buffer floats) {
    take_part(me, me->group->hosts->around[me->rank], star_reduce, floats);
    take_part(me, me->group->hosts->strips[0].holders, star_reduce, floats);
}

void hosts_broadcast(Member *me, Buffer buffer) {
    take_part(me, me->group->hosts->strips[0].holders, star_broadcast, buffer);
    take_part(me, me->group->hosts->around[me->rank], star_broadcast, buffer);
}

static bool is_before(Cut a, Cut b) { return a.index * b.parts < b.index * a.parts; }

static void add_strip(Hosts *hosts, Group *whole, Cut start, Traffic traffic) {
    const Device *holders[MAX_DEVICES];
    int count = 0;
    Cut end = {1, 1};
    for (int first = 0; first < whole->size; first += hosts->around[first]->size) {
        const Group *host = hosts->around[first];
        Cut next = {start.index * host->size / start.parts + 1, host->size};
        holders[count++] = host->seats[next.index - 1];
        if (is_before(next, end)) end = next;
    }
    /* No strip is longer than a chunk of the first host, and only the first has the chiefs. */
    if (traffic.ring_bytes) traffic.ring_bytes = traffic.ring_bytes / (size_t)hosts->around[0]->size + VECTOR_BYTES;
    if (hosts->strip_count > 0) traffic.star_bytes = 0;
    hosts->strips[hosts->strip_count++] = (Strip){group_add_part(whole, holders, count, traffic), start, end};
}

Hosts *hosts_lay_out(Group *whole, Traffic traffic) {
    Hosts *hosts = NEW(Hosts, 1);
    for (int first = 0, end = 0; first < whole->size; first = end) {
        while (end < whole->size && whole->seats[end]->host == whole->seats[first]->host) end++;
        Group *host = group_add_part(whole, &whole->seats[first], end - first, traffic);
        for (int rank = first; rank < end; rank++) hosts->around[rank] = host;
    }
    for (Cut cut = {0, 1}; cut.index < cut.parts; cut = hosts->strips[hosts->strip_count - 1].end)
        add_strip(hosts, whole, cut, traffic);
    return hosts;
}
