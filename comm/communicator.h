/* The inside of a communicator, and the algorithms that collective_run() chooses from. Calls point one way:
 *
 *   communicator.c  tuning.c                    set up, and time the routes
 *     collectives.c                             picks an algorithm for each collective
 *       two_shot.c  mesh.c                      collectives that the GPUs order themselves
 *       hosts.c  staged_gather.c                collectives over copies: across hosts, and through the host
 *         ring.c  star.c                        the ring, and the star around the chief
 *           rank.c  group.c                     the verbs send and receive; the ranks and pipes of a ring and a star
 *             links/                            pipes, their routes, and the probe
 */
#pragma once

#include "comm/mesh.h"

typedef struct Hosts Hosts;
typedef struct StagedGather StagedGather;

/* Buffers of up to 8 KiB, 32 KiB and so on to 8 MiB. The last class also takes all that are larger. */
enum { SMALLEST_CLASS_BYTES = 8 << 10, CLASS_RATIO = 4, SIZE_CLASSES = 6 };

struct Communicator {
    const DeviceSet *devices;
    Rank ranks[MAX_DEVICES];                         /* zeroed where the device is remote */
    Group *world;                                    /* all ranks. It heads the list of groups */
    Hosts *hosts;                                    /* NULL unless a collective sums within each host first */
    StagedGather *staged_gather;                     /* NULL unless all-gathers go through the host */
    Mesh *mesh;                                      /* NULL unless the GPUs can order collectives */
    bool copies_win[COLLECTIVE_KINDS][SIZE_CLASSES]; /* over the mesh */
    Communicator *in_line; /* NULL, or a second one with links of its own, for rank_in_line() */
    bool checked;          /* some link has entries in the ledgers */
};

/* collectives.c */
int size_class(size_t bytes);
bool has_kernels(Collective collective);

/* tuning.c. Fills in `copies_win`. */
bool choose_orderings(Communicator *communicator, const CommunicatorSpec *spec, Error *error);

/* ring.c */
void ring_all_reduce(Rank *me, Buffer floats);
void ring_reduce_scatter(Rank *me, Buffer floats);
void ring_all_gather(Rank *me, Buffer buffer);

/* Whose chunk the rank at `position` sends in `step`, from 0 to 2 (ranks - 1) - 1. The result is a position too. */
int ring_chunk_to_send(int position, int step, int ranks);

/* star.c */
void star_reduce(Rank *me, Buffer floats);
void star_broadcast(Rank *me, Buffer buffer);

/* hosts.c. Laying out adds groups to the world's list. The result is for free(). */
Hosts *hosts_lay_out(Group *world, GroupSizes sizes);
void hosts_all_reduce(Rank *me, const Hosts *hosts, Buffer floats);
void hosts_reduce(Rank *me, const Hosts *hosts, Buffer floats);
void hosts_broadcast(Rank *me, const Hosts *hosts, Buffer buffer);

/* staged_gather.c. Create it once the ring is connected. NULL where it would not be faster than the ring. */
StagedGather *staged_gather_create(const Group *group);
void staged_gather_free(StagedGather *gather);
void staged_all_gather(Rank *me, StagedGather *gather, Buffer buffer);

/* proxy.c. Stopping waits for all requests. */
Proxy *proxy_start(const Device *device);
void proxy_await_all(Proxy *proxy);
void proxy_stop(Proxy *proxy);
