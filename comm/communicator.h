/* The inside of a communicator, and the algorithms that collective_run() chooses from. Calls point one way:
 *
 *     communicator.c                            sets up, and picks an algorithm for each collective
 *       hosts.c  one_shot.c  staged_gather.c    algorithms built on the two below, or beside them
 *         ring.c  star.c                        the ring, and the star around the chief
 *           rank.c  group.c                     the verbs send and receive; the ranks and pipes of a ring and a star
 *             links/                            pipes, their routes, and the probe
 */
#pragma once

#include "comm/group.h"
#include "comm/rank.h"

typedef struct Hosts Hosts;
typedef struct OneShot OneShot;
typedef struct StagedGather StagedGather;

struct Communicator {
    const DeviceSet *devices;
    Rank ranks[MAX_DEVICES];     /* zeroed where the device is remote */
    Group *world;                /* all ranks. It heads the list of groups */
    Hosts *hosts;                /* NULL unless a collective sums within each host first */
    OneShot *one_shot;           /* NULL unless the one-shot all-reduce has its mappings */
    StagedGather *staged_gather; /* NULL unless all-gathers go through the host */
};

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

/* one_shot.c */
OneShot *one_shot_create(const DeviceSet *devices, size_t largest_bytes, Error *error);
void one_shot_free(OneShot *one_shot);
void one_shot_all_reduce(Rank *me, OneShot *one_shot, Buffer floats);

/* staged_gather.c. Create it once the ring is connected. NULL where it would not be faster than the ring. */
StagedGather *staged_gather_create(const Group *world);
void staged_gather_free(StagedGather *gather);
void staged_all_gather(Rank *me, StagedGather *gather, Buffer buffer);

/* proxy.c. Stopping waits for all requests. */
Proxy *proxy_start(const Device *device);
void proxy_stop(Proxy *proxy);
