/* For small buckets: all-reduce the gradient in one hop, then every worker makes the same update. */
#include "comm/scheme.h"

static void plan(Task *task, const Planner *planner) {
    communicator_expect(planner->spec, ALL_REDUCE_ONE_SHOT, buffer_bytes(task_gradient(task)));
    task->at_finish = plan_update(task, planner, 0, task->bucket.count, task->update.step);
}

static void start(Task *task, Rank *me) { collective_run(me, ALL_REDUCE_ONE_SHOT, task_gradient(task)); }

const Scheme one_hop_scheme = {.name = "one hop", .plan = plan, .start = start};
