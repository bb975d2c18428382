/* A pipe carries pieces along one edge. It has a few pipeline slots, so that one piece can be leaving while
 * another arrives and a third is being added. */
#pragma once

#include "comm/links/handoff.h"
#include "comm/links/transport.h"
#include "comm/ranks/post.h"
#include "runtime/arena.h"

enum { PIPE_SLOTS = 4 };

typedef struct {
    char *memory;
    CUevent filled;  /* recorded by the sender */
    CUevent freed;   /* recorded by the receiver */
    Handoff handoff; /* the sender's while the slot is to be filled, the receiver's while it is to be emptied */
    Parcel parcel;   /* if one of them is remote */
} Slot;

/* Fill in the first two fields, then call pipes_open(). */
typedef struct {
    Edge edge;
    size_t slot_bytes; /* 0: the pipe is not needed, and stays closed */
    Slot slots[PIPE_SLOTS];
    Arena arena; /* on the receiver, if the slots are */
} Pipe;

/* Both from the main thread, while no worker runs. Close them after a failure too. */
bool pipes_open(const DeviceSet *devices, Pipe *pipes, int count, Error *error);
void pipes_close(Pipe *pipes, int count);

/* A pipe between processes is a pipe through the host, cut in two. Each half has slots of its own, and the MPI thread
 * plays the far end: it holds a slot's handoff until the bytes have left or arrived.
 *
 *     sender -----> slot in pinned memory ~~ MPI ~~> slot in pinned memory -----> receiver
 *
 * No event reaches across, so each end waits on the host for its own copy, while the other slots travel. Send once the
 * slot's `filled` has been recorded. Expect once its `freed` has been, or before its first use. */
void pipe_send_remote(const Edge *edge, Slot *slot, size_t bytes);
void pipe_expect_remote(const Edge *edge, Slot *slot, size_t bytes);
