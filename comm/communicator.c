/* A communicator's life: setting up what its collectives need, and checking what its links have delivered. */
#include "comm/communicator.h"

#include "base/heap.h"
#include "comm/ranks/roster.h"
#include "runtime/stream.h"

#include <string.h>

enum {
    DEFAULT_PIECE_BYTES = 4 << 20,
    NETWORK_PIECE_BYTES = 1 << 20, /* it stays in the host's cache on its way through */
};

Rank *communicator_rank(Communicator *communicator, int index) { return &communicator->ranks[index]; }

Rank *rank_in_line(const Rank *me) { return &me->communicator->in_line->ranks[me->index]; }

static bool is_in_line(const CommunicatorSpec *spec) { return spec->in_line_streams != NULL; }

static size_t most(size_t a, size_t b) { return a > b ? a : b; }

static size_t gathered_bytes(const CommunicatorSpec *spec) {
    return most(spec->largest_bytes[ALL_REDUCE_TWO_SHOT], spec->largest_bytes[ALL_GATHER]);
}

static size_t piece_bytes_for(const DeviceSet *devices, const CommunicatorSpec *spec) {
    if (spec->piece_bytes) return (size_t)round_up((int64_t)spec->piece_bytes, VECTOR_BYTES);
    return devices_span_processes(devices) || devices_span_hosts(devices) ? NETWORK_PIECE_BYTES : DEFAULT_PIECE_BYTES;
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
    for (Group *group = world; group; group = group->next)
        if (!group_connect(group, spec, is_in_line(spec), error)) return false;
    if (gathered_bytes(spec)) communicator->staged_gather = staged_gather_create(world);
    return true;
}

static bool uses(const Communicator *communicator, Transport transport) {
    for (const Group *group = communicator->world; group; group = group->next)
        for (const Pipe *pipe = group->pipes; pipe < group_pipes_end(group); pipe++)
            if (pipe->slot_bytes && pipe->edge.transport == transport) return true;
    return false;
}

static bool read_ordering(const CommunicatorSpec *spec, Ordering *ordering, Error *error) {
    const char *word = getenv("RINGTRAIN_COLLECTIVES");
    *ordering = spec->ordering;
    if (*ordering != ORDERED_BY_FASTEST || !word || !*word) return true;
    if (strcmp(word, "kernels") == 0) *ordering = ORDERED_BY_GPU;
    else if (strcmp(word, "copies") == 0) *ordering = ORDERED_BY_HOST;
    else return fail(error, "RINGTRAIN_COLLECTIVES: '%s' is neither kernels nor copies", word);
    return true;
}

/* A kernel that waits for PCIe slows the kernels beside it, which a copy engine does not, and timing it alone cannot
 * show that. So where large buffers overlap other work, the way through the host is left to the copies. */
enum { MOST_OVERLAPPED_STAGED_BYTES = 2 << 20 };

/* The mesh follows the pipes: if one of them goes through the host, a mapping is missing, faulty or slow. */
static bool open_mesh(Communicator *communicator, const CommunicatorSpec *spec, Error *error) {
    size_t largest_bytes = 0;
    for (Collective collective = 0; collective < COLLECTIVE_KINDS; collective++)
        if (has_kernels(collective)) largest_bytes = most(largest_bytes, spec->largest_bytes[collective]);
    if (!largest_bytes || spec->ordering == ORDERED_BY_HOST || !mesh_is_possible(communicator->devices)) return true;

    Mesh wanted = {.world = communicator->world, .staged = uses(communicator, VIA_HOST), .precision = spec->precision};
    bool would_slow_others = wanted.staged && spec->overlapped && largest_bytes > MOST_OVERLAPPED_STAGED_BYTES;
    if (would_slow_others && spec->ordering != ORDERED_BY_GPU) return true;
    if (!wanted.staged && !mesh_map(communicator->devices)) return true;
    communicator->mesh = mesh_create(&wanted, largest_bytes, error);
    communicator->checked = communicator->mesh && communicator->mesh->checked;
    return communicator->mesh != NULL;
}

static bool open_ranks(Communicator *communicator, const CommunicatorSpec *spec, Error *error) {
    const DeviceSet *devices = communicator->devices;
    size_t slot_bytes = 0;
    for (const Group *group = communicator->world; group; group = group->next)
        for (const Pipe *pipe = group->pipes; pipe < group_pipes_end(group); pipe++) {
            slot_bytes = most(slot_bytes, pipe->slot_bytes);
            communicator->checked |= pipe->slot_bytes && edge_is_checked(&pipe->edge);
        }

    Span own = devices_own(devices);
    for (int index = own.first; index < own.end; index++) {
        Rank *rank = &communicator->ranks[index];
        const Device *device = &devices->items[index];
        *rank = (Rank){.communicator = communicator,
                       .group = communicator->world,
                       .device = device,
                       .index = index,
                       .precision = spec->precision};
        if (is_in_line(spec)) rank->stream = spec->in_line_streams[index];
        device_enter(device);
        if (!rank_open(rank, slot_bytes, communicator->checked, error)) return false;
        if (devices_span_processes(devices) && !is_in_line(spec)) rank->proxy = proxy_start(device);
    }
    return true;
}

static Communicator *create_one(const DeviceSet *devices, const CommunicatorSpec *spec, Error *error) {
    Communicator *communicator = NEW(Communicator, 1);
    communicator->devices = devices;
    if (connect_groups(communicator, spec, error) && open_mesh(communicator, spec, error) &&
        open_ranks(communicator, spec, error) && choose_orderings(communicator, spec, error))
        return communicator;
    communicator_free(communicator);
    return NULL;
}

Communicator *communicator_create(const DeviceSet *devices, const CommunicatorSpec *spec, Error *error) {
    CommunicatorSpec own = *spec;
    own.in_line_streams = NULL;
    if (!read_ordering(spec, &own.ordering, error)) return NULL;
    Communicator *communicator = create_one(devices, &own, error);
    if (!communicator || !spec->in_line_bytes) return communicator;

    CommunicatorSpec in_line = {.largest_bytes[ALL_REDUCE_ONE_SHOT] = spec->in_line_bytes,
                                .transport = spec->transport,
                                .ordering = own.ordering,
                                .in_line_streams = spec->in_line_streams};
    communicator->in_line = create_one(devices, &in_line, error);
    if (communicator->in_line) return communicator;
    communicator_free(communicator);
    return NULL;
}

void communicator_free(Communicator *communicator) {
    if (!communicator) return;
    communicator_free(communicator->in_line);
    Rank *ranks = communicator->ranks, *end = ranks + communicator->devices->count;
    for (Rank *rank = ranks; rank < end; rank++) proxy_stop(rank->proxy);
    for (Rank *rank = ranks; rank < end; rank++) {
        if (!rank->device) continue;
        device_enter(rank->device);
        stream_wait(rank->stream);
    }
    mesh_free(communicator->mesh);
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

void communicator_register(Communicator *communicator, void *const *data, size_t bytes) {
    for (; communicator; communicator = communicator->in_line)
        if (communicator->mesh) mesh_register(communicator->mesh, data, bytes);
}

void communicator_unregister_all(Communicator *communicator) {
    for (; communicator; communicator = communicator->in_line)
        if (communicator->mesh) mesh_unregister_all(communicator->mesh);
}

static Ledger read_ledger(const Rank *rank) {
    Ledger ledger;
    proxy_await_all(rank->proxy);
    device_enter(rank->device);
    stream_download(rank->stream, &ledger, rank->ledger, sizeof ledger);
    return ledger;
}

static bool is_balanced(const Ledger *ledgers, int ranks, int receiver) {
    uint64_t sent = 0;
    for (int sender = 0; sender < ranks; sender++) sent += ledgers[sender].sent[receiver] + ledgers[sender].sent_to_all;
    return sent == ledgers[receiver].received;
}

bool communicator_verify(Communicator *communicator, Error *error) {
    if (!communicator) return true;
    const DeviceSet *devices = communicator->devices;
    Span own = devices_own(devices);
    Ledger ledgers[MAX_DEVICES] = {0};
    for (int rank = own.first; communicator->checked && rank < own.end; rank++)
        ledgers[rank] = read_ledger(&communicator->ranks[rank]);
    roster_gather(devices, ledgers, sizeof *ledgers);
    for (int rank = 0; rank < devices->count; rank++)
        if (!is_balanced(ledgers, devices->count, rank))
            return fail_run(error,
                            "a peer link into worker %d (GPU %s) has delivered wrong data, so the sums since the last "
                            "check are wrong. Use --transport host on this machine",
                            rank, devices->items[rank].pci_address);
    return communicator_verify(communicator->in_line, error);
}

const char *communicator_route(const Communicator *communicator) {
    bool peer = uses(communicator, VIA_PEER), host = uses(communicator, VIA_HOST);
    if (uses(communicator, VIA_IPC)) return uses(communicator, VIA_NETWORK) ? "over CUDA IPC and MPI" : "over CUDA IPC";
    if (uses(communicator, VIA_NETWORK)) return peer ? "over peer copies and MPI" : "through the host and MPI";
    if (host) return peer ? "partly through the host" : "through the host";
    return communicator->mesh ? "over peer mappings" : "over peer copies";
}

size_t communicator_device_bytes(const Communicator *communicator) {
    size_t largest = 0;
    for (int index = 0; index < communicator->devices->count; index++) {
        size_t bytes = communicator->ranks[index].arena.capacity_bytes;
        if (communicator->mesh) bytes += communicator->mesh->ranks[index].arena.capacity_bytes;
        for (const Group *group = communicator->world; group; group = group->next)
            for (const Pipe *pipe = group->pipes; pipe < group_pipes_end(group); pipe++)
                if (pipe->edge.to->index == index) bytes += pipe->arena.capacity_bytes;
        largest = most(largest, bytes);
    }
    return largest + (communicator->in_line ? communicator_device_bytes(communicator->in_line) : 0);
}
