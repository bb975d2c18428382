/* Collectives around the ring; comm/ring.c explains them. Every member calls the same ones in the same order, each
 * on a buffer of its own and of the same size. They work in place, on the member's stream.
 *
 * A buffer has a chunk for each worker: worker r's is buffer_part(buffer, r, workers). */
#pragma once

#include "comm/member.h"

/* Afterwards every buffer holds the sum of all, with the same bits. */
void ring_all_reduce(Member *me, Buffer floats);

/* Its two halves. The first leaves each worker the sum of its own chunk, and partial sums in the others.
 * The second copies each worker's own chunk to all. */
void ring_reduce_scatter(Member *me, Buffer floats);
void ring_all_gather(Member *me, Buffer buffer);

/* Whose chunk the worker at `position` sends in `step`, from 0 to 2 (workers - 1) - 1: a position too. */
int ring_chunk_to_send(int position, int step, int workers);
