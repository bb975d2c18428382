/* The textbook scheme across hosts: comm/hosts.c's all-reduce, then every worker makes the same update. */
#include "comm/scheme.h"

static void plan(Task *task, const Planner *planner) {
    communicator_expect(planner->spec, ALL_REDUCE_HOSTS, buffer_bytes(task_gradient(task)));
    task->at_finish = plan_update(task, planner, 0, task->bucket.count, task->update.step);
}

static void start(Task *task, Rank *me) { collective_run(me, ALL_REDUCE_HOSTS, task_gradient(task)); }

const Scheme hosts_ring_scheme = {.name = "rings within and between hosts", .plan = plan, .start = start};
