/* A group is some ranks, joined by the pipes of a ring and of a star around its first rank. A communicator has one of
 * all its ranks, the world, and smaller ones if it spans hosts. A group's shape follows from the wiring alone. Timing
 * decides only which transport each pipe uses. */
#pragma once

#include "comm/links/routes.h"

/* The largest buffer that will go round the ring, and through the star. 0 if none does. */
typedef struct {
    size_t ring_bytes, star_bytes;
} GroupSizes;

typedef struct Group {
    const DeviceSet *devices;
    int size;
    const Device *members[MAX_DEVICES]; /* by their rank in this group */
    int ring_order[MAX_DEVICES];        /* the rank at each position */
    int ring_position[MAX_DEVICES];     /* of each rank */
    size_t piece_bytes;

    Pipe *pipes;                 /* all of the following */
    Pipe *ring;                  /* by the sender's position */
    Pipe *to_chief, *from_chief; /* by the rank at the far end */
    struct Group *next;
} Group;

/* A group is laid out and then connected, from the main thread, while no worker runs. */
Group *group_create_world(const DeviceSet *devices, size_t piece_bytes, GroupSizes sizes);
Group *group_add(Group *world, const Device *const *members, int count, GroupSizes sizes);
bool group_connect(Group *group, const CommunicatorSpec *spec, int channel, Error *error);

/* The world, and the groups that were added to it. */
void groups_free(Group *world);

/* Into how many pieces a message is cut. */
int group_pieces(const Group *group, size_t message_bytes);

static inline Pipe *group_pipes_end(const Group *group) { return group->from_chief + group->size; }

static inline Pipe *group_pipe_to_next(const Group *group, int rank) {
    return &group->ring[group->ring_position[rank]];
}

static inline Pipe *group_pipe_from_previous(const Group *group, int rank) {
    return &group->ring[(group->ring_position[rank] + group->size - 1) % group->size];
}
