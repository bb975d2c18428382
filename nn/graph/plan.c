#include "nn/graph/plan.h"

#include <stdlib.h>

Plan plan_make(const ParameterTable *parameters, const GraphSpec *spec) {
    Plan plan = {.graph = graph_start(parameters, spec)};
    Graph *graph = &plan.graph;
    if (!spec->training && graph->state[ARRAY_AVERAGE]) read_average(graph);
    TensorId result = add_forward_pass(graph);
    if (spec->last_layer) keep_features(graph, result);
    else add_loss(graph, result);
    if (!spec->no_fusion) reorder_forward_pass(graph);
    if (spec->training) add_backward_pass(graph);
    if (!spec->no_fusion) fuse_maps(graph);
    recompute_results(graph);
    if (spec->training) add_exchange_and_update(graph);
    fuse_updates(graph);
    cut_segments(&plan);
    plan.pool_bytes = place_pool(graph);
    plan.lasting_bytes = place_lasting(graph);
    return plan;
}

void plan_free(Plan *plan) {
    graph_free(&plan->graph);
    free(plan->segments);
    *plan = (Plan){0};
}

int32_t plan_most_rows(const Model *model) {
    ParameterTable table = parameters_plan_untrained(model);
    Graph graph = graph_start(&table, &(GraphSpec){.rows = 1});
    add_forward_pass(&graph);
    int64_t largest = 1;
    for (int id = 0; id < graph.tensor_count; id++)
        if (graph.tensors[id].memory == MEMORY_POOL) largest = larger(largest, graph.tensors[id].count);
    graph_free(&graph);
    parameters_free(&table);
    return (int32_t)(INT32_MAX / largest);
}

bool plan_check_rows(const Model *model, int32_t rows, Error *error) {
    if (rows <= plan_most_rows(model)) return true;
    return fail(error, "a batch of %d gives %s a tensor of more than 2^31 values; use --batch-size %d or less", rows,
                model->source, plan_most_rows(model));
}

void plan_lower(const Plan *plan, Binding binding, const StepState *const *steps, LaunchList *list, Span *op_launches) {
    binding.graph = &plan->graph;
    for (int i = 0; i < plan->graph.op_count; i++) {
        const Op *op = &plan->graph.ops[i];
        int first = list->count;
        binding.step = steps[op->stream];
        if (op->type->lower) op->type->lower(list, &binding, op);
        launch_end_operation(list);
        op_launches[i] = (Span){first, list->count};
    }
}
