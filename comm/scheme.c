#include "comm/scheme.h"

#include "cu/gemm/gemm.h"
#include "cu/update.h"

Buffer task_gradient(const Task *task) { return buffer_of_floats(task->gradient, task->bucket.count); }

Buffer task_compute_weights(const Task *task) {
    if (task->bucket.read_as_fp32 || !task->update.rounded)
        return buffer_of_floats(task->update.weights, task->bucket.count);
    return buffer_of(task->update.rounded, task->bucket.count, sizeof *task->update.rounded);
}

Span plan_update(const Task *task, const Planner *planner, int64_t first, int64_t count, const StepState *step) {
    UpdateArgs args = {.gradient = task->gradient + first, .count = count, .update = update_from(task->update, first)};
    args.update.step = step;
    int start = planner->launches->count;
    if (count > 0) update_launch(planner->launches, &args);
    return (Span){start, planner->launches->count};
}

Span plan_outer_update(const Task *task, const Planner *planner, Factors factors, int32_t rows) {
    int start = planner->launches->count;
    outer_launch(planner->launches, &(OuterArgs){.a = factors.dy,
                                                 .b = factors.x,
                                                 .m = task->bucket.outputs,
                                                 .n = task->bucket.inputs,
                                                 .k = rows,
                                                 .precision = planner->layout->precision,
                                                 .update = task->update});
    launch_end_operation(planner->launches);
    return (Span){start, planner->launches->count};
}
