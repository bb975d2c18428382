#include "nn/plan/passes.h"

#include <stdlib.h>

Plan plan_make(const Model *model, const Storage *storage, const GraphSpec *spec) {
    Plan plan = {.graph = graph_start(model, storage, spec)};
    emit_operations(&plan.graph);
    if (!spec->no_fusion) fuse_maps(&plan.graph);
    plan.pool_bytes = place_pool(&plan.graph);
    plan.factors_bytes = place_factors(&plan.graph);
    cut_stretches(&plan);
    return plan;
}

void plan_free(Plan *plan) {
    graph_free(&plan->graph);
    free(plan->stretches);
    free(plan->await_order);
    *plan = (Plan){0};
}

int32_t plan_most_rows(const Model *model) {
    int64_t largest = 1;
    for (int i = 0; i < model->layer_count; i++) {
        ImageShape shape = model->layers[i].shape;
        largest = larger(largest, round_up(shape.c, VECTOR) * shape.h * shape.w);
    }
    return (int32_t)(INT32_MAX / largest);
}

bool plan_check_rows(const Model *model, int32_t rows, Error *error) {
    if (rows <= plan_most_rows(model)) return true;
    return fail(error, "a batch of %d gives %s a tensor of more than 2^31 values; use --batch-size %d or less", rows,
                model->source, plan_most_rows(model));
}

void plan_launch(const Plan *plan, Binding binding, LaunchList *list, Span *op_launches) {
    binding.graph = &plan->graph;
    for (int i = 0; i < plan->graph.op_count; i++) {
        const Op *op = &plan->graph.ops[i];
        int first = list->count;
        op->type->launch(list, &binding, op);
        launch_end_operation(list);
        op_launches[i] = (Span){first, list->count};
    }
}
