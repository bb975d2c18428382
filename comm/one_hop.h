/* The all-reduce for small buffers, where the ring's 2 (N - 1) steps cost more than its bytes. */
#pragma once

#include "comm/member.h"

/* Called like ring_all_reduce(). The sum is added in the order of the ranks, whatever route the bytes take. */
void one_hop_all_reduce(Member *me, Buffer floats);

/* The rest is for comm/group.c: what the workers share where the chief and they have mapped each other's memory. */
typedef struct Meeting Meeting;

Meeting *meeting_create(const DeviceSet *devices, size_t largest_bytes, Error *error);
void meeting_free(Meeting *meeting);
