/* For small buckets: all-reduce the gradient in one hop, then every worker makes the same update. */
#include "comm/one_hop.h"
#include "comm/scheme.h"

static void plan(Task *task, const Planner *planner) {
    make_room(&planner->traffic->one_hop_bytes, task_gradient(task));
    task->at_finish = plan_update(task, planner, 0, task->bucket.count, task->update.step);
}

static void start(Task *task, Member *me) { one_hop_all_reduce(me, task_gradient(task)); }

const Scheme one_hop_scheme = {.name = "one hop", .plan = plan, .start = start};
