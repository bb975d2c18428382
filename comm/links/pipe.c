#include "comm/links/pipe.h"

#include "runtime/stream.h"

typedef struct {
    Pipe *items;
    int count;
} Pipes;

static bool is_open(const Pipe *pipe) { return pipe->slots[0].filled != NULL; }

/* Of a pipe between processes, the end that is here also keeps what the other would. */
static const Device *sender_of(const Pipe *pipe) { return pipe->edge.from->remote ? pipe->edge.to : pipe->edge.from; }
static const Device *receiver_of(const Pipe *pipe) { return pipe->edge.to->remote ? pipe->edge.from : pipe->edge.to; }

/* On the sender's own thread, which runs near its GPU: pinned memory then lies on that NUMA node. */
static void pin_slots(const Device *device, void *shared) {
    const Pipes *pipes = shared;
    for (Pipe *pipe = pipes->items; pipe < pipes->items + pipes->count; pipe++) {
        if (!is_open(pipe) || sender_of(pipe)->index != device->index || !edge_is_staged(&pipe->edge)) continue;
        char *memory = pinned_alloc(PIPE_SLOTS * pipe->slot_bytes);
        for (int i = 0; i < PIPE_SLOTS; i++) pipe->slots[i].memory = memory + i * pipe->slot_bytes;
    }
}

static void take_slots(Pipe *pipe) {
    for (int i = 0; i < PIPE_SLOTS; i++) pipe->slots[i].memory = arena_take(&pipe->arena, pipe->slot_bytes);
}

static bool open_pipe(Pipe *pipe, Error *error) {
    for (Slot *slot = pipe->slots; slot < pipe->slots + PIPE_SLOTS; slot++) {
        handoff_init(&slot->handoff, pipe->edge.from->index);
        handoff_init(&slot->notice_sent, sender_of(pipe)->index);
        if (pipe->shared) slot->memory = pipe->shared + (size_t)(slot - pipe->slots) * pipe->slot_bytes;
        device_enter(sender_of(pipe));
        slot->filled = event_create();
        device_enter(receiver_of(pipe));
        slot->freed = event_create();
    }
    if (pipe->edge.transport != VIA_PEER) return true;
    take_slots(pipe);
    if (!arena_commit(&pipe->arena, error)) return false;
    take_slots(pipe);
    return true;
}

bool pipes_open(const DeviceSet *devices, Pipe *pipes, int count, Error *error) {
    for (int i = 0; i < count; i++)
        if (pipes[i].slot_bytes && !open_pipe(&pipes[i], error)) return false;
    devices_run(devices, pin_slots, &(Pipes){pipes, count});
    return true;
}

static void close_pipe(Pipe *pipe) {
    for (int i = 0; pipe->edge.to->remote && i < PIPE_SLOTS; i++)
        handoff_await(&pipe->slots[i].handoff, pipe->edge.from->index); /* its last piece may still be leaving */
    for (int i = 0; i < PIPE_SLOTS; i++) handoff_await(&pipe->slots[i].notice_sent, sender_of(pipe)->index);
    device_enter(sender_of(pipe));
    if (edge_is_staged(&pipe->edge)) pinned_free(pipe->slots[0].memory);
    for (int i = 0; i < PIPE_SLOTS; i++) CU(cuEventDestroy(pipe->slots[i].filled));
    device_enter(receiver_of(pipe));
    for (int i = 0; i < PIPE_SLOTS; i++) CU(cuEventDestroy(pipe->slots[i].freed));
    for (int i = 0; i < PIPE_SLOTS; i++) handoff_destroy(&pipe->slots[i].handoff);
    for (int i = 0; i < PIPE_SLOTS; i++) handoff_destroy(&pipe->slots[i].notice_sent);
    if (pipe->shared) pipe_unshare(pipe);
    arena_release(&pipe->arena);
    *pipe = (Pipe){.edge = pipe->edge, .slot_bytes = pipe->slot_bytes, .channel = pipe->channel};
}

void pipes_close(Pipe *pipes, int count) {
    for (int i = 0; i < count; i++)
        if (is_open(&pipes[i])) close_pipe(&pipes[i]);
}
