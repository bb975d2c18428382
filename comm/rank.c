/* Five waits order everything that the ring does, and each says what goes wrong without it. Three belong to a piece:
 *
 *     sender's send stream    wait received, wait freed, put, record filled             wait freed, put ...
 *                                                                   |                     ^
 *                                                                   v                     |
 *     receiver's stream                                      wait filled, get, add, record freed
 */
#include "comm/rank.h"

#include "cu/reduce.h"
#include "runtime/stream.h"
#include "runtime/trace.h"

#include <assert.h>

void edge_put(const Edge *edge, void *slot, const void *data, size_t bytes, CUstream stream) {
    if (edge_is_staged(edge)) CU(cuMemcpyDtoHAsync(slot, address_of(data), bytes, stream));
    else
        CU(cuMemcpyPeerAsync(address_of(slot), edge->to->context, address_of(data), edge->from->context, bytes,
                             stream));
}

const void *edge_get(const Edge *edge, const void *slot, void *landing, size_t bytes, CUstream stream) {
    if (!edge_is_staged(edge)) return slot;
    CU(cuMemcpyHtoDAsync(address_of(landing), slot, bytes, stream));
    return landing;
}

CUstream rank_stream(const Rank *me) { return me->stream; }
Proxy *rank_proxy(const Rank *me) { return me->proxy; }

/* A copy and an add are planned for each power of two, so that every piece finds a grid of about its size. */
static int size_class(size_t bytes) {
    int power = 0;
    while ((sizeof(float) << power) < bytes) power++;
    return power;
}

static Program *load_kernels(const Device *device, size_t piece_bytes, Error *error) {
    LaunchList list = {.target = device->target};
    for (int power = 0; power <= size_class(piece_bytes); power++) {
        reduce_launch(&list, &(ReduceArgs){.count = 1U << power});
        reduce_launch(&list, &(ReduceArgs){.count = 1U << power, .add = true});
    }
    Program *kernels = program_load(device, &list, error);
    launch_list_free(&list);
    return kernels;
}

static void reduce(Rank *me, void *to, const void *from, size_t bytes, bool add) {
    ReduceArgs args = {.to = to, .from = from, .count = (uint32_t)(bytes / sizeof(float)), .add = add};
    program_run_with(me->kernels, 2 * size_class(bytes) + add, &args, me->stream);
}

bool rank_open(Rank *me, size_t piece_bytes, Error *error) {
    me->stream = stream_create(true);
    me->send_stream = stream_create(true);
    trace_stream(me->stream, "exchange");
    trace_stream(me->send_stream, "send");
    me->handover = event_create();
    if (piece_bytes == 0) return true;
    arena_take(&me->arena, piece_bytes);
    if (!arena_commit(&me->arena, error)) return false;
    me->landing = arena_take(&me->arena, piece_bytes);
    me->kernels = load_kernels(me->device, piece_bytes, error);
    return me->kernels != NULL;
}

void rank_close(Rank *me) {
    program_free(me->kernels);
    arena_release(&me->arena);
    CU(cuEventDestroy(me->handover));
    CU(cuStreamDestroy(me->send_stream));
    CU(cuStreamDestroy(me->stream));
}

void rank_begin(Rank *me) {
    CU(cuEventRecord(me->handover, me->stream));
    CU(cuStreamWaitEvent(me->send_stream, me->handover, 0)); /* or it sends values that are not computed yet */
    for (int slot = 0; slot < PIPE_SLOTS; slot++) me->received[slot] = NULL;
}

static void take(Rank *me, Receipt receipt) {
    size_t bytes = buffer_bytes(receipt.piece.buffer);
    const Edge *edge = &receipt.pipe->edge;
    Slot *slot = &receipt.pipe->slots[receipt.piece.slot];
    void *place = receipt.piece.buffer.data;

    handoff_await(&slot->handoff, edge->to->index);
    CU(cuStreamWaitEvent(me->stream, slot->filled, 0)); /* or it reads the slot too early */
    const void *arrived = edge_get(edge, slot->memory, receipt.add ? me->landing : place, bytes, me->stream);
    if (arrived != place) reduce(me, place, arrived, bytes, receipt.add);
    CU(cuEventRecord(slot->freed, me->stream));
    handoff_pass(&slot->handoff, edge->from->index);
    me->received[receipt.piece.slot] = slot->freed;
}

/* A piece from another process is taken only when its slot is needed again, so that all slots travel at once. */
static void take_expected(Rank *me, int slot) {
    if (me->expected[slot].pipe) take(me, me->expected[slot]);
    me->expected[slot].pipe = NULL;
}

static void receive(Rank *me, Receipt receipt) {
    size_t bytes = buffer_bytes(receipt.piece.buffer);
    if (bytes == 0) return;
    int slot = receipt.piece.slot;
    take_expected(me, slot);
    if (receipt.pipe->edge.from->remote) {
        pipe_expect_remote(&receipt.pipe->edge, &receipt.pipe->slots[slot], bytes);
        me->expected[slot] = receipt;
    } else take(me, receipt);
}

void rank_receive(Rank *me, Pipe *pipe, Piece piece) { receive(me, (Receipt){pipe, piece, .add = false}); }
void rank_receive_add(Rank *me, Pipe *pipe, Piece floats) { receive(me, (Receipt){pipe, floats, .add = true}); }

void rank_send(Rank *me, Pipe *pipe, Piece piece) {
    size_t bytes = buffer_bytes(piece.buffer);
    if (bytes == 0) return;
    assert(bytes <= pipe->slot_bytes);
    const Edge *edge = &pipe->edge;
    Slot *slot = &pipe->slots[piece.slot];
    take_expected(me, piece.slot);
    CUevent received = me->received[piece.slot];

    if (received) CU(cuStreamWaitEvent(me->send_stream, received, 0)); /* or it passes on what has not arrived */
    handoff_await(&slot->handoff, edge->from->index);
    CU(cuStreamWaitEvent(me->send_stream, slot->freed, 0)); /* or it overwrites the piece before this one */
    edge_put(edge, slot->memory, piece.buffer.data, bytes, me->send_stream);
    CU(cuEventRecord(slot->filled, me->send_stream));
    handoff_pass(&slot->handoff, edge->to->index);
    if (edge->to->remote) pipe_send_remote(edge, slot, bytes);
}

void rank_end(Rank *me) {
    for (int slot = 0; slot < PIPE_SLOTS; slot++) take_expected(me, slot);
    CU(cuEventRecord(me->handover, me->send_stream));
    CU(cuStreamWaitEvent(me->stream, me->handover, 0)); /* or the caller overwrites what is still being sent */
}
