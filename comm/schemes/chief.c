/* A parameter server: the chief collects the gradients, updates alone, and hands out the new weights. */
#include "comm/scheme.h"
#include "comm/star.h"

static void plan(Task *task, const Planner *planner) {
    make_room(&planner->traffic->star_bytes, task_gradient(task));
    if (planner->rank == CHIEF) task->aside = plan_update(task, planner, 0, task->bucket.count, planner->aside_step);
}

static void start(Task *task, Member *me) {
    star_reduce(me, task_gradient(task));
    program_run(task->program, task->aside, me->stream);
    star_broadcast(me, task_compute_weights(task));
}

const Scheme chief_scheme = {.name = "chief", .plan = plan, .start = start, .spread = star_broadcast};
