/*     peer    sender --------------------------------> slot on the receiver
 *     host    sender -----> slot in pinned memory ----> receiver
 *     network sender -----> slot ~~~~ MPI ~~~~> slot --> receiver       comm/links/network.c has the middle
 *
 * Without a mapping, the driver stages a peer copy through the host too, but may stall other streams to do so. */
#include "comm/links/transport.h"

static void push_to_peer(const Edge *edge, void *slot, const void *data, size_t bytes, CUstream stream) {
    CU(cuMemcpyPeerAsync(address_of(slot), edge->to->context, address_of(data), edge->from->context, bytes, stream));
}

static const void *read_in_place(const void *slot, void *landing, size_t bytes, CUstream stream) {
    (void)landing, (void)bytes, (void)stream;
    return slot;
}

const Transport peer_transport = {.name = "peer", .put = push_to_peer, .get = read_in_place};

static void download(const Edge *edge, void *slot, const void *data, size_t bytes, CUstream stream) {
    (void)edge;
    CU(cuMemcpyDtoHAsync(slot, address_of(data), bytes, stream));
}

static const void *upload(const void *slot, void *landing, size_t bytes, CUstream stream) {
    CU(cuMemcpyHtoDAsync(address_of(landing), slot, bytes, stream));
    return landing;
}

const Transport host_transport = {.name = "host", .slots_on_host = true, .put = download, .get = upload};
const Transport network_transport = {.name = "network", .slots_on_host = true, .put = download, .get = upload};
