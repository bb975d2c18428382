#include "nn/plan/graph.h"

#include "base/heap.h"
#include "cu/epilogue/epilogue.h"

static TensorId add_tensor(Graph *graph, Tensor tensor) {
    *APPEND(graph->tensors, graph->tensor_count) = tensor;
    return graph->tensor_count - 1;
}

Graph graph_start(const Model *model, const Storage *storage, const GraphSpec *spec) {
    Graph graph = {.model = model, .storage = storage, .spec = *spec};
    graph.factors = NEW(FactorIds, (size_t)storage->bucket_count);
    graph_bytes(&graph, 0); /* takes the id that means none */
    return graph;
}

void graph_free(Graph *graph) {
    free(graph->tensors);
    free(graph->ops);
    free(graph->factors);
    *graph = (Graph){0};
}

Shape graph_stored_shape(const Graph *graph, ImageShape image) {
    return (Shape){graph->spec.rows, image.h, image.w, (int32_t)round_up(image.c, VECTOR)};
}

static size_t activation_bytes(const Graph *graph, Shape shape) {
    return (size_t)shape_values(shape) * (size_t)precision_bytes(graph->spec.precision);
}

TensorId graph_tensor(Graph *graph, Shape shape) {
    return add_tensor(graph, (Tensor){.bytes = activation_bytes(graph, shape), .shape = shape, .bucket = -1});
}

void graph_reshape(Graph *graph, TensorId id, Shape shape) {
    graph->tensors[id].shape = shape;
    graph->tensors[id].bytes = activation_bytes(graph, shape);
}

TensorId graph_bytes(Graph *graph, size_t bytes) { return add_tensor(graph, (Tensor){.bytes = bytes, .bucket = -1}); }

static const ParameterSlot *current_slot(const Graph *graph, int index) {
    return &graph->storage->slots[graph->layer->first_parameter + index];
}

static TensorId slot_tensor(Graph *graph, const ParameterSlot *slot, Home home) {
    size_t value_bytes = home == HOME_ROUNDED ? sizeof(uint16_t) : sizeof(float);
    return add_tensor(graph, (Tensor){.home = home,
                                      .offset_bytes = (size_t)slot->first * value_bytes,
                                      .bytes = (size_t)slot_values(slot) * value_bytes,
                                      .bucket = slot->bucket,
                                      .wants_gradient = slot->bucket >= 0});
}

TensorId graph_parameter(Graph *graph, int index) {
    const ParameterSlot *slot = current_slot(graph, index);
    if (slot->bucket < 0) return slot_tensor(graph, slot, HOME_STATISTICS);
    bool rounded = graph->spec.precision == PRECISION_BF16 && !graph->storage->buckets[slot->bucket].read_as_fp32;
    return slot_tensor(graph, slot, rounded ? HOME_ROUNDED : HOME_WEIGHTS);
}

TensorId graph_parameter_gradient(Graph *graph, int index) {
    return slot_tensor(graph, current_slot(graph, index), HOME_GRADIENTS);
}

static void make_factor(Graph *graph, TensorId id) {
    Tensor *tensor = &graph->tensors[id];
    Shape whole = tensor->shape;
    whole.n = graph->spec.factor_rows;
    tensor->home = HOME_FACTORS;
    tensor->bytes = activation_bytes(graph, whole);
}

bool graph_hand_over_factors(Graph *graph, int index, TensorId x, TensorId dy) {
    int bucket = current_slot(graph, index)->bucket;
    if (!graph->storage->buckets[bucket].inputs) return false;
    graph->factors[bucket] = (FactorIds){x, dy};
    make_factor(graph, x);
    make_factor(graph, dy);
    return true;
}

static void list_ids(TensorList *list, const TensorId *ids, int count) {
    for (int i = 0; i < count; i++)
        if (ids[i]) list->ids[list->count++] = ids[i];
}

TensorList op_reads(const Op *op) {
    TensorList list = {0};
    list_ids(&list, op->reads, MAX_READS);
    for (int i = 0; i < STAGE_COUNT; i++) list_ids(&list, &op->stages[i].reads, 1);
    return list;
}

TensorList op_writes(const Op *op) {
    TensorList list = {0};
    list_ids(&list, &op->out, 1);
    list_ids(&list, op->writes, MAX_WRITES);
    for (int i = 0; i < STAGE_COUNT; i++) list_ids(&list, op->stages[i].writes, 2);
    return list;
}

Use *graph_uses(const Graph *graph) {
    Use *uses = NEW(Use, (size_t)graph->tensor_count);
    for (int id = 0; id < graph->tensor_count; id++) uses[id] = (Use){-1, graph->tensors[id].home == HOME_FACTORS};
    for (int i = 0; i < graph->op_count; i++) {
        TensorList reads = op_reads(&graph->ops[i]), writes = op_writes(&graph->ops[i]);
        for (int j = 0; j < reads.count; j++) uses[reads.ids[j]].readers++;
        for (int j = 0; j < writes.count; j++) uses[writes.ids[j]].maker = i;
    }
    return uses;
}

void graph_run(Graph *graph, Op op) {
    op.layer = graph->layer;
    *APPEND(graph->ops, graph->op_count) = op;
}

TensorId graph_make(Graph *graph, Op op, Shape shape) {
    op.shape = shape;
    if (op.stages[STAGE_POOL].on) shape.h /= 2, shape.w /= 2;
    if (op.stages[STAGE_UNPOOL].on) shape.h *= 2, shape.w *= 2;
    op.out = graph_tensor(graph, shape);

    TensorList reads = op_reads(&op);
    for (int i = 0; i < reads.count; i++)
        graph->tensors[op.out].wants_gradient |= graph->tensors[reads.ids[i]].wants_gradient;
    graph_run(graph, op);
    return op.out;
}

static void launch_map(LaunchList *list, const Binding *binding, const Op *op) {
    MapArgs args = {bound(binding, op->reads[0]), bound_epilogue(binding, op)};
    map_launch(list, &args);
}

const OpType map_op = {"map", .launch = launch_map};

TensorId graph_map(Graph *graph, TensorId in, StageKind kind, Stage stage) {
    Op op = {.type = &map_op, .reads = {in}, .shape = graph_shape(graph, in)};
    op.stages[kind] = stage;
    op.stages[kind].on = true;
    if (kind != STAGE_SUMS) return graph_make(graph, op, op.shape);
    graph_run(graph, op);
    return 0;
}

/* The sum can ride only on the operand that is made later, since the other must exist by then. */
TensorId graph_add(Graph *graph, TensorId a, TensorId b) {
    return graph_map(graph, a > b ? a : b, STAGE_ADD, (Stage){.reads = a > b ? b : a});
}

void graph_add_gradient(Graph *graph, TensorId x, TensorId dx) {
    if (!graph->tensors[x].wants_gradient) return;
    TensorId earlier = graph->tensors[x].gradient;
    TensorId sum = earlier ? graph_add(graph, earlier, dx) : dx;
    graph->tensors[x].gradient = sum;
}

void graph_make_gradient(Graph *graph, TensorId x, Op op) {
    if (graph->tensors[x].wants_gradient) graph_add_gradient(graph, x, graph_make(graph, op, graph_shape(graph, x)));
}

void *bound(const Binding *binding, TensorId id) {
    const Tensor *tensor = &binding->graph->tensors[id];
    return id ? binding->homes[tensor->home] + tensor->offset_bytes : NULL;
}

Epilogue bound_epilogue(const Binding *binding, const Op *op) {
    const Stage *stages = op->stages;
    bool add_late = stages[STAGE_LATE_ADD].on;
    return (Epilogue){.shape = op->shape,
                      .precision = binding->graph->spec.precision,
                      .bias = bound(binding, stages[STAGE_BIAS].reads),
                      .pool = stages[STAGE_POOL].on,
                      .pool_choices = bound(binding, stages[STAGE_POOL].writes[0]),
                      .addend = bound(binding, stages[add_late ? STAGE_LATE_ADD : STAGE_ADD].reads),
                      .add_late = add_late,
                      .relu = stages[STAGE_RELU].on,
                      .relu_mask = bound(binding, stages[STAGE_RELU].writes[0]),
                      .gate = bound(binding, stages[STAGE_GATE].reads),
                      .unpool_choices = bound(binding, stages[STAGE_UNPOOL].reads),
                      .out = bound(binding, op->out),
                      .sums = bound(binding, stages[STAGE_SUMS].writes[0]),
                      .products = bound(binding, stages[STAGE_SUMS].writes[1]),
                      .partner = bound(binding, stages[STAGE_SUMS].reads),
                      /* Only BatchNorm takes products. A bias needs no mask, since filler has no gradient. */
                      .step = stages[STAGE_SUMS].writes[1] ? binding->step : NULL};
}
