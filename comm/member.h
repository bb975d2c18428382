/* One worker's part in the collectives, and the verbs that they are written in: send, receive, receive and add.
 *
 * The verbs only enqueue. Receives and sums go on the member's stream, and sends on a second one, so that both
 * directions of a link are busy at once. Within a lane, a send sees what was received before it. Lanes are independent
 * of each other, which is all the pipelining there is:
 *
 *     lane 0    send  receive  add   send  receive  add
 *     lane 1          send  receive  add   send  receive  add
 *
 * To its caller a whole collective behaves like one kernel on the member's stream. */
#pragma once

#include "comm/buffer.h"
#include "comm/links/pipe.h"
#include "runtime/program.h"

typedef struct Group Group;

typedef struct {
    Buffer buffer;
    int lane;
} Piece;

typedef struct {
    Pipe *pipe;
    Piece piece;
    bool add;
} Receipt;

typedef struct {
    Group *group;
    const Device *device;
    int rank; /* in that group */
    CUstream stream;

    /* The rest is for comm/member.c. */
    CUstream send_stream;
    CUevent handover;        /* from one of the two streams to the other */
    CUevent received[LANES]; /* follows the lane's last receive of this collective; NULL before the first */
    Receipt expected[LANES]; /* from another process, and not taken yet if it has a pipe */
    Arena arena;
    void *landing; /* for a piece that is to be added, if the transport leaves it out of a kernel's reach */
    Program *kernels;
} Member;

/* With `member->device` current. No piece will be larger than `piece_bytes`. Close it after a failure too. */
bool member_open(Member *member, size_t piece_bytes, Error *error);
void member_close(Member *member);

static inline Piece piece_of(Buffer message, int index, int pieces) {
    return (Piece){buffer_part(message, index, pieces), index % LANES};
}

/* The verbs of one collective stand between these two. */
void member_begin(Member *me);
void member_end(Member *me);

/* The two ends of a pipe must name pieces of the same sizes and lanes, in the same order. Empty ones are skipped. */
void member_send(Member *me, Pipe *pipe, Piece piece);
void member_receive(Member *me, Pipe *pipe, Piece piece);
void member_receive_add(Member *me, Pipe *pipe, Piece floats);
