/* A transport is a way for bytes to get from one device to another: into a slot, and out of it.
 *
 *     peer       sender --------------------------------> slot on the receiver
 *     host       sender -----> slot in pinned memory ----> receiver
 *     IPC        sender --------------------------------> slot on a receiver in another process
 *     network    sender -----> slot ~~~~ MPI ~~~~> slot --> receiver
 *
 * Without a mapping, the driver stages a peer copy through the host too, but may stall other streams to do so. */
#pragma once

#include "runtime/device.h"

typedef enum { VIA_PEER, VIA_HOST, VIA_NETWORK, VIA_IPC } Transport;

/* One direction between two devices. */
typedef struct {
    const Device *from, *to;
    Transport transport;
} Edge;

/* Whether both ends are in this process. */
static inline bool edge_is_own(const Edge *edge) { return !edge->from->remote && !edge->to->remote; }

/* Whether its slots are in pinned memory, and not on the receiver. */
static inline bool edge_is_staged(const Edge *edge) {
    return edge->transport == VIA_HOST || edge->transport == VIA_NETWORK;
}

/* Whether its pieces are entered in the ranks' ledgers. A peer link can spoil data in silence, even after the probe. */
static inline bool edge_is_checked(const Edge *edge) {
    return !edge_is_staged(edge) && !devices_share_card(edge->from, edge->to);
}

/* The two copies, which comm/rank.c keeps beside the events that order them. The first goes on a stream of the sender,
 * the second on one of the receiver. It returns where kernels find the bytes: in the slot, or else in `landing`. */
void edge_put(const Edge *edge, void *slot, const void *data, size_t bytes, CUstream stream);
const void *edge_get(const Edge *edge, const void *slot, void *landing, size_t bytes, CUstream stream);
