#include "nn/summary.h"

#include "base/heap.h"
#include "base/phrase.h"
#include "nn/plan/plan.h"
#include "nn/snapshot.h"
#include "runtime/arena.h"

#include <stdio.h>

static void name_operation(const Op *op, OperationSummary *summary) {
    static const char *const stages[STAGE_COUNT] = {"bias", "pool", "add", "relu", "add", "gate", "unpool", "sums"};
    if (op->type != &map_op) PHRASE_ADD(summary->name, "", "%s", op->type->name);
    for (int i = 0; i < STAGE_COUNT; i++)
        if (op->stages[i].on) PHRASE_ADD(summary->name, "+", "%s", stages[i]);
    PHRASE_ADD(summary->layer, "", "%s", layer_label(op->layer).text);
}

/* Stored sizes, of what it reads first and of what it makes, or else of what it reads second. */
static void describe_shapes(const Graph *graph, const Op *op, OperationSummary *summary) {
    Shape first = graph_shape(graph, op->reads[0] ? op->reads[0] : op->writes[0]);
    Shape second = graph_shape(graph, op->out ? op->out : op->reads[1]);
    PHRASE_ADD(summary->shape, "", "%dx%dx%d", first.c, first.h, first.w);
    if (second.c) PHRASE_ADD(summary->shape, op->out ? " -> " : ", ", "%dx%dx%d", second.c, second.h, second.w);
}

/* The references know what each operation costs. They are planned on addresses that are never used. */
static void add_costs(const Plan *plan, Summary *summary) {
    Arena nowhere = {0};
    char *address = arena_take(&nowhere, 0);
    Binding binding = {.step = (StepState *)address};
    for (Home home = 0; home < HOME_COUNT; home++) binding.homes[home] = address;
    LaunchList list = {.target = {TIER_CPU, 1}};
    Span *launches = NEW(Span, (size_t)plan->graph.op_count);
    plan_launch(plan, binding, &list, launches);
    for (int op = 0; op < plan->graph.op_count; op++) {
        for (int i = launches[op].first; i < launches[op].end; i++) {
            summary->operations[op].flops += list.items[i].flops;
            summary->operations[op].bytes += list.items[i].bytes;
        }
        summary->flops += summary->operations[op].flops;
    }
    summary->operations[0].bytes = (double)plan->graph.tensors[plan->graph.ops[0].writes[0]].bytes; /* the input */
    free(launches);
    launch_list_free(&list);
}

static void describe_operations(const Plan *plan, Summary *summary) {
    bool backward = false;
    for (int i = 0, stretch = 0; i < plan->graph.op_count; i++) {
        const Op *op = &plan->graph.ops[i];
        OperationSummary *operation = APPEND(summary->operations, summary->operation_count);
        stretch += i == plan->stretches[stretch].ops.end;
        *operation = (OperationSummary){.backward = backward, .stretch = stretch};
        name_operation(op, operation);
        describe_shapes(&plan->graph, op, operation);
        backward |= op->type == &loss_op;
    }
    add_costs(plan, summary);
}

static BucketSummary describe_bucket(const Model *model, const Storage *storage, int index) {
    const Bucket *bucket = &storage->buckets[index];
    BucketSummary summary = {.values = bucket->count, .factored = bucket->inputs, .read_as_fp32 = bucket->read_as_fp32};
    const char *first = NULL, *last = NULL;
    for (int i = 0; i < model->parameter_count; i++) {
        if (storage->slots[i].bucket != index) continue;
        last = model->layers[model->parameters[i].layer].name;
        if (!first) first = last;
    }
    snprintf(summary.layers, sizeof summary.layers, "%s%s%s", last ? last : "", first == last ? "" : " to ",
             first == last ? "" : first);
    return summary;
}

static MemorySummary describe_memory(const Plan *plan, const Optimizer *optimizer) {
    const Storage *storage = plan->graph.storage;
    size_t array_bytes = (size_t)storage->values * sizeof(float);
    size_t rounded_bytes = plan->graph.spec.precision == PRECISION_BF16 ? array_bytes / 2 : 0;
    MemorySummary memory = {.weights_bytes =
                                array_bytes + rounded_bytes + (size_t)storage->statistic_values * sizeof(float),
                            .optimizer_bytes = array_bytes * (size_t)(optimizer_keeps(optimizer, ARRAY_VELOCITY) +
                                                                      optimizer_keeps(optimizer, ARRAY_VARIANCE)),
                            .gradients_bytes = (size_t)storage->gradient_values * sizeof(float),
                            .activations_bytes = plan->pool_bytes + plan->factors_bytes};
    memory.total_bytes =
        memory.weights_bytes + memory.optimizer_bytes + memory.gradients_bytes + memory.activations_bytes;
    return memory;
}

Summary summary_of(const Plan *plan, const Optimizer *optimizer) {
    const Graph *graph = &plan->graph;
    Summary summary = {.stretch_count = plan->stretch_count, .memory = describe_memory(plan, optimizer)};
    describe_operations(plan, &summary);
    for (int i = 0; i < graph->storage->bucket_count; i++)
        *APPEND(summary.buckets, summary.bucket_count) = describe_bucket(graph->model, graph->storage, i);
    return summary;
}

bool summary_make(const Model *model, const SummaryRequest *request, Summary *summary, Error *error) {
    if (!plan_check_rows(model, request->batch, error)) return false;
    Storage storage = storage_plan(model, &request->exchange, request->workers, request->batch);
    GraphSpec spec = {.rows = request->batch,
                      .factor_rows = request->batch,
                      .precision = request->precision,
                      .training = true,
                      .no_fusion = request->no_fusion};
    Plan plan = plan_make(model, &storage, &spec);
    *summary = summary_of(&plan, &request->optimizer);
    plan_free(&plan);
    storage_free(&storage);
    return true;
}

void summary_free(Summary *summary) {
    free(summary->operations);
    free(summary->buckets);
    *summary = (Summary){0};
}
