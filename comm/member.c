/* Five waits order everything that the ring does, and each says what goes wrong without it. Three belong to a piece:
 *
 *     sender's send stream    wait received, wait freed, put, record filled             wait freed, put ...
 *                                                                   |                     ^
 *                                                                   v                     |
 *     receiver's stream                                      wait filled, get, add, record freed
 */
#include "comm/member.h"

#include "comm/links/network.h"
#include "cu/reduce.h"
#include "runtime/stream.h"
#include "runtime/trace.h"

#include <assert.h>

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

static void reduce(Member *me, void *to, const void *from, size_t bytes, bool add) {
    ReduceArgs args = {.to = to, .from = from, .count = (uint32_t)(bytes / sizeof(float)), .add = add};
    program_run_with(me->kernels, 2 * size_class(bytes) + add, &args, me->stream);
}

bool member_open(Member *member, size_t piece_bytes, Error *error) {
    member->stream = stream_create(true);
    member->send_stream = stream_create(true);
    trace_stream(member->stream, "exchange");
    trace_stream(member->send_stream, "send");
    member->handover = event_create();
    if (piece_bytes == 0) return true;
    arena_take(&member->arena, piece_bytes);
    if (!arena_commit(&member->arena, error)) return false;
    member->landing = arena_take(&member->arena, piece_bytes);
    member->kernels = load_kernels(member->device, piece_bytes, error);
    return member->kernels != NULL;
}

void member_close(Member *member) {
    program_free(member->kernels);
    arena_release(&member->arena);
    CU(cuEventDestroy(member->handover));
    CU(cuStreamDestroy(member->send_stream));
    CU(cuStreamDestroy(member->stream));
}

void member_begin(Member *me) {
    CU(cuEventRecord(me->handover, me->stream));
    CU(cuStreamWaitEvent(me->send_stream, me->handover, 0)); /* or it sends values that are not computed yet */
    for (int lane = 0; lane < LANES; lane++) me->received[lane] = NULL;
}

static void take(Member *me, Receipt receipt) {
    size_t bytes = buffer_bytes(receipt.piece.buffer);
    const Edge *edge = &receipt.pipe->edge;
    Slot *slot = &receipt.pipe->slots[receipt.piece.lane];
    void *place = receipt.piece.buffer.data;

    baton_await(&slot->baton, edge->to->index);
    CU(cuStreamWaitEvent(me->stream, slot->filled, 0)); /* or it reads the slot too early */
    const void *arrived = edge->transport->get(slot->memory, receipt.add ? me->landing : place, bytes, me->stream);
    if (arrived != place) reduce(me, place, arrived, bytes, receipt.add);
    CU(cuEventRecord(slot->freed, me->stream));
    baton_pass(&slot->baton, edge->from->index);
    me->received[receipt.piece.lane] = slot->freed;
}

/* A piece from another process is taken only when its lane is needed again, so that all lanes travel at once. */
static void take_expected(Member *me, int lane) {
    if (me->expected[lane].pipe) take(me, me->expected[lane]);
    me->expected[lane].pipe = NULL;
}

static void receive(Member *me, Receipt receipt) {
    size_t bytes = buffer_bytes(receipt.piece.buffer);
    if (bytes == 0) return;
    int lane = receipt.piece.lane;
    take_expected(me, lane);
    if (receipt.pipe->edge.from->remote) {
        network_expect(&receipt.pipe->edge, &receipt.pipe->slots[lane], bytes);
        me->expected[lane] = receipt;
    } else take(me, receipt);
}

void member_receive(Member *me, Pipe *pipe, Piece piece) { receive(me, (Receipt){pipe, piece, .add = false}); }
void member_receive_add(Member *me, Pipe *pipe, Piece floats) { receive(me, (Receipt){pipe, floats, .add = true}); }

void member_send(Member *me, Pipe *pipe, Piece piece) {
    size_t bytes = buffer_bytes(piece.buffer);
    if (bytes == 0) return;
    assert(bytes <= pipe->slot_bytes);
    const Edge *edge = &pipe->edge;
    Slot *slot = &pipe->slots[piece.lane];
    take_expected(me, piece.lane);
    CUevent received = me->received[piece.lane];

    if (received) CU(cuStreamWaitEvent(me->send_stream, received, 0)); /* or it passes on what has not arrived */
    baton_await(&slot->baton, edge->from->index);
    CU(cuStreamWaitEvent(me->send_stream, slot->freed, 0)); /* or it overwrites the piece before this one */
    edge->transport->put(edge, slot->memory, piece.buffer.data, bytes, me->send_stream);
    CU(cuEventRecord(slot->filled, me->send_stream));
    baton_pass(&slot->baton, edge->to->index);
    if (edge->to->remote) network_send(edge, slot, bytes);
}

void member_end(Member *me) {
    for (int lane = 0; lane < LANES; lane++) take_expected(me, lane);
    CU(cuEventRecord(me->handover, me->send_stream));
    CU(cuStreamWaitEvent(me->stream, me->handover, 0)); /* or the caller overwrites what is still being sent */
}
