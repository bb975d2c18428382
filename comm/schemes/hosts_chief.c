/* The parameter server across hosts: each host's first worker speaks for it to the chief. */
#include "comm/hosts.h"
#include "comm/scheme.h"

static void plan(Task *task, const Planner *planner) {
    make_room(&planner->traffic->hosts_star_bytes, task_gradient(task));
    if (planner->rank == CHIEF) task->aside = plan_update(task, planner, 0, task->bucket.count, planner->aside_step);
}

static void start(Task *task, Member *me) {
    hosts_reduce(me, task_gradient(task));
    program_run(task->program, task->aside, me->stream);
    hosts_broadcast(me, task_compute_weights(task));
}

const Scheme hosts_chief_scheme = {
    .name = "chiefs within and between hosts", .plan = plan, .start = start, .spread = hosts_broadcast};
