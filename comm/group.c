#include "comm/group.h"

#include "base/heap.h"
#include "comm/bulletin.h"
#include "comm/hosts.h"
#include "comm/one_hop.h"
#include "comm/ring_order.h"
#include "cu/reduce.h"
#include "runtime/stream.h"

enum {
    DEFAULT_PIECE_BYTES = 4 << 20,
    NETWORK_PIECE_BYTES = 1 << 20, /* it stays in the host's cache on its way through */
    SMALL_PIECE_DIVISOR = 8, /* below this fraction of a full piece, more calls cost more than more overlap gains */
    PIPES_PER_WORKER = 3,
};

/* Enough for each to fit a slot, and to fill the lanes. A lane with fewer pieces than the others would stall them. */
int group_pieces(const Group *group, size_t message_bytes) {
    int64_t needed = divide_up((int64_t)message_bytes, (int64_t)group->piece_bytes);
    if (needed > LANES) return (int)round_up(needed, LANES);
    int64_t worthwhile = (int64_t)(message_bytes * SMALL_PIECE_DIVISOR / group->piece_bytes);
    return (int)larger(1, smaller(worthwhile, LANES));
}

static size_t slot_bytes(const Group *group, size_t buffer_bytes, int chunks) {
    int64_t chunk_bytes = divide_up(divide_up((int64_t)buffer_bytes, VECTOR_BYTES), chunks) * VECTOR_BYTES;
    return (size_t)smaller(chunk_bytes, (int64_t)group->piece_bytes);
}

static Pipe pipe_between(const Group *group, int from, int to, size_t bytes) {
    Edge edge = {.from = group->seats[from], .to = group->seats[to]};
    bool needed = from != to && !(edge.from->remote && edge.to->remote);
    return (Pipe){.edge = edge, .slot_bytes = needed ? bytes : 0};
}

static void lay_ring(Group *group, size_t buffer_bytes) {
    DeviceSet seated = {.count = group->size};
    for (int rank = 0; rank < group->size; rank++) seated.items[rank] = *group->seats[rank];
    ring_order_devices(&seated, group->ring_order);
    for (int position = 0; position < group->size; position++) {
        int rank = group->ring_order[position], next = group->ring_order[(position + 1) % group->size];
        group->ring_position[rank] = position;
        group->ring[position] = pipe_between(group, rank, next, slot_bytes(group, buffer_bytes, group->size));
    }
}

static void lay_star(Group *group, size_t buffer_bytes) {
    for (int rank = 0; rank < group->size; rank++) {
        group->to_chief[rank] = pipe_between(group, rank, CHIEF, slot_bytes(group, buffer_bytes, 1));
        group->from_chief[rank] = pipe_between(group, CHIEF, rank, slot_bytes(group, buffer_bytes, 1));
    }
}

static bool can_meet(const Group *group, const Mappings *mappings) {
    for (int rank = CHIEF + 1; rank < group->size; rank++)
        if (mappings->between[CHIEF][rank] != MAPPING_WORKS || mappings->between[rank][CHIEF] != MAPPING_WORKS)
            return false;
    return group->size > 1 && group->size <= MAX_SUMMED_ARRAYS;
}

static bool connect_workers(Group *group, const GroupSpec *spec, Error *error) {
    Traffic traffic = group->traffic;
    int size = group->size;
    lay_ring(group, traffic.ring_bytes);
    lay_star(group, (size_t)larger((int64_t)traffic.star_bytes, (int64_t)traffic.one_hop_bytes));

    Mappings mappings = {0};
    routes_map(group->devices, spec->transport, group->pipes, PIPES_PER_WORKER * size, &mappings);
    if (traffic.one_hop_bytes && can_meet(group, &mappings)) {
        group->meeting = meeting_create(group->devices, traffic.one_hop_bytes, error);
        if (!group->meeting) return false;
        lay_star(group, traffic.star_bytes);
    }

    /* The ring and the two directions of the star are never busy together, so each is timed on its own. */
    for (Pipe *pipes = group->pipes; pipes < group->pipes + PIPES_PER_WORKER * size; pipes += size)
        if (!routes_choose(group->devices, spec->transport, &mappings, pipes, size, error)) return false;
    if (traffic.gathers) group->bulletin = bulletin_create(group);
    return pipes_open(group->devices, group->pipes, PIPES_PER_WORKER * size, error);
}

static Pipe *pipes_end(const Group *group) { return group->pipes + PIPES_PER_WORKER * group->size; }

static size_t largest_slot_bytes(const Group *group) {
    size_t most = group->next_part ? largest_slot_bytes(group->next_part) : 0;
    for (const Pipe *pipe = group->pipes; pipe < pipes_end(group); pipe++)
        if (pipe->slot_bytes > most) most = pipe->slot_bytes;
    return most;
}

static bool open_members(Group *group, Error *error) {
    Span own = devices_own(group->devices);
    for (int rank = own.first; rank < own.end; rank++) {
        Member *member = &group->members[rank];
        *member = (Member){.group = group, .device = group->seats[rank], .rank = rank};
        device_enter(member->device);
        if (!member_open(member, largest_slot_bytes(group), error)) return false;
    }
    return true;
}

static Group *new_group(const DeviceSet *devices, int size, size_t piece_bytes, Traffic traffic) {
    Group *group = NEW(Group, 1);
    *group = (Group){.devices = devices, .size = size, .piece_bytes = piece_bytes, .traffic = traffic};
    group->ring = group->pipes = NEW(Pipe, PIPES_PER_WORKER * size);
    group->to_chief = group->ring + size;
    group->from_chief = group->to_chief + size;
    return group;
}

Group *group_add_part(Group *whole, const Device *const *seats, int count, Traffic traffic) {
    Group *part = new_group(whole->devices, count, whole->piece_bytes, traffic);
    for (int rank = 0; rank < count; rank++) part->seats[rank] = seats[rank];
    part->next_part = whole->next_part;
    return whole->next_part = part;
}

static size_t piece_bytes_for(const DeviceSet *devices, const GroupSpec *spec) {
    if (spec->piece_bytes) return (size_t)round_up((int64_t)spec->piece_bytes, VECTOR_BYTES);
    return devices_span_processes(devices) || devices_span_hosts(devices) ? NETWORK_PIECE_BYTES : DEFAULT_PIECE_BYTES;
}

Group *group_create(const DeviceSet *devices, const GroupSpec *spec, Error *error) {
    Traffic traffic = spec->traffic;
    Group *group = new_group(devices, devices->count, piece_bytes_for(devices, spec), traffic);
    for (int rank = 0; rank < group->size; rank++) group->seats[rank] = &devices->items[rank];
    if (traffic.hosts_ring_bytes || traffic.hosts_star_bytes)
        group->hosts = hosts_lay_out(
            group, (Traffic){.ring_bytes = traffic.hosts_ring_bytes, .star_bytes = traffic.hosts_star_bytes});

    Group *unconnected = group;
    while (unconnected && connect_workers(unconnected, spec, error)) unconnected = unconnected->next_part;
    if (!unconnected && open_members(group, error)) return group;
    group_free(group);
    return NULL;
}

void group_free(Group *group) {
    if (!group) return;
    for (Member *member = group->members; member < group->members + group->size; member++) {
        if (!member->device) continue;
        device_enter(member->device);
        stream_wait(member->stream);
    }
    group_free(group->next_part);
    pipes_close(group->pipes, PIPES_PER_WORKER * group->size);
    meeting_free(group->meeting);
    bulletin_free(group->bulletin);
    for (Member *member = group->members; member < group->members + group->size; member++) {
        if (!member->device) continue;
        device_enter(member->device);
        member_close(member);
    }
    free(group->hosts);
    free(group->pipes);
    free(group);
}

static bool uses(const Group *group, const Transport *transport) {
    for (const Pipe *pipe = group->pipes; pipe < pipes_end(group); pipe++)
        if (pipe->slot_bytes && pipe->edge.transport == transport) return true;
    return group->next_part && uses(group->next_part, transport);
}

const char *group_route(const Group *group) {
    bool peer = uses(group, &peer_transport), host = uses(group, &host_transport);
    if (uses(group, &network_transport)) return peer ? "over peer copies and MPI" : "through the host and MPI";
    if (host) return peer || group->meeting ? "partly through the host" : "through the host";
    return peer ? "over peer copies" : "over peer mappings";
}

size_t group_device_bytes(const Group *group) {
    size_t most = 0;
    for (int rank = 0; rank < group->size; rank++) {
        size_t bytes = group->members[rank].arena.capacity_bytes;
        for (const Group *part = group; part; part = part->next_part)
            for (const Pipe *pipe = part->pipes; pipe < pipes_end(part); pipe++)
                if (pipe->edge.to->index == rank) bytes += pipe->arena.capacity_bytes;
        if (bytes > most) most = bytes;
    }
    return most;
}
