/* A pipe carries pieces along one edge. It has a slot for each of a few lanes, so that one piece can be leaving while
 * another arrives and a third is being added. */
#pragma once

#include "comm/links/baton.h"
#include "comm/links/transport.h"
#include "comm/ranks/post.h"
#include "runtime/arena.h"

enum { LANES = 4 };

typedef struct {
    char *memory;
    CUevent filled; /* recorded by the sender */
    CUevent freed;  /* recorded by the receiver */
    Baton baton;    /* the sender's while the slot is to be filled, the receiver's while it is to be emptied */
    Parcel parcel;  /* if one of them is remote */
} Slot;

/* Fill in the first two fields, then call pipes_open(). */
typedef struct {
    Edge edge;
    size_t slot_bytes; /* 0: the pipe is not needed, and stays closed */
    Slot slots[LANES];
    Arena arena; /* on the receiver, if the slots are */
} Pipe;

/* Both from the main thread, while no worker runs. Close them after a failure too. */
bool pipes_open(const DeviceSet *devices, Pipe *pipes, int count, Error *error);
void pipes_close(Pipe *pipes, int count);
