/* A group is the workers of a run, joined by the pipes that their collectives need: a ring, and a star around the
 * chief. Its shape follows from the wiring alone. Timing decides only which transport each pipe uses. */
#pragma once

#include "comm/links/routes.h"
#include "comm/member.h"

enum { CHIEF = 0 };

/* The largest buffer that each kind of collective will be given; 0 if it is not used. */
typedef struct {
    size_t ring_bytes, star_bytes, one_hop_bytes;
    size_t hosts_ring_bytes, hosts_star_bytes; /* those of comm/hosts.h */
    bool gathers;                              /* all_gather() of comm/bulletin.h is used, within ring_bytes */
} Traffic;

typedef struct {
    Traffic traffic;
    TransportChoice transport;
    size_t piece_bytes; /* the most that one copy moves. 0: the default */
} GroupSpec;

struct Group {
    const DeviceSet *devices;
    int size;
    const Device *seats[MAX_DEVICES]; /* by rank */
    int ring_order[MAX_DEVICES];      /* the rank at each position */
    int ring_position[MAX_DEVICES];   /* of each rank */
    size_t piece_bytes;
    Traffic traffic;
    Member members[MAX_DEVICES]; /* zeroed where the device is remote */

    Pipe *pipes;                 /* all of the following */
    Pipe *ring;                  /* by the sender's position */
    Pipe *to_chief, *from_chief; /* by the rank at the far end */
    struct Meeting *meeting;     /* NULL unless the one-hop all-reduce has its mappings */
    struct Bulletin *bulletin;   /* NULL unless all-gathers go through the host */

    /* Across hosts, smaller groups with ranks and pipes of their own, which borrow the members. */
    struct Hosts *hosts;
    Group *next_part;
};

/* Both from the main thread, while no worker runs. Borrows `devices`. NULL on failure. */
Group *group_create(const DeviceSet *devices, const GroupSpec *spec, Error *error);
void group_free(Group *group);

/* For comm/hosts.c, while the whole is being created. */
Group *group_add_part(Group *whole, const Device *const *seats, int count, Traffic traffic);

/* Such as "over peer copies" or "through the host". */
const char *group_route(const Group *group);

/* On the device that has most. */
size_t group_device_bytes(const Group *group);

/* Into how many pieces a message is cut. */
int group_pieces(const Group *group, size_t message_bytes);

static inline Pipe *group_pipe_to_next(const Group *group, int rank) {
    return &group->ring[group->ring_position[rank]];
}

static inline Pipe *group_pipe_from_previous(const Group *group, int rank) {
    return &group->ring[(group->ring_position[rank] + group->size - 1) % group->size];
}
