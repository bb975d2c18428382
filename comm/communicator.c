/* Which algorithm runs each collective, and the setting up of what those algorithms need. */
#include "comm/communicator.h"

#include "base/heap.h"
#include "cu/reduce.h"
#include "runtime/stream.h"

enum {
    DEFAULT_PIECE_BYTES = 4 << 20,
    NETWORK_PIECE_BYTES = 1 << 20, /* it stays in the host's cache on its way through */
    ONE_SHOT_BYTES = 512 << 10,    /* about what a PCIe link carries in the time of two of the ring's steps */
};

Collective all_reduce_for(int ranks, bool across_hosts, size_t bytes) {
    (void)ranks;
    if (across_hosts) return ALL_REDUCE_HOSTS;
    return bytes <= ONE_SHOT_BYTES ? ALL_REDUCE_ONE_SHOT : ALL_REDUCE_TWO_SHOT;
}

static void all_gather(Rank *me, Buffer buffer) {
    if (me->communicator->staged_gather) staged_all_gather(me, me->communicator->staged_gather, buffer);
    else ring_all_gather(me, buffer);
}

void collective_run(Rank *me, Collective collective, Buffer buffer) {
    const Communicator *communicator = me->communicator;
    switch (collective) {
    case ALL_REDUCE_RING: ring_all_reduce(me, buffer); break;
    case ALL_REDUCE_TWO_SHOT:
        ring_reduce_scatter(me, buffer);
        all_gather(me, buffer);
        break;
    case ALL_REDUCE_ONE_SHOT: one_shot_all_reduce(me, communicator->one_shot, buffer); break;
    case ALL_REDUCE_HOSTS: hosts_all_reduce(me, communicator->hosts, buffer); break;
    case REDUCE_SCATTER: ring_reduce_scatter(me, buffer); break;
    case ALL_GATHER: all_gather(me, buffer); break;
    case REDUCE_TO_CHIEF:
        if (devices_span_hosts(communicator->devices)) hosts_reduce(me, communicator->hosts, buffer);
        else star_reduce(me, buffer);
        break;
    case BROADCAST_FROM_CHIEF:
        if (devices_span_hosts(communicator->devices)) hosts_broadcast(me, communicator->hosts, buffer);
        else star_broadcast(me, buffer);
        break;
    case COLLECTIVE_KINDS: break;
    }
}

Rank *communicator_rank(Communicator *communicator, int index) { return &communicator->ranks[index]; }

static size_t most(size_t a, size_t b) { return a > b ? a : b; }

static size_t gathered_bytes(const CommunicatorSpec *spec) {
    return most(spec->largest_bytes[ALL_REDUCE_TWO_SHOT], spec->largest_bytes[ALL_GATHER]);
}

static size_t piece_bytes_for(const DeviceSet *devices, const CommunicatorSpec *spec) {
    if (spec->piece_bytes) return (size_t)round_up((int64_t)spec->piece_bytes, VECTOR_BYTES);
    return devices_span_processes(devices) || devices_span_hosts(devices) ? NETWORK_PIECE_BYTES : DEFAULT_PIECE_BYTES;
}

static bool chief_maps_all(const Group *world) {
    for (int rank = CHIEF + 1; rank < world->size; rank++)
        if (!group_maps(world, CHIEF, rank) || !group_maps(world, rank, CHIEF)) return false;
    return world->size > 1 && world->size <= MAX_SUMMED_ARRAYS;
}

static bool connect_groups(Communicator *communicator, const CommunicatorSpec *spec, Error *error) {
    const DeviceSet *devices = communicator->devices;
    const size_t *largest = spec->largest_bytes;
    size_t ring_bytes = most(gathered_bytes(spec), most(largest[ALL_REDUCE_RING], largest[REDUCE_SCATTER]));
    size_t chief_bytes = most(largest[REDUCE_TO_CHIEF], largest[BROADCAST_FROM_CHIEF]);
    GroupSizes by_host = {largest[ALL_REDUCE_HOSTS], devices_span_hosts(devices) ? chief_bytes : 0};
    size_t star_bytes = devices_span_hosts(devices) ? 0 : chief_bytes;

    GroupSizes sizes = {ring_bytes, most(star_bytes, largest[ALL_REDUCE_ONE_SHOT])};
    Group *world = communicator->world = group_create_world(devices, piece_bytes_for(devices, spec), sizes);
    if (by_host.ring_bytes || by_host.star_bytes) communicator->hosts = hosts_lay_out(world, by_host);
    for (Group *group = world; group; group = group->next) group_map(group, spec->transport);

    if (largest[ALL_REDUCE_ONE_SHOT] && chief_maps_all(world)) {
        communicator->one_shot = one_shot_create(devices, largest[ALL_REDUCE_ONE_SHOT], error);
        if (!communicator->one_shot) return false;
        group_resize_star(world, star_bytes);
    }
    for (Group *group = world; group; group = group->next)
        if (!group_connect(group, spec->transport, error)) return false;
    if (gathered_bytes(spec)) communicator->staged_gather = staged_gather_create(world);
    return true;
}

static bool open_ranks(Communicator *communicator, Error *error) {
    const DeviceSet *devices = communicator->devices;
    size_t slot_bytes = 0;
    for (const Group *group = communicator->world; group; group = group->next)
        for (const Pipe *pipe = group->pipes; pipe < group_pipes_end(group); pipe++)
            slot_bytes = most(slot_bytes, pipe->slot_bytes);

    Span own = devices_own(devices);
    for (int index = own.first; index < own.end; index++) {
        Rank *rank = &communicator->ranks[index];
        const Device *device = &devices->items[index];
        *rank = (Rank){.communicator = communicator, .group = communicator->world, .device = device, .index = index};
        device_enter(device);
        if (!rank_open(rank, slot_bytes, error)) return false;
        if (devices_span_processes(devices)) rank->proxy = proxy_start(device);
    }
    return true;
}

Communicator *communicator_create(const DeviceSet *devices, const CommunicatorSpec *spec, Error *error) {
    Communicator *communicator = NEW(Communicator, 1);
    communicator->devices = devices;
    if (connect_groups(communicator, spec, error) && open_ranks(communicator, error)) return communicator;
    communicator_free(communicator);
    return NULL;
}

void communicator_free(Communicator *communicator) {
    if (!communicator) return;
    Rank *ranks = communicator->ranks, *end = ranks + communicator->devices->count;
    for (Rank *rank = ranks; rank < end; rank++) proxy_stop(rank->proxy);
    for (Rank *rank = ranks; rank < end; rank++) {
        if (!rank->device) continue;
        device_enter(rank->device);
        stream_wait(rank->stream);
    }
    one_shot_free(communicator->one_shot);
    staged_gather_free(communicator->staged_gather);
    groups_free(communicator->world);
    for (Rank *rank = ranks; rank < end; rank++) {
        if (!rank->device) continue;
        device_enter(rank->device);
        rank_close(rank);
    }
    free(communicator->hosts);
    free(communicator);
}

static bool uses(const Communicator *communicator, Transport transport) {
    for (const Group *group = communicator->world; group; group = group->next)
        for (const Pipe *pipe = group->pipes; pipe < group_pipes_end(group); pipe++)
            if (pipe->slot_bytes && pipe->edge.transport == transport) return true;
    return false;
}

const char *communicator_route(const Communicator *communicator) {
    bool peer = uses(communicator, VIA_PEER), host = uses(communicator, VIA_HOST);
    if (uses(communicator, VIA_NETWORK)) return peer ? "over peer copies and MPI" : "through the host and MPI";
    if (host) return peer || communicator->one_shot ? "partly through the host" : "through the host";
    return peer ? "over peer copies" : "over peer mappings";
}

size_t communicator_device_bytes(const Communicator *communicator) {
    size_t largest = 0;
    for (int index = 0; index < communicator->devices->count; index++) {
        size_t bytes = communicator->ranks[index].arena.capacity_bytes;
        for (const Group *group = communicator->world; group; group = group->next)
            for (const Pipe *pipe = group->pipes; pipe < group_pipes_end(group); pipe++)
                if (pipe->edge.to->index == index) bytes += pipe->arena.capacity_bytes;
        largest = most(largest, bytes);
    }
    return largest;
}
