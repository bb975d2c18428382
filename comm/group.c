#include "comm/group.h"

#include "base/heap.h"
#include "comm/ring_order.h"

enum {
    SMALL_PIECE_DIVISOR = 8, /* below this fraction of a full piece, more calls cost more than more overlap gains */
    PIPES_PER_RANK = 3,
};

/* Enough for each to fit a slot, and to fill the pipeline. A slot with fewer pieces would stall the others. */
int group_pieces(const Group *group, size_t message_bytes) {
    int64_t needed = divide_up((int64_t)message_bytes, (int64_t)group->piece_bytes);
    if (needed > PIPE_SLOTS) return (int)round_up(needed, PIPE_SLOTS);
    int64_t worthwhile = (int64_t)(message_bytes * SMALL_PIECE_DIVISOR / group->piece_bytes);
    return (int)larger(1, smaller(worthwhile, PIPE_SLOTS));
}

static size_t slot_bytes(const Group *group, size_t buffer_bytes, int chunks) {
    int64_t chunk_bytes = divide_up(divide_up((int64_t)buffer_bytes, VECTOR_BYTES), chunks) * VECTOR_BYTES;
    return (size_t)smaller(chunk_bytes, (int64_t)group->piece_bytes);
}

static Pipe pipe_between(const Group *group, int from, int to, size_t bytes) {
    Edge edge = {.from = group->members[from], .to = group->members[to]};
    bool needed = from != to && !(edge.from->remote && edge.to->remote);
    return (Pipe){.edge = edge, .slot_bytes = needed ? bytes : 0};
}

static void lay_ring(Group *group, size_t buffer_bytes) {
    DeviceSet members = {.count = group->size};
    for (int rank = 0; rank < group->size; rank++) members.items[rank] = *group->members[rank];
    ring_order_devices(&members, group->ring_order);
    for (int position = 0; position < group->size; position++) {
        int rank = group->ring_order[position], next = group->ring_order[(position + 1) % group->size];
        group->ring_position[rank] = position;
        group->ring[position] = pipe_between(group, rank, next, slot_bytes(group, buffer_bytes, group->size));
    }
}

static void lay_star(Group *group, size_t star_bytes) {
    for (int rank = 0; rank < group->size; rank++) {
        group->to_chief[rank] = pipe_between(group, rank, CHIEF, slot_bytes(group, star_bytes, 1));
        group->from_chief[rank] = pipe_between(group, CHIEF, rank, slot_bytes(group, star_bytes, 1));
    }
}

static Group *lay_out(const DeviceSet *devices, const Device *const *members, int size, size_t piece_bytes,
                      GroupSizes sizes) {
    Group *group = NEW(Group, 1);
    *group = (Group){.devices = devices, .size = size, .piece_bytes = piece_bytes};
    for (int rank = 0; rank < size; rank++) group->members[rank] = members[rank];
    group->ring = group->pipes = NEW(Pipe, PIPES_PER_RANK * size);
    group->to_chief = group->ring + size;
    group->from_chief = group->to_chief + size;
    lay_ring(group, sizes.ring_bytes);
    lay_star(group, sizes.star_bytes);
    return group;
}

Group *group_create_world(const DeviceSet *devices, size_t piece_bytes, GroupSizes sizes) {
    const Device *members[MAX_DEVICES];
    for (int rank = 0; rank < devices->count; rank++) members[rank] = &devices->items[rank];
    return lay_out(devices, members, devices->count, piece_bytes, sizes);
}

Group *group_add(Group *world, const Device *const *members, int count, GroupSizes sizes) {
    Group *group = lay_out(world->devices, members, count, world->piece_bytes, sizes);
    group->next = world->next;
    return world->next = group;
}

/* The ring and the two directions of the star are never busy together, so each is timed on its own. */
bool group_connect(Group *group, const CommunicatorSpec *spec, int channel, Error *error) {
    for (Pipe *pipe = group->pipes; pipe < group_pipes_end(group); pipe++) pipe->channel = channel;
    Mappings mappings = {0};
    routes_map(spec, group->pipes, PIPES_PER_RANK * group->size, &mappings);
    for (Pipe *pipes = group->pipes; pipes < group_pipes_end(group); pipes += group->size)
        if (!routes_choose(group->devices, spec->transport, &mappings, pipes, group->size, error)) return false;
    return pipes_open(group->devices, group->pipes, PIPES_PER_RANK * group->size, error);
}

void groups_free(Group *world) {
    for (Group *group = world, *next = NULL; group; group = next) {
        next = group->next;
        pipes_close(group->pipes, PIPES_PER_RANK * group->size);
        free(group->pipes);
        free(group);
    }
}
