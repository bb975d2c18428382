/* A transport is a way for bytes to get from one device to another: into a slot, and out of it.
 * It only enqueues copies. What may happen when is the business of comm/member.c, and the same for all of them. */
#pragma once

#include "runtime/device.h"

typedef struct Transport Transport;

/* One direction between two devices. */
typedef struct {
    const Device *from, *to;
    const Transport *transport;
} Edge;

/* Whether both ends are in this process. */
static inline bool edge_is_own(const Edge *edge) { return !edge->from->remote && !edge->to->remote; }

struct Transport {
    const char *name;
    bool slots_on_host; /* pinned; otherwise in the receiver's memory */

    /* On a stream of the sender. */
    void (*put)(const Edge *edge, void *slot, const void *data, size_t bytes, CUstream stream);

    /* On a stream of the receiver. Returns where its kernels find the bytes: in the slot, or else in `landing`. */
    const void *(*get)(const void *slot, void *landing, size_t bytes, CUstream stream);
};

extern const Transport peer_transport, host_transport, network_transport;
