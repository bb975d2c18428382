/* The ring all-reduce. Ranks stand in a circle, 0 -> 1 -> 2 -> 0, and cut their arrays into one chunk for each.
 * In every step, each sends one chunk to the next rank and receives one from the one before. A chunk goes round
 * twice: first collecting the sum, then delivering it. With three ranks, and * for what is sent next:
 *
 *                           rank 0               rank 1               rank 2
 *     at the start          1     2     3*       10*   20    30       100   200*  300
 *
 *     reduce-scatter: add what arrives
 *     after step 0          1     202*  3        10    20    33*      110*  200   300
 *     after step 1          111*  202   3        10    222*  33       110   200   333*     each has one whole sum
 *
 *     all-gather: keep what arrives
 *     after step 2          111   202   333*     111*  222   33       110   222*  333
 *     after step 3          111   222   333      111   222   333      111   222   333
 *
 * N ranks take 2 (N - 1) steps, each with 1 / N of the array. So however many they are, each sends less than twice
 * its array, and all links are busy all the time. Each sum is made once and then copied, so all get the same bits. */
#include "comm/communicator.h"

/* What a rank receives in one step, it sends in the next. */
int ring_chunk_to_send(int position, int step, int ranks) { return (position + 2 * ranks - 1 - step) % ranks; }

static Buffer chunk_to_send(const Rank *me, Buffer buffer, int step) {
    const Group *group = me->group;
    int owner = group->ring_order[ring_chunk_to_send(group->ring_position[me->index], step, group->size)];
    return buffer_part(buffer, owner, group->size);
}

/* A chunk travels in pieces, so that the first is on its way again while the last is still arriving. */
static void take_step(Rank *me, Buffer buffer, int step) {
    const Group *group = me->group;
    Pipe *to_next = group_pipe_to_next(group, me->index), *from_previous = group_pipe_from_previous(group, me->index);
    Buffer leaving = chunk_to_send(me, buffer, step), arriving = chunk_to_send(me, buffer, step + 1);
    bool collecting = step < group->size - 1;

    int pieces = group_pieces(group, largest_part_bytes(buffer, group->size));
    for (int i = 0; i < pieces; i++) {
        rank_send(me, to_next, piece_of(leaving, i, pieces));
        if (collecting) rank_receive_add(me, from_previous, piece_of(arriving, i, pieces));
        else rank_receive(me, from_previous, piece_of(arriving, i, pieces));
    }
}

static void go_round(Rank *me, Buffer buffer, int first_lap, int laps) {
    int steps_per_lap = me->group->size - 1;
    rank_begin(me);
    for (int i = 0; i < laps * steps_per_lap; i++) take_step(me, buffer, first_lap * steps_per_lap + i);
    rank_end(me);
}

void ring_reduce_scatter(Rank *me, Buffer floats) { go_round(me, floats, 0, 1); }
void ring_all_gather(Rank *me, Buffer buffer) { go_round(me, buffer, 1, 1); }
void ring_all_reduce(Rank *me, Buffer floats) { go_round(me, floats, 0, 2); }
