/* Collectives through one rank, the chief. Its link carries every other rank's whole buffer, so their time grows with
 * the number of ranks, which the ring's does not. Sums are added in the order of the ranks. */
#include "comm/communicator.h"

void star_reduce(Rank *me, Buffer floats) {
    const Group *group = me->group;
    int pieces = group_pieces(group, largest_part_bytes(floats, 1));
    rank_begin(me);
    for (int i = 0; i < pieces; i++) {
        if (me->index != CHIEF) rank_send(me, &group->to_chief[me->index], piece_of(floats, i, pieces));
        else
            for (int from = CHIEF + 1; from < group->size; from++)
                rank_receive_add(me, &group->to_chief[from], piece_of(floats, i, pieces));
    }
    rank_end(me);
}

void star_broadcast(Rank *me, Buffer buffer) {
    const Group *group = me->group;
    int pieces = group_pieces(group, largest_part_bytes(buffer, 1));
    rank_begin(me);
    for (int i = 0; i < pieces; i++) {
        if (me->index != CHIEF) rank_receive(me, &group->from_chief[me->index], piece_of(buffer, i, pieces));
        else
            for (int to = CHIEF + 1; to < group->size; to++)
                rank_send(me, &group->from_chief[to], piece_of(buffer, i, pieces));
    }
    rank_end(me);
}
