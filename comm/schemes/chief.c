/* A parameter server: the chief collects the gradients, updates alone, and hands out the new weights. */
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

const Scheme chief_scheme = {.name = "chief", .plan = plan, .start = start, .spread = BROADCAST_FROM_CHIEF};
