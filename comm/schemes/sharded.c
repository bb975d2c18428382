/* The ring with the update between its two halves:
 *
 *     reduce-scatter the gradient -> update one's own chunk -> all-gather the new weights
 *
 * Each worker does 1 / N of the update. The weights travel in the compute precision, so with bf16 the second half
 * is half the size. And it is not needed until the next forward pass reaches the layer, so that pass hides it too. */
#include "comm/scheme.h"

static void plan(Task *task, const Planner *planner) {
    int64_t first = part_start(task->bucket.count, planner->rank, planner->workers);
    int64_t end = part_start(task->bucket.count, planner->rank + 1, planner->workers);
    communicator_expect(planner->spec, ALL_REDUCE_TWO_SHOT, buffer_bytes(task_gradient(task)));
    task->aside = plan_update(task, planner, first, end - first, planner->aside_step);
}

static void start(Task *task, Rank *me) {
    collective_run(me, REDUCE_SCATTER, task_gradient(task));
    program_run(task->program, task->aside, rank_stream(me));
}

static void finish(Task *task, Rank *me) { collective_run(me, ALL_GATHER, task_compute_weights(task)); }

const Scheme sharded_scheme = {
    .name = "sharded update", .plan = plan, .start = start, .finish = finish, .spread = ALL_GATHER};
