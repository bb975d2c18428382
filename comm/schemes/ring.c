/* The textbook: all-reduce the gradient around the ring, then every worker makes the same update. */
#include "comm/ring.h"
#include "comm/scheme.h"

static void plan(Task *task, const Planner *planner) {
    make_room(&planner->traffic->ring_bytes, task_gradient(task));
    task->at_finish = plan_update(task, planner, 0, task->bucket.count, task->update.step);
}

static void start(Task *task, Member *me) { ring_all_reduce(me, task_gradient(task)); }

const Scheme ring_scheme = {.name = "ring", .plan = plan, .start = start};
