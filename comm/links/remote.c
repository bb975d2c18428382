/* Pipes between processes. No event reaches across, so each end waits on the host for its own copy, while the other
 * slots travel. The MPI thread plays the far end, and holds a slot's handoff until a message has left or arrived.
 *
 *     network    sender -----> slot in pinned memory ~~ MPI ~~> slot in pinned memory -----> receiver
 *
 *     IPC        sender ---------------- through a mapping ----------------> slot on the receiver
 *                       ~~ "filled" ~~>                      <~~ "freed" ~~
 *
 * With CUDA IPC the receiver lends its slots to a process of the same host, and MPI carries only empty messages. */
#include "comm/links/pipe.h"

#include "base/heap.h"
#include "comm/ranks/roster.h"
#include "cu/random.h"
#include "runtime/stream.h"
#include "runtime/watchdog.h"

#include <string.h>

/* Two ranks may share several pipes, but they send in the same order as they receive, so one tag does for all. Slots
 * are freed in another order, so each has a tag for that. */
static int tag_of(const Pipe *pipe, const Slot *freed) {
    int kind = pipe->channel * (1 + PIPE_SLOTS) + (freed ? 1 + (int)(freed - pipe->slots) : 0);
    return FIRST_PIPE_TAG + (kind * MAX_DEVICES + pipe->edge.from->index) * MAX_DEVICES + pipe->edge.to->index;
}

static const Device *own_end(const Pipe *pipe) { return pipe->edge.from->remote ? pipe->edge.to : pipe->edge.from; }
static const Device *far_end(const Pipe *pipe) { return pipe->edge.from->remote ? pipe->edge.from : pipe->edge.to; }

/* The slot is this end's again once the message is through. */
static void submit(const Pipe *pipe, Slot *slot, MessageKind kind, int tag, size_t bytes) {
    slot->message = (Message){.kind = kind,
                              .process = far_end(pipe)->process,
                              .tag = tag,
                              .data = bytes ? slot->memory : NULL,
                              .bytes = bytes,
                              .handoff = &slot->handoff,
                              .owner = own_end(pipe)->index};
    message_submit(&slot->message);
}

static void notify(const Pipe *pipe, Slot *slot, int tag) {
    handoff_await(&slot->notice_sent, own_end(pipe)->index);
    handoff_pass(&slot->notice_sent, far_end(pipe)->index);
    slot->notice = (Message){.kind = MESSAGE_SEND,
                             .process = far_end(pipe)->process,
                             .tag = tag,
                             .handoff = &slot->notice_sent,
                             .owner = own_end(pipe)->index};
    message_submit(&slot->notice);
}

void pipe_send_remote(const Pipe *pipe, Slot *slot, size_t bytes) {
    event_wait(slot->filled);
    if (pipe->edge.transport == VIA_NETWORK) {
        submit(pipe, slot, MESSAGE_SEND, tag_of(pipe, NULL), bytes);
        return;
    }
    notify(pipe, slot, tag_of(pipe, NULL));
    submit(pipe, slot, MESSAGE_RECEIVE, tag_of(pipe, slot), 0);
}

void pipe_expect_remote(const Pipe *pipe, Slot *slot, size_t bytes) {
    if (pipe->edge.transport == VIA_NETWORK) event_wait(slot->freed);
    submit(pipe, slot, MESSAGE_RECEIVE, tag_of(pipe, NULL), pipe->edge.transport == VIA_NETWORK ? bytes : 0);
}

void pipe_free_remote(const Pipe *pipe, Slot *slot) {
    if (pipe->edge.transport == VIA_NETWORK) return;
    event_wait(slot->freed);
    notify(pipe, slot, tag_of(pipe, slot));
}

/* Setting up IPC takes three rounds, after each of which all processes compare notes: the receiver offers its slots,
 * the sender maps them and writes a pattern, and the receiver checks that. A pipe that fails goes over the network. */

typedef struct {
    CUipcMemHandle handle;
    uint64_t pattern_key;
    bool going_well;
} Note;

enum { PATTERN_BYTES = 64 << 10 };

/* The driver carves smaller allocations out of shared blocks, and a handle would stand for the whole block. */
enum { LEAST_SHARED_BYTES = 2 << 20 };

static void make_pattern(uint64_t key, uint64_t *pattern) {
    for (size_t i = 0; i < PATTERN_BYTES / sizeof *pattern; i++) pattern[i] = random_draw(key, i);
}

static bool offer_slots(Pipe *pipe, Note *note) {
    Error unused;
    arena_take(&pipe->arena, (size_t)larger((int64_t)(PIPE_SLOTS * pipe->slot_bytes), LEAST_SHARED_BYTES));
    if (!provider->driver.cuIpcGetMemHandle || !arena_commit(&pipe->arena, &unused)) return false;
    pipe->shared = pipe->arena.allocation;
    note->pattern_key = random_draw(address_of(pipe->shared), (uint64_t)(1e9 * wall_seconds()));
    return provider->driver.cuIpcGetMemHandle(&note->handle, address_of(pipe->shared)) == CUDA_SUCCESS;
}

static bool map_slots(Pipe *pipe, const Note *offer) {
    CUdeviceptr mapped = 0;
    if (provider->driver.cuIpcOpenMemHandle(&mapped, offer->handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) != CUDA_SUCCESS)
        return false;
    pipe->shared = (char *)(uintptr_t)mapped;

    Error unused;
    Arena source = {0};
    arena_take(&source, PATTERN_BYTES);
    if (!arena_commit(&source, &unused)) return false;
    uint64_t pattern[PATTERN_BYTES / sizeof(uint64_t)];
    make_pattern(offer->pattern_key, pattern);
    CUstream stream = stream_create(false);
    stream_upload(stream, source.base, pattern, PATTERN_BYTES);
    CU(cuMemcpyDtoDAsync(mapped, address_of(source.base), PATTERN_BYTES, stream));
    CU_WAIT(cuStreamSynchronize(stream), "a first copy into another rank's GPU, which --transport host would avoid");
    CU(cuStreamDestroy(stream));
    arena_release(&source);
    return true;
}

static bool pattern_arrived(const Pipe *pipe, const Note *offer) {
    uint64_t want[PATTERN_BYTES / sizeof(uint64_t)], got[PATTERN_BYTES / sizeof(uint64_t)];
    make_pattern(offer->pattern_key, want);
    CUstream stream = stream_create(false);
    stream_download(stream, got, pipe->shared, PATTERN_BYTES);
    CU(cuStreamDestroy(stream));
    if (memcmp(got, want, PATTERN_BYTES) == 0) return true;
    const Edge *edge = &pipe->edge;
    warning(
        "IPC copies from worker %d (GPU %s) to worker %d (GPU %s) deliver wrong data; going through the host instead",
        edge->from->index, edge->from->pci_address, edge->to->index, edge->to->pci_address);
    return false;
}

void pipe_unshare(Pipe *pipe) {
    if (pipe->edge.to->remote && pipe->shared) CU(cuIpcCloseMemHandle(address_of(pipe->shared)));
    arena_release(&pipe->arena);
    pipe->shared = NULL;
}

/* No probe has tried a mapping between processes, so unasked it is used only where it cannot lie or be slow. */
static bool is_trusted(const Edge *edge) {
    if (devices_share_card(edge->from, edge->to)) return true;
    Machine *machine = provider->describe();
    bool linked = machine->nvswitch;
    for (int card = 0; card < machine->gpu_count; card++)
        linked |= machine->nvlinks[edge->to->card][card].count > 0 &&
                  strcmp(machine->gpus[card].pci_address, edge->from->pci_address) == 0;
    free(machine);
    return linked;
}

/* Each rank has a row of notes: on the pipe to each rank, and on the pipe from it. */
typedef struct {
    Note *notes;
    int ranks;
    bool anywhere;
} Setup;

static Note *senders_note(const Setup *setup, const Edge *edge) {
    return &setup->notes[2 * (edge->from->index * setup->ranks + edge->to->index)];
}

static Note *receivers_note(const Setup *setup, const Edge *edge) {
    return &setup->notes[2 * (edge->to->index * setup->ranks + edge->from->index) + 1];
}

typedef enum { ROUND_OFFER, ROUND_MAP, ROUND_CHECK, ROUND_SETTLE } Round;

static void take_round(const Setup *setup, Round round, Pipe *pipe) {
    const Edge *edge = &pipe->edge;
    Note *sender = senders_note(setup, edge), *receiver = receivers_note(setup, edge);
    device_enter(own_end(pipe));
    if (round == ROUND_OFFER && edge->from->remote)
        receiver->going_well = (setup->anywhere || is_trusted(edge)) && offer_slots(pipe, receiver);
    if (round == ROUND_MAP && edge->to->remote) sender->going_well = receiver->going_well && map_slots(pipe, receiver);
    if (round == ROUND_CHECK && edge->from->remote)
        receiver->going_well = sender->going_well && pattern_arrived(pipe, receiver);
    if (round == ROUND_SETTLE && receiver->going_well) pipe->edge.transport = VIA_IPC;
    if (round == ROUND_SETTLE && !receiver->going_well) pipe_unshare(pipe);
}

static bool any_processes_share_a_host(const DeviceSet *devices) {
    for (const Device *device = devices->items + 1; device < devices->items + devices->count; device++)
        if (device->host == device[-1].host && device->process != device[-1].process) return true;
    return false;
}

void pipes_share(const DeviceSet *devices, Pipe *pipes, int count, bool anywhere) {
    if (!any_processes_share_a_host(devices)) return;
    Setup setup = {NEW(Note, 2 * devices->count * devices->count), devices->count, anywhere};
    for (Round round = ROUND_OFFER; round <= ROUND_SETTLE; round++) {
        for (Pipe *pipe = pipes; pipe < pipes + count; pipe++)
            if (pipe->slot_bytes && !edge_is_own(&pipe->edge) && pipe->edge.from->host == pipe->edge.to->host)
                take_round(&setup, round, pipe);
        if (round != ROUND_SETTLE) roster_gather(devices, setup.notes, 2 * (size_t)devices->count * sizeof(Note));
    }
    free(setup.notes);
}
