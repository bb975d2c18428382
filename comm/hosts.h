/* Collectives across hosts. Each sums inside a host first, so that the network carries a byte once for each host, not
 * once for each worker. They are called like the ring's, by the members of a group that spans hosts. */
#pragma once

#include "comm/group.h"

/* Like ring_all_reduce(), star_reduce() and star_broadcast(). */
void hosts_all_reduce(Member *me, Buffer floats);
void hosts_reduce(Member *me, Buffer floats);
void hosts_broadcast(Member *me, Buffer buffer);

/* The rest is for comm/group.c: the smaller groups that those are made of. */
typedef struct Hosts Hosts;

/* Lays them out with group_add_part(). For free(). */
Hosts *hosts_lay_out(Group *whole, Traffic traffic);
