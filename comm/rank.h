/* One rank's part in the collectives over copies, and the verbs that they are written in: send, receive, receive and
 * add.
 *
 * The verbs only enqueue. Receives and sums go on the rank's stream, and sends on a second one, so that both directions
 * of a link are busy at once. Each piece travels in one of a pipe's slots. A send sees what was received before it in
 * the same slot, and the slots are independent of each other, which is all the pipelining there is:
 *
 *     slot 0    send  receive  add   send  receive  add
 *     slot 1          send  receive  add   send  receive  add
 */
#pragma once

#include "comm/collectives.h"
#include "comm/links/pipe.h"
#include "cu/collective.h"
#include "runtime/program.h"

typedef struct {
    Buffer buffer;
    int slot;
} Piece;

typedef struct {
    Pipe *pipe;
    Piece piece;
    bool add;
} Receipt;

/* Checksums of all that a rank has sent and received over peer links, in its device's memory. What the others have sent
 * to a rank must add up to what it has received. */
typedef struct {
    uint64_t sent[MAX_DEVICES], sent_to_all, received;
} Ledger;

struct Rank {
    Communicator *communicator;
    const struct Group *group; /* the one whose collective it is running */
    int index;                 /* in that group */
    const Device *device;
    CUstream stream;
    Proxy *proxy;
    Ledger *ledger;
    Precision precision; /* of sums */

    /* The rest is for comm/rank.c. */
    bool borrows_stream; /* it was set before rank_open() */
    CUstream send_stream;
    CUevent handover;             /* from one of the two streams to the other */
    CUevent received[PIPE_SLOTS]; /* follows the slot's last receive of this collective; NULL before the first */
    Receipt expected[PIPE_SLOTS]; /* from another process, and not taken yet if it has a pipe */
    Arena arena;
    void *landing; /* for a piece that is to be added, if the transport leaves it out of a kernel's reach */
    Program *kernels;
};

/* With `me->device` current. No piece will be larger than `piece_bytes`, and without `checked` no edge is checked.
 * Close it after a failure too. */
bool rank_open(Rank *me, size_t piece_bytes, bool checked, Error *error);
void rank_close(Rank *me);

static inline Piece piece_of(Buffer message, int index, int pieces) {
    return (Piece){buffer_part(message, index, pieces), index % PIPE_SLOTS};
}

/* The verbs of one collective stand between these two. */
void rank_begin(Rank *me);
void rank_end(Rank *me);

/* The two ends of a pipe must name pieces of the same sizes and slots, in the same order. Empty ones are skipped. */
void rank_send(Rank *me, Pipe *pipe, Piece piece);
void rank_receive(Rank *me, Pipe *pipe, Piece piece);
void rank_receive_add(Rank *me, Pipe *pipe, Piece floats);
