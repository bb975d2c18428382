#include "comm/mesh.h"

#include "base/heap.h"

enum { PINNED_ALIGNMENT = 4096 };

/* Contexts that share a card take turns on it, so one that waited on the GPU would keep the other from running. */
bool mesh_is_possible(const DeviceSet *devices) {
    if (devices->count < 2 || devices->count > MAX_PEERS) return false;
    if (devices_span_processes(devices) || devices_span_hosts(devices)) return false;
    for (const Device *a = devices->items; a < devices->items + devices->count; a++)
        for (const Device *b = devices->items; b < a; b++)
            if (devices_share_card(a, b) && !(a->slice && b->slice)) return false;
    return true;
}

bool mesh_map(const DeviceSet *devices) {
    const Device *first = devices->items, *end = first + devices->count;
    for (const Device *from = first; from < end; from++)
        for (const Device *to = first; to < end; to++)
            if (device_mapping(from, to) != MAPPING_WORKS) return false;
    for (const Device *from = first; from < end; from++) {
        device_enter(from);
        for (const Device *to = first; to < end; to++)
            if (!device_map_peer(from, to)) return false;
    }
    return true;
}

static size_t mailbox_bytes(int ranks) {
    return (size_t)round_up((int64_t)(offsetof(Mailbox, inbox) + (size_t)ranks * sizeof((Mailbox *)NULL)->inbox[0]),
                            PINNED_ALIGNMENT);
}

static void lay_out_rank(const Mesh *mesh, MeshRank *rank, int index) {
    int ranks = mesh->world->size;
    rank->peers.rounds = arena_take(&rank->arena, FLAG_ROWS * sizeof(uint32_t));
    if (!mesh->staged) rank->peers.mailboxes[index] = arena_take(&rank->arena, mailbox_bytes(ranks));
}

static bool load_kernels(const Mesh *mesh, MeshRank *rank, const Device *device, Error *error) {
    int ranks = mesh->world->size;
    uint64_t unused = 0;
    SumArgs sum = {.source_count = ranks, .checked_count = mesh->checked ? ranks : 0, .precision = mesh->precision};
    LaunchList list = {.target = device->target};
    sum.target_count = 1;
    sum_launch(&list, &sum);
    sum.target_count = ranks;
    sum_launch(&list, &sum);
    sum_launch(&list, &(SumArgs){.source_count = 1, .target_count = ranks - 1});
    sum_launch(&list, &(SumArgs){.source_count = 1, .target_count = 1});
    part_checksum_launch(&list, &(PartChecksumArgs){0});
    barrier_launch(&list, &rank->peers);
    one_shot_launch(
        &list,
        &(OneShotArgs){.peers = rank->peers, .sent = mesh->checked ? &unused : NULL, .precision = mesh->precision});
    rank->one_shot_launches = list.count - ONE_SHOT;
    rank->kernels = program_load(device, &list, error);
    launch_list_free(&list);
    return rank->kernels != NULL;
}

static bool open_rank(Mesh *mesh, int index, Error *error) {
    const Device *device = mesh->world->members[index];
    MeshRank *rank = &mesh->ranks[index];
    rank->peers = (Peers){.watch = (FlagWatch *)mesh->pinned, .rank = index, .ranks = mesh->world->size};
    device_enter(device);
    lay_out_rank(mesh, rank, index);
    if (!arena_commit(&rank->arena, error)) return false;
    lay_out_rank(mesh, rank, index);
    return load_kernels(mesh, rank, device, error);
}

/* On the first rank's thread, so that it lies on that GPU's NUMA node. */
static void pin_memory(const Device *device, void *shared) {
    _Static_assert(sizeof(FlagWatch) <= PINNED_ALIGNMENT, "the watch has one page");
    Mesh *mesh = shared;
    if (device->index != 0) return;
    size_t ranks = (size_t)mesh->world->size;
    size_t flag_bytes = PINNED_ALIGNMENT + (mesh->staged ? ranks * mailbox_bytes((int)ranks) : 0);
    mesh->pinned = pinned_alloc(flag_bytes + 2 * ranks * ranks * mesh->piece_bytes);
    mesh->stages = mesh->pinned + flag_bytes;
    for (size_t i = 0; i < flag_bytes; i++) mesh->pinned[i] = 0;
}

Mesh *mesh_create(const Mesh *spec, size_t largest_bytes, Error *error) {
    Mesh *mesh = NEW(Mesh, 1);
    *mesh = *spec;
    const Group *world = mesh->world;
    int ranks = world->size;
    for (int rank = 1; rank < ranks; rank++)
        mesh->checked |= !mesh->staged && !devices_share_card(world->members[0], world->members[rank]);
    for (int rank = 0; rank < ranks; rank++) {
        handoff_init(&mesh->arrivals[rank], rank);
        for (int other = 0; other < rank; other++)
            mesh->shares_card |= devices_share_card(world->members[other], world->members[rank]);
    }
    if (mesh->staged) {
        int64_t bytes = smaller((int64_t)largest_bytes, 2 * (int64_t)world->piece_bytes);
        mesh->piece_bytes = (size_t)round_up(divide_up(bytes, ranks), VECTOR_BYTES);
    }
    devices_run(world->devices, pin_memory, mesh);
    watchdog_watch_flags(&mesh->watch, (FlagWatch *)mesh->pinned);

    for (int rank = 0; rank < ranks; rank++)
        if (!open_rank(mesh, rank, error)) {
            mesh_free(mesh);
            return NULL;
        }
    for (int owner = 0; owner < ranks; owner++) {
        Mailbox *mailbox = mesh->ranks[owner].peers.mailboxes[owner];
        if (mesh->staged) mailbox = (Mailbox *)(mesh->pinned + PINNED_ALIGNMENT + owner * mailbox_bytes(ranks));
        for (int rank = 0; rank < ranks; rank++) mesh->ranks[rank].peers.mailboxes[owner] = mailbox;
    }
    return mesh;
}

void mesh_free(Mesh *mesh) {
    if (!mesh) return;
    watchdog_end(&mesh->watch);
    for (int rank = mesh->world->size - 1; rank >= 0; rank--) {
        device_enter(mesh->world->members[rank]);
        handoff_destroy(&mesh->arrivals[rank]);
        program_free(mesh->ranks[rank].kernels);
        arena_release(&mesh->ranks[rank].arena);
    }
    pinned_free(mesh->pinned);
    mesh_unregister_all(mesh);
    free(mesh);
}

void mesh_register(Mesh *mesh, void *const *data, size_t bytes) {
    MeshWindow *window = APPEND(mesh->windows, mesh->window_count);
    window->bytes = bytes;
    for (int rank = 0; rank < mesh->world->size; rank++) window->data[rank] = data[rank];
}

void mesh_unregister_all(Mesh *mesh) {
    free(mesh->windows);
    mesh->windows = NULL;
    mesh->window_count = 0;
}

const MeshWindow *mesh_window(const Mesh *mesh, int rank, Buffer buffer) {
    for (int i = 0; i < mesh->window_count; i++) {
        const MeshWindow *window = &mesh->windows[i];
        uintptr_t start = address_of(window->data[rank]), first = address_of(buffer.data);
        if (first >= start && first + buffer_bytes(buffer) <= start + window->bytes) return window;
    }
    return NULL;
}

void mesh_align(Mesh *mesh, int rank) {
    if (!mesh->shares_card) return;
    if (rank != CHIEF) {
        handoff_pass(&mesh->arrivals[rank], CHIEF);
        handoff_await(&mesh->arrivals[rank], rank);
        return;
    }
    for (int other = CHIEF + 1; other < mesh->world->size; other++) handoff_await(&mesh->arrivals[other], CHIEF);
    for (int other = CHIEF + 1; other < mesh->world->size; other++) handoff_pass(&mesh->arrivals[other], other);
}

void mesh_barrier(Rank *me, const Mesh *mesh, bool follows_kernel) {
    const MeshRank *own = &mesh->ranks[me->index];
    program_run_sized(own->kernels, BARRIER, &own->peers, 1, follows_kernel, me->stream);
}

/* A few blocks fill a PCIe link, and more would only hold SMs while they wait for it. */
static uint32_t blocks_for(const Rank *me, const Mesh *mesh, uint32_t words) {
    enum { STAGED_BLOCKS = 8 };
    uint32_t blocks = collective_blocks(me->device->target, words);
    return mesh->staged && blocks > STAGED_BLOCKS ? STAGED_BLOCKS : blocks;
}

void mesh_copy(Rank *me, const Mesh *mesh, void *to, const void *from, uint32_t words, CUstream stream) {
    SumArgs args = {.sources = {from}, .targets = {to}, .words = words, .source_count = 1, .target_count = 1};
    if (words)
        program_run_sized(mesh->ranks[me->index].kernels, COPY_ONE, &args, blocks_for(me, mesh, words), false, stream);
}

void mesh_launch(Rank *me, const Mesh *mesh, int kernel, const void *args, uint32_t words, bool follows_kernel) {
    program_run_sized(mesh->ranks[me->index].kernels, kernel, args, blocks_for(me, mesh, words), follows_kernel,
                      me->stream);
}

void mesh_one_shot(Rank *me, const Mesh *mesh, Buffer buffer) {
    const MeshRank *own = &mesh->ranks[me->index];
    OneShotArgs args = {.peers = own->peers,
                        .data = (uint32_t *)buffer.data,
                        .sent = mesh->checked ? me->ledger->sent : NULL,
                        .received = mesh->checked ? &me->ledger->received : NULL,
                        .words = buffer_words(buffer),
                        .precision = mesh->precision};
    for (int i = 0; i < own->one_shot_launches; i++)
        program_run_sized(own->kernels, ONE_SHOT + i, &args, one_shot_blocks(args.words), me->borrows_stream,
                          me->stream);
}
