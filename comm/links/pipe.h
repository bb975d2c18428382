/* A pipe carries pieces along one edge. It has a few pipeline slots, so that one piece can be leaving while
 * another arrives and a third is being added. */
#pragma once

#include "comm/links/handoff.h"
#include "comm/links/transport.h"
#include "comm/ranks/message.h"
#include "runtime/arena.h"

enum { PIPE_SLOTS = 4 };

typedef struct {
    char *memory;
    CUevent filled;  /* recorded by the sender */
    CUevent freed;   /* recorded by the receiver */
    Handoff handoff; /* the sender's while the slot is to be filled, the receiver's while it is to be emptied */

    /* If one of them is remote: the message that brings the handoff back, and under IPC one that tells the far end. */
    Message message, notice;
    Handoff notice_sent;
} Slot;

/* Fill in the first three fields, then call pipes_open(). */
typedef struct {
    Edge edge;
    size_t slot_bytes; /* 0: the pipe is not needed, and stays closed */
    int channel;       /* keeps the messages of two communicators apart */
    Slot slots[PIPE_SLOTS];
    Arena arena;  /* on the receiver, if the slots are */
    char *shared; /* under IPC: where this process finds them */
} Pipe;

/* Both from the main thread, while no worker runs. Close them after a failure too. */
bool pipes_open(const DeviceSet *devices, Pipe *pipes, int count, Error *error);
void pipes_close(Pipe *pipes, int count);

/* The rest is comm/links/remote.c, for pipes between processes. */

/* Moves closed pipes from the network to IPC where that works: within a card and over NVLink, or `anywhere`. All
 * processes call it together. No two of the pipes may have the same ends and direction. */
void pipes_share(const DeviceSet *devices, Pipe *pipes, int count, bool anywhere);
void pipe_unshare(Pipe *pipe);

/* Send once the slot's `filled` has been recorded, and free it once its `freed` has. Expect before each piece. */
void pipe_send_remote(const Pipe *pipe, Slot *slot, size_t bytes);
void pipe_expect_remote(const Pipe *pipe, Slot *slot, size_t bytes);
void pipe_free_remote(const Pipe *pipe, Slot *slot);
