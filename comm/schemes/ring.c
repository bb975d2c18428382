/* The textbook: all-reduce the gradient around the ring, then every worker makes the same update. */
#include "comm/scheme.h"

static void plan(Task *task, const Planner *planner) {
    communicator_expect(planner->spec, ALL_REDUCE_RING, buffer_bytes(task_gradient(task)));
    task->at_finish = plan_update(task, planner, 0, task->bucket.count, task->update.step);
}

static void start(Task *task, Rank *me) { collective_run(me, ALL_REDUCE_RING, task_gradient(task)); }

const Scheme ring_scheme = {.name = "ring", .plan = plan, .start = start};
