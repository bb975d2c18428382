#include "comm/star.h"

#include "comm/group.h"

typedef void Verb(Member *me, Pipe *pipe, Piece piece);

/* Each piece crosses every spoke, where the chief does one thing to it and the worker at the far end another. */
static void cross_spokes(Member *me, Buffer buffer, Pipe *spokes, Verb *at_chief, Verb *at_far_end) {
    int pieces = group_pieces(me->group, largest_part_bytes(buffer, 1));
    member_begin(me);
    for (int i = 0; i < pieces; i++) {
        Piece piece = piece_of(buffer, i, pieces);
        if (me->rank != CHIEF) at_far_end(me, &spokes[me->rank], piece);
        else
            for (int rank = CHIEF + 1; rank < me->group->size; rank++) at_chief(me, &spokes[rank], piece);
    }
    member_end(me);
}

void star_reduce(Member *me, Buffer floats) {
    cross_spokes(me, floats, me->group->to_chief, member_receive_add, member_send);
}

void star_broadcast(Member *me, Buffer buffer) {
    cross_spokes(me, buffer, me->group->from_chief, member_send, member_receive);
}
