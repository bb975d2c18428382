/* The all-gather of the schemes: by a bulletin where the group has one, and otherwise round the ring. */
#pragma once

#include "comm/member.h"

typedef struct Bulletin Bulletin;

/* Each worker brings the part of `buffer` that has its rank, as for ring_all_gather(). */
void all_gather(Member *me, Buffer buffer);

/* The ring's reduce-scatter, then that. */
void bulletin_all_reduce(Member *me, Buffer floats);

/* From the main thread, once the ring's pipes have their transports. NULL where a bulletin would not help. */
Bulletin *bulletin_create(const Group *group);
void bulletin_free(Bulletin *bulletin);
