/* Collectives through one worker, the chief. Its link carries every other worker's whole buffer, so their time grows
 * with the number of workers, which the ring's does not. They are called like the ring's. */
#pragma once

#include "comm/member.h"

/* The chief's buffer becomes the sum of all, added in the order of the ranks. The others stay as they are. */
void star_reduce(Member *me, Buffer floats);

/* Every buffer becomes a copy of the chief's. */
void star_broadcast(Member *me, Buffer buffer);
