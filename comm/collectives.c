/* Which algorithm runs each collective. */
#include "comm/communicator.h"

enum { ONE_SHOT_BYTES = ONE_SHOT_WORDS * sizeof(uint32_t) };

Collective all_reduce_for(int ranks, bool across_hosts, size_t bytes) {
    (void)ranks;
    if (across_hosts) return ALL_REDUCE_HOSTS;
    return bytes <= ONE_SHOT_BYTES ? ALL_REDUCE_ONE_SHOT : ALL_REDUCE_TWO_SHOT;
}

int size_class(size_t bytes) {
    int index = 0;
    for (size_t limit = SMALLEST_CLASS_BYTES; bytes > limit && index < SIZE_CLASSES - 1; limit *= CLASS_RATIO) index++;
    return index;
}

static bool fits_one_kernel(Collective collective, Buffer buffer) {
    return collective == ALL_REDUCE_ONE_SHOT && buffer_bytes(buffer) <= ONE_SHOT_BYTES;
}

bool has_kernels(Collective collective) {
    return collective == ALL_REDUCE_TWO_SHOT || collective == ALL_REDUCE_ONE_SHOT || collective == REDUCE_SCATTER ||
           collective == ALL_GATHER;
}

bool collective_is_capturable(const Rank *me, Collective collective, Buffer buffer) {
    const Mesh *mesh = me->communicator->mesh;
    if (!mesh || !has_kernels(collective) || me->communicator->copies_win[collective][size_class(buffer_bytes(buffer))])
        return false;
    return mesh->staged || fits_one_kernel(collective, buffer) || mesh_window(mesh, me->index, buffer);
}

void rank_align(Rank *me) {
    if (me->communicator->mesh) mesh_align(me->communicator->mesh, me->index);
}

static void run_on_mesh(Rank *me, Collective collective, Buffer buffer) {
    Shots shots = {.sums = collective != ALL_GATHER,
                   .gathers = collective != REDUCE_SCATTER,
                   .in_rank_order = collective == ALL_REDUCE_ONE_SHOT};
    if (!capture_is_open()) rank_align(me);
    if (fits_one_kernel(collective, buffer)) mesh_one_shot(me, me->communicator->mesh, buffer);
    else mesh_two_shot(me, me->communicator->mesh, buffer, shots);
}

static void all_gather(Rank *me, Buffer buffer) {
    if (me->communicator->staged_gather) staged_all_gather(me, me->communicator->staged_gather, buffer);
    else ring_all_gather(me, buffer);
}

static void run_over_copies(Rank *me, Collective collective, Buffer buffer) {
    const Communicator *communicator = me->communicator;
    switch (collective) {
    case ALL_REDUCE_RING: ring_all_reduce(me, buffer); break;
    case ALL_REDUCE_TWO_SHOT:
        ring_reduce_scatter(me, buffer);
        all_gather(me, buffer);
        break;
    case ALL_REDUCE_ONE_SHOT:
        star_reduce(me, buffer);
        star_broadcast(me, buffer);
        break;
    case ALL_REDUCE_HOSTS: hosts_all_reduce(me, communicator->hosts, buffer); break;
    case REDUCE_SCATTER: ring_reduce_scatter(me, buffer); break;
    case ALL_GATHER: all_gather(me, buffer); break;
    case REDUCE_TO_CHIEF:
        if (devices_span_hosts(communicator->devices)) hosts_reduce(me, communicator->hosts, buffer);
        else star_reduce(me, buffer);
        break;
    case BROADCAST_FROM_CHIEF:
        if (devices_span_hosts(communicator->devices)) hosts_broadcast(me, communicator->hosts, buffer);
        else star_broadcast(me, buffer);
        break;
    case COLLECTIVE_KINDS: break;
    }
}

void collective_run(Rank *me, Collective collective, Buffer buffer) {
    if (buffer.count == 0) return;
    if (collective_is_capturable(me, collective, buffer)) run_on_mesh(me, collective, buffer);
    else run_over_copies(me, collective, buffer);
}
