/* A linear layer's weight gradient is a product, dy^T x, and for a wide layer the factors are far smaller than it.
 * VGG16's first has 4,096 x 25,088 weights: 411 MB of gradient, from 3.7 MB of factors at batch 64.
 *
 * So workers all-gather the factors, and each forms the global gradient itself, as if it had run the whole batch.
 * That waits until the backward pass is over, when it also hides the journey of the last buckets. */
#include "comm/scheme.h"
#include "cu/reduce.h"

/* Takes room for all workers' rows, and plans the copy of this worker's into their place. */
static Buffer plan_rows(const Planner *planner, const void *own_rows, int32_t width) {
    const ExchangeLayout *layout = planner->layout;
    Buffer all = buffer_of(NULL, (int64_t)planner->workers * layout->batch * width, precision_bytes(layout->precision));
    all.data = arena_take(planner->arena, buffer_bytes(all));
    communicator_expect(planner->spec, ALL_GATHER, buffer_bytes(all));

    Buffer own = buffer_part(all, planner->rank, planner->workers);
    uint32_t words = (uint32_t)(buffer_bytes(own) / sizeof(float));
    reduce_launch(planner->launches, &(ReduceArgs){.to = (float *)own.data, .from = own_rows, .count = words});
    return all;
}

static void plan(Task *task, const Planner *planner) {
    task->at_submit.first = planner->launches->count;
    task->all_x = plan_rows(planner, task->factors.x, task->bucket.inputs);
    task->all_dy = plan_rows(planner, task->factors.dy, task->bucket.outputs);
    task->at_submit.end = planner->launches->count;

    Factors all = {.x = task->all_x.data, .dy = task->all_dy.data};
    task->at_finish = plan_outer_update(task, planner, all, planner->workers * planner->layout->batch);
}

static void start(Task *task, Rank *me) {
    collective_run(me, ALL_GATHER, task->all_x);
    collective_run(me, ALL_GATHER, task->all_dy);
}

const Scheme factors_scheme = {.name = "gathered factors", .plan = plan, .start = start};
