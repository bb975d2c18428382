/* The parameter server across hosts: each host's first worker speaks for it to the chief. */
#include "comm/scheme.h"

static void plan(Task *task, const Planner *planner) {
    communicator_expect(planner->spec, REDUCE_TO_CHIEF, buffer_bytes(task_gradient(task)));
    if (planner->rank == CHIEF) task->aside = plan_update(task, planner, 0, task->bucket.count, planner->aside_step);
}

static void start(Task *task, Rank *me) {
    collective_run(me, REDUCE_TO_CHIEF, task_gradient(task));
    program_run(task->program, task->aside, rank_stream(me));
    collective_run(me, BROADCAST_FROM_CHIEF, task_compute_weights(task));
}

const Scheme hosts_chief_scheme = {
    .name = "chiefs within and between hosts", .plan = plan, .start = start, .spread = BROADCAST_FROM_CHIEF};
