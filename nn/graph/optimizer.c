#include "nn/graph/optimizer.h"

#include "nn/graph/plan.h"

/* Arithmetic on whole arrays */

enum { FROM };
enum { TO };

static void lower_array(LaunchList *list, const Binding *binding, const Op *op) {
    const Graph *graph = binding->graph;
    ArrayArgs args = {.to = bound(binding, op->outputs[TO]),
                      .from = bound(binding, op->inputs[FROM]),
                      .count = graph->tensors[op->outputs[TO]].count,
                      .op = *(const ArrayOp *)op->attributes,
                      .ema_decay = graph->parameters->recipe.optimizer.ema_decay,
                      .step = binding->step};
    array_launch(list, &args);
}

static const OpType array_ops[] = {
    [ARRAY_OP_ACCUMULATE] = {"accumulate", .inputs = {"from"}, .outputs = {"to"}, .lower = lower_array},
    [ARRAY_OP_AVERAGE] = {"moving average", .inputs = {"from"}, .outputs = {"to"}, .lower = lower_array},
    [ARRAY_OP_ROUND] = {"round", .inputs = {"from"}, .outputs = {"to"}, .lower = lower_array},
};

static TensorId add_array_op(Graph *graph, ArrayOp kind, TensorId from, TensorId to) {
    graph_append(graph, (Op){.type = &array_ops[kind],
                             .inputs = {[FROM] = from},
                             .outputs = {[TO] = to},
                             .attributes = graph_keep(graph, &kind, sizeof kind)});
    return to;
}

void add_accumulation(Graph *graph, int bucket) {
    TensorId sum = graph_lasting_array(graph, DTYPE_F32, graph->parameters->buckets[bucket].count);
    graph->bucket_gradients[bucket] = add_array_op(graph, ARRAY_OP_ACCUMULATE, graph->bucket_gradients[bucket], sum);
}

bool op_awaits_whole_batch(const Graph *graph, const Op *op) {
    return graph->parameters->recipe.accumulate > 1 && op->phase == PHASE_UPDATE &&
           op->type != &array_ops[ARRAY_OP_ACCUMULATE];
}

void add_statistics_average(Graph *graph) {
    int64_t first = graph->parameters->first_statistic, count = graph->parameters->values - first;
    if (!count || !graph->state[ARRAY_AVERAGE]) return;
    TensorId statistics = graph_view(graph, graph->state[ARRAY_WEIGHTS], first, count);
    add_array_op(graph, ARRAY_OP_AVERAGE, statistics, graph_view(graph, graph->state[ARRAY_AVERAGE], first, count));
}

/* Only evaluation needs the average in bf16, so that copy borrows room in the pool. */
void read_average(Graph *graph) {
    TensorId average = graph->state[ARRAY_WEIGHTS] = graph->state[ARRAY_AVERAGE];
    if (!graph->rounded) return;
    graph->rounded =
        add_array_op(graph, ARRAY_OP_ROUND, average, graph_array(graph, DTYPE_BF16, graph->parameters->values));
}

/* Clipping */

static void lower_squares(LaunchList *list, const Binding *binding, const Op *op) {
    TensorId gradient = op->inputs[FROM];
    squares_launch(list, &(SquaresArgs){bound(binding, gradient), binding->graph->tensors[gradient].count,
                                        bound(binding, op->outputs[TO])});
}

static void lower_clip(LaunchList *list, const Binding *binding, const Op *op) {
    const Graph *graph = binding->graph;
    clip_launch(list, &(ClipArgs){bound(binding, op->inputs[FROM]), (int32_t)graph->tensors[op->inputs[FROM]].count,
                                  graph->parameters->recipe.clip_norm, bound(binding, op->outputs[TO])});
}

static const OpType squares_op = {"sum of squares", .inputs = {"gradient"}, .outputs = {"sums"},
                                  .lower = lower_squares};
static const OpType clip_op = {"clip", .inputs = {"sums"}, .outputs = {"factor"}, .lower = lower_clip};

TensorId add_clipping(Graph *graph) {
    int buckets = graph->parameters->bucket_count;
    TensorId sums = graph_lasting_array(graph, DTYPE_F32, (int64_t)buckets * SQUARE_SUMS);
    for (graph->bucket = 0; graph->bucket < buckets; graph->bucket++) {
        TensorId own = graph_view(graph, sums, (int64_t)graph->bucket * SQUARE_SUMS, SQUARE_SUMS);
        graph_append(graph, (Op){.type = &squares_op,
                                 .inputs = {[FROM] = graph->bucket_gradients[graph->bucket]},
                                 .outputs = {[TO] = own}});
    }
    graph->bucket = -1;
    TensorId factor = graph_lasting_array(graph, DTYPE_F32, 1);
    graph_append(graph, (Op){.type = &clip_op, .inputs = {[FROM] = sums}, .outputs = {[TO] = factor}});
    return factor;
}

/* The update */

Update bound_update(const Binding *binding, const Op *op) {
    const ParameterGroup *group = op->attributes;
    Update update = {.weights = bound(binding, op->outputs[ARRAY_WEIGHTS]),
                     .rounded = bound(binding, op->outputs[UPDATE_ROUNDED]),
                     .velocity = bound(binding, op->outputs[ARRAY_VELOCITY]),
                     .variance = bound(binding, op->outputs[ARRAY_VARIANCE]),
                     .average = bound(binding, op->outputs[ARRAY_AVERAGE]),
                     .step = binding->step,
                     .rate_scale = group->rate_scale,
                     .optimizer = binding->graph->parameters->recipe.optimizer};
    update.optimizer.weight_decay = group->weight_decay;
    return update;
}

static void lower_update(LaunchList *list, const Binding *binding, const Op *op) {
    TensorId gradient = op->inputs[UPDATE_GRADIENT];
    UpdateArgs args = {bound(binding, gradient), binding->graph->tensors[gradient].count, bound_update(binding, op)};
    args.update.clip = bound(binding, op->inputs[UPDATE_CLIP]);
    update_launch(list, &args);
}

static const OpType update_op = {"update", .inputs = {[UPDATE_GRADIENT] = "gradient", [UPDATE_CLIP] = "clip"},
                                 .lower = lower_update};

/* The slot that the value at `first` lies in. Its run ends at the nearest slot of another group, or at `*end`. */
static const ParameterSlot *run_from(const ParameterTable *table, int64_t first, int64_t *end) {
    const ParameterSlot *slots_end = table->slots + table->model->parameter_count, *holder = table->slots;
    for (const ParameterSlot *slot = table->slots; slot < slots_end; slot++)
        if (slot->first <= first && (slot->first > holder->first || holder->first > first)) holder = slot;
    for (const ParameterSlot *slot = table->slots; slot < slots_end; slot++) {
        bool alike = slot->group.rate_scale == holder->group.rate_scale &&
                     slot->group.weight_decay == holder->group.weight_decay && !slot->group.muon && !holder->group.muon;
        if (!alike && slot->first > first) *end = smaller(*end, slot->first);
    }
    return holder;
}

void add_update(Graph *graph, int bucket, int64_t first, int64_t end, TensorId clip) {
    const Bucket *own = &graph->parameters->buckets[bucket];
    while (first < end) {
        int64_t start = own->first + first, run_end = own->first + end;
        const ParameterSlot *slot = run_from(graph->parameters, start, &run_end);
        int64_t count = slot->group.muon ? slot_values(slot) : run_end - start;

        TensorId gradient = graph->bucket_gradients[bucket];
        if (!own->factored) gradient = graph_view(graph, gradient, first, count);
        Op op = {.type = &update_op,
                 .inputs = {[UPDATE_GRADIENT] = gradient, [UPDATE_CLIP] = clip},
                 .attributes = &slot->group};
        for (StateArray array = 0; array < ARRAY_COUNT; array++)
            op.outputs[array] = graph_view(graph, graph->state[array], start, count);
        if (!own->read_as_fp32) op.outputs[UPDATE_ROUNDED] = graph_view(graph, graph->rounded, start, count);
        if (slot->group.muon) add_muon_update(graph, op, (int)(slot - graph->parameters->slots));
        else graph_append(graph, op);
        first += run_end - start;
    }
}
