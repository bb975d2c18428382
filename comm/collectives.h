/* All that a trainer needs from comm/. A communicator joins the ranks of a run, one for each device:
 *
 *     CommunicatorSpec spec = {.transport = TRANSPORT_AUTO};
 *     communicator_expect(&spec, ALL_REDUCE_RING, buffer_bytes(gradient));     for each collective that will run
 *     Communicator *communicator = communicator_create(devices, &spec, error);
 *
 *     Rank *me = communicator_rank(communicator, device->index);               then, on each device's thread
 *     collective_run(me, ALL_REDUCE_RING, gradient);
 *
 * All ranks run the same collectives in the same order, each on a buffer of its own and of the same size. A collective
 * works in place, and behaves like one kernel on the rank's stream. */
#pragma once

#include "comm/buffer.h"
#include "runtime/device.h"

enum { CHIEF = 0 };

/* A buffer has a chunk for each rank: rank r's is buffer_part(buffer, r, ranks). The order of a sum
 * depends on the collective and the wiring, never on the route that the bytes take. */
typedef enum {
    /* Every buffer becomes the sum of all, with the same bits. */
    ALL_REDUCE_RING,     /* the textbook ring, always over copies: comm/ring.c */
    ALL_REDUCE_TWO_SHOT, /* REDUCE_SCATTER, then ALL_GATHER. The ring's bits, by the fastest route */
    ALL_REDUCE_ONE_SHOT, /* for small buffers, added in the order of the ranks */
    ALL_REDUCE_HOSTS,    /* rings within and between hosts: comm/hosts.c */

    REDUCE_SCATTER,       /* each rank's own chunk becomes the sum of all. Its other chunks are left undefined */
    ALL_GATHER,           /* each rank's own chunk is copied to all */
    REDUCE_TO_CHIEF,      /* the chief's buffer becomes the sum of all. The others are left undefined */
    BROADCAST_FROM_CHIEF, /* every buffer becomes a copy of the chief's */
    COLLECTIVE_KINDS
} Collective;

/* The all-reduce that suits this size: ONE_SHOT, TWO_SHOT or HOSTS. It does not depend on timing. */
Collective all_reduce_for(int ranks, bool across_hosts, size_t bytes);

typedef enum { TRANSPORT_AUTO, TRANSPORT_PEER, TRANSPORT_HOST } TransportChoice;

/* Who puts a collective's steps in order: the GPUs, by kernels and flags (comm/mesh.h), or the host's threads, by
 * events between copies (comm/rank.h). The GPUs can do so only for TWO_SHOT, ONE_SHOT, REDUCE_SCATTER and ALL_GATHER,
 * and not on every machine. RINGTRAIN_COLLECTIVES=kernels|copies replaces ORDERED_BY_FASTEST. */
typedef enum { ORDERED_BY_FASTEST, ORDERED_BY_GPU, ORDERED_BY_HOST } Ordering;

typedef struct {
    size_t largest_bytes[COLLECTIVE_KINDS]; /* 0 for a collective that is never run */
    TransportChoice transport;
    Ordering ordering;
    bool overlapped;     /* the collectives will run beside other kernels */
    bool silent;         /* another communicator of the run warns of faulty mappings */
    Precision precision; /* of the buffers that are summed */
    size_t piece_bytes;  /* the most that one copy moves. 0: the default */

    /* For rank_in_line(): the largest buffer, or 0, and a stream of the caller's for each rank. */
    size_t in_line_bytes;
    const CUstream *in_line_streams;
} CommunicatorSpec;

static inline void communicator_expect(CommunicatorSpec *spec, Collective collective, size_t bytes) {
    if (bytes > spec->largest_bytes[collective]) spec->largest_bytes[collective] = bytes;
}

typedef struct Communicator Communicator;
typedef struct Rank Rank;

/* The calls on a whole communicator come from the main thread, while no worker runs. Creating one probes and times the
 * links, then allocates and compiles on every device. It borrows `devices`. NULL on failure. */
Communicator *communicator_create(const DeviceSet *devices, const CommunicatorSpec *spec, Error *error);

/* Waits for the ranks' streams, so call it while the buffers still exist. */
void communicator_free(Communicator *communicator);

typedef struct {
    Collective collective;
    size_t bytes;
} SizedCollective;

/* Collectives that run one after another, and what they take on the rank that needs most. */
typedef struct {
    SizedCollective *items;
    int count;
    double seconds, driver_calls;
} Exchange;

/* Times each of `count` exchanges, on a communicator that lasts only for this call. All processes get the same. */
bool exchanges_time(const DeviceSet *devices, CommunicatorSpec spec, Exchange *exchanges, int count, Error *error);

/* Declares that data[0], data[1] ... are the same array on each rank, as an NCCL window does. Kernels can reach only
 * buffers that lie in a window, at the same offset on every rank. Others travel by copies. */
void communicator_register(Communicator *communicator, void *const *data, size_t bytes);
void communicator_unregister_all(Communicator *communicator);

/* Waits for the ranks' streams, and fails if a peer link has changed bytes on their way into a sum or a gather.
 * Call it before results are used or saved. Comparing the replicas is not enough, since all get the same wrong sum. */
bool communicator_verify(Communicator *communicator, Error *error);

/* Such as "over peer copies" or "through the host". */
const char *communicator_route(const Communicator *communicator);

/* What it has allocated, on the device that has most. */
size_t communicator_device_bytes(const Communicator *communicator);

/* `index` is that of a device of this process. */
Rank *communicator_rank(Communicator *communicator, int index);

/* The same rank on the caller's stream, for small all-reduces whose result the next kernel needs. It runs only
 * ALL_REDUCE_ONE_SHOT, has no proxy, and never queues behind the collectives of `me`. */
Rank *rank_in_line(const Rank *me);

/* The communication stream. The caller may put its own waits, records and kernels on it too. */
CUstream rank_stream(const Rank *me);

/* Only enqueues, but may wait for another rank's thread to do the same, or for the network. */
void collective_run(Rank *me, Collective collective, Buffer buffer);

/* Whether that call would wait for no thread, so that it can be captured in a graph. The same on every rank. */
bool collective_is_capturable(const Rank *me, Collective collective, Buffer buffer);

/* All ranks call it just before they launch a graph that holds collectives. */
void rank_align(Rank *me);

/* A stream can wait for another GPU, but not for the network: a thread has to. If the worker's own thread did, the rest
 * of its backward pass would not be enqueued meanwhile. So where a job spans processes, each rank has a proxy thread,
 * and all calls on the rank's stream go to it as requests. Within one process the proxy is NULL, and a request is an
 * ordinary call. */
typedef struct Proxy Proxy;
Proxy *rank_proxy(const Rank *me);

/* Numbers the requests of one proxy, from 1. Ticket 0 counts as done. */
typedef uint64_t Ticket;

enum { MAX_REQUEST_BYTES = 128 };

/* Calls run() on a copy of `arguments`, after the earlier requests. */
Ticket proxy_submit(Proxy *proxy, void (*run)(const void *arguments), const void *arguments, size_t bytes);

/* Returns once that call has. */
void proxy_await(Proxy *proxy, Ticket ticket);
