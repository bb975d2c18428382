/* Five waits order everything that the ring does, and each says what goes wrong without it. Three belong to a piece:
 *
 *     sender's send stream    wait received, wait freed, put, record filled             wait freed, put ...
 *                                                                   |                     ^
 *                                                                   v                     |
 *     receiver's stream                                      wait filled, get, add, record freed
 */
#include "comm/rank.h"

#include "runtime/stream.h"
#include "runtime/trace.h"

#include <assert.h>

void edge_put(const Edge *edge, void *slot, const void *data, size_t bytes, CUstream stream) {
    if (edge_is_staged(edge)) CU(cuMemcpyDtoHAsync(slot, address_of(data), bytes, stream));
    else if (edge->transport == VIA_IPC) CU(cuMemcpyDtoDAsync(address_of(slot), address_of(data), bytes, stream));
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

/* The launches of Rank.kernels. */
enum { COPY, ADD, CHECKED_COPY, CHECKED_ADD, CHECKSUM };

static SumArgs shape_of(const Rank *me, int kernel) {
    return (SumArgs){.source_count = kernel == ADD || kernel == CHECKED_ADD ? 2 : 1,
                     .target_count = 1,
                     .checked_count = kernel >= CHECKED_COPY,
                     .precision = me->precision};
}

static bool load_kernels(Rank *me, bool checked, Error *error) {
    LaunchList list = {.target = me->device->target};
    for (int kernel = COPY; kernel <= (checked ? CHECKED_ADD : ADD); kernel++) {
        SumArgs shape = shape_of(me, kernel);
        sum_launch(&list, &shape);
    }
    if (checked) part_checksum_launch(&list, &(PartChecksumArgs){0});
    me->kernels = program_load(me->device, &list, error);
    launch_list_free(&list);
    return me->kernels != NULL;
}

static void launch(const Rank *me, int kernel, const void *args, uint32_t words) {
    program_run_sized(me->kernels, kernel, args, collective_blocks(me->device->target, words), false, me->stream);
}

static void copy_or_add(Rank *me, Receipt receipt, const void *arrived) {
    int kernel = (edge_is_checked(&receipt.pipe->edge) ? CHECKED_COPY : COPY) + receipt.add;
    SumArgs args = shape_of(me, kernel);
    args.sources[0] = args.targets[0] = (uint32_t *)receipt.piece.buffer.data;
    args.sources[args.source_count - 1] = arrived;
    args.checksum = &me->ledger->received;
    args.words = buffer_words(receipt.piece.buffer);
    launch(me, kernel, &args, args.words);
}

/* On the rank's stream, beside the copy, so that the link does not wait for it. */
static void enter_sent(Rank *me, const Edge *edge, Buffer piece) {
    PartChecksumArgs args = {.data = (uint32_t *)piece.data,
                             .checksums = &me->ledger->sent[edge->to->index],
                             .bounds = {0, buffer_words(piece)},
                             .part_count = 1};
    launch(me, CHECKSUM, &args, buffer_words(piece));
}

bool rank_open(Rank *me, size_t piece_bytes, bool checked, Error *error) {
    me->borrows_stream = me->stream != NULL;
    if (!me->borrows_stream) {
        me->stream = stream_create(true);
        trace_stream(me->stream, "exchange");
    }
    me->send_stream = stream_create(true);
    trace_stream(me->send_stream, "send");
    me->handover = event_create();
    arena_take(&me->arena, sizeof(Ledger));
    arena_take(&me->arena, piece_bytes);
    if (!arena_commit(&me->arena, error)) return false;
    me->ledger = arena_take(&me->arena, sizeof(Ledger));
    me->landing = arena_take(&me->arena, piece_bytes);
    return piece_bytes == 0 || load_kernels(me, checked, error);
}

void rank_close(Rank *me) {
    program_free(me->kernels);
    arena_release(&me->arena);
    CU(cuEventDestroy(me->handover));
    CU(cuStreamDestroy(me->send_stream));
    if (!me->borrows_stream) CU(cuStreamDestroy(me->stream));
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
    if (arrived != place) copy_or_add(me, receipt, arrived);
    CU(cuEventRecord(slot->freed, me->stream));
    handoff_pass(&slot->handoff, edge->from->index);
    if (edge->from->remote) pipe_free_remote(receipt.pipe, slot);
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
        pipe_expect_remote(receipt.pipe, &receipt.pipe->slots[slot], bytes);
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
    if (edge_is_checked(edge)) enter_sent(me, edge, piece.buffer);
    edge_put(edge, slot->memory, piece.buffer.data, bytes, me->send_stream);
    CU(cuEventRecord(slot->filled, me->send_stream));
    handoff_pass(&slot->handoff, edge->to->index);
    if (edge->to->remote) pipe_send_remote(pipe, slot, bytes);
}

void rank_end(Rank *me) {
    for (int slot = 0; slot < PIPE_SLOTS; slot++) take_expected(me, slot);
    CU(cuEventRecord(me->handover, me->send_stream));
    CU(cuStreamWaitEvent(me->stream, me->handover, 0)); /* or the caller overwrites what is still being sent */
}
