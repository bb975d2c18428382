/* Fusion: a map moves into the epilogue of the operation that made its input, if the epilogue's order allows it and
 * whatever else the map reads exists by then. From that one rule follow
 *
 *     VGG's       conv+bias+pool+relu     and  conv dx+relu dx+unpool+sums
 *     ResNet's    batchnorm+add+relu      and  conv dx+add+relu dx+sums
 *     an MLP's    linear+bias+store+gelu  and  linear dx+gelu dx+sums
 *
 * Where something else needs the value in between, a `store` keeps it. */
#include "base/heap.h"
#include "nn/graph/plan.h"
#include "nn/graph/pointwise.h"

/* More would leave a matrix kernel no registers to keep their loads in flight. */
enum { MOST_FETCHED_TENSORS = 3 };

static bool is_lone_relu(const Op *op) { return op->type == &map_op && op->epilogue.program[0].opcode == OPCODE_RELU; }

/* The maximum of ReLUs is the ReLU of the maximum, and the gradients agree too: where the maximum is not positive,
 * both are zero. Pooling first leaves ReLU a fraction of the values, and is the epilogue's order. */
static void take_maxima_first(Graph *graph) {
    Use *uses = graph_uses(graph);
    for (Op *second = graph->ops; second < graph->ops + graph->op_count; second++) {
        TensorId between = second->inputs[0], result = second->result;
        if (!op_takes_maxima(second) || uses[between].readers > 1) continue;
        Op *first = &graph->ops[uses[between].maker], relu = *first, pool = *second;
        if (!is_lone_relu(&relu)) continue;

        graph->tensors[between] = graph->tensors[result];
        graph->tensors[between].base = between;
        pool.inputs[0] = relu.inputs[MAP_INPUT];
        pool.result = relu.inputs[MAP_INPUT] = between;
        relu.result = result;
        relu.epilogue.shape = graph_shape(graph, result);
        *first = pool, *second = relu;
    }
    free(uses);
}

void reorder_forward_pass(Graph *graph) {
    take_maxima_first(graph);
    for (int i = 0; i < graph->op_count; i++)
        if (graph->ops[i].type->reorder) graph->ops[i].type->reorder(graph, i);
}

static int fetched_tensors(const OpEpilogue *epilogue) {
    int count = epilogue->partner != 0;
    for (const OpInstruction *next = epilogue->program; next < epilogue->program + epilogue->length; next++)
        count += next->opcode == OPCODE_FUNCTION_GRADIENT ||
                 ((next->opcode == OPCODE_ADD || next->opcode == OPCODE_MUL) && !next->broadcast);
    return count;
}

/* Whether `second` can follow `first` within pool -> program -> unpool -> sums, with `stores` more instructions
 * between. */
static bool can_follow(const OpEpilogue *first, const OpEpilogue *second, int stores) {
    if (fetched_tensors(first) + fetched_tensors(second) > MOST_FETCHED_TENSORS) return false;
    if (first->sums) /* it may take them on the way */
        return !stores && !first->unpool_choices && !second->pool && !second->unpool_choices && !second->sums &&
               first->length + 1 + second->length <= MAX_INSTRUCTIONS;
    if (first->unpool_choices) return !second->pool && !second->length && !second->unpool_choices;
    if (second->pool && (first->pool || first->length || stores)) return false;
    if (second->unpool_choices && first->pool) return false;
    return first->length + stores + second->length <= MAX_INSTRUCTIONS;
}

static bool sums_in_program(const OpEpilogue *epilogue) {
    for (int i = 0; i < epilogue->length; i++)
        if (epilogue->program[i].opcode == OPCODE_SUMS) return true;
    return false;
}

static void append_map(Op *op, const Op *map, bool store_between) {
    OpEpilogue *to = &op->epilogue;
    const OpEpilogue *from = &map->epilogue;
    if (from->pool) to->pool = true, to->pool_choices = from->pool_choices;
    if (to->sums && !sums_in_program(to)) to->program[to->length++] = (OpInstruction){.opcode = OPCODE_SUMS};
    if (store_between) to->program[to->length++] = (OpInstruction){.opcode = OPCODE_STORE, .operand = op->result};
    for (int i = 0; i < from->length; i++) to->program[to->length++] = from->program[i];
    if (from->unpool_choices) to->unpool_choices = from->unpool_choices;
    if (from->sums) to->sums = from->sums, to->products = from->products, to->partner = from->partner;
    if (map->result) op->result = map->result;
}

/* The operation whose result a map takes, if that can end in an epilogue. */
static Op *source_of(const Graph *graph, const Use *uses, const Op *map) {
    TensorId x = map->inputs[MAP_INPUT];
    if (map->type != &map_op || map->prologues[MAP_INPUT].scales || uses[x].maker < 0) return NULL;
    Op *maker = &graph->ops[uses[x].maker];
    return maker->result == x && !maker->type->no_epilogue ? maker : NULL;
}

static bool operands_exist_before(const Use *uses, const Op *map, int op) {
    TensorList reads = op_reads(map);
    for (int i = 1; i < reads.count; i++) /* the first is its input */
        if (uses[reads.ids[i]].maker >= op) return false;
    return true;
}

static void note_maker(Use *uses, const Op *op, int place) {
    TensorList writes = op_writes(op);
    for (int i = 0; i < writes.count; i++) uses[writes.ids[i]].maker = place;
}

/* Operations that were merged into others have lost their type. */
static void drop_merged(Graph *graph) {
    int kept = 0;
    for (int i = 0; i < graph->op_count; i++)
        if (graph->ops[i].type) graph->ops[kept++] = graph->ops[i];
    graph->op_count = kept;
}

/* Two layers that get the same gradient both want its sums. The source takes them once, and the map becomes a copy.
 * Synchronised statistics are summed over the workers in place, so there they cannot be shared. */
static bool share_sums(const Graph *graph, Op *source, Op *map) {
    OpEpilogue *taken = &source->epilogue, wanted = map->epilogue;
    if (map->result || !taken->sums || sums_in_program(taken) || (taken->products && wanted.products) ||
        fetched_tensors(taken) + fetched_tensors(&wanted) > MOST_FETCHED_TENSORS || graph_joint_rows(graph))
        return false;
    if (wanted.products) taken->products = wanted.products, taken->partner = wanted.partner;
    *map =
        (Op){&copy_op, {taken->sums}, {wanted.sums}, .layer = map->layer, .bucket = map->bucket, .phase = map->phase};
    return true;
}

/* Sums leave the value as it is, so it does not matter to them who else reads it. */
static void hoist_maps(Graph *graph, bool may_store) {
    Use *uses = graph_uses(graph);
    for (Op *map = graph->ops; map < graph->ops + graph->op_count; map++) {
        Op *source = source_of(graph, uses, map);
        if (!source) continue;
        int place = (int)(source - graph->ops);
        bool store = map->result && uses[source->result].readers > 1;
        if ((store && !may_store) || !operands_exist_before(uses, map, place)) continue;
        if (can_follow(&source->epilogue, &map->epilogue, store)) append_map(source, map, store), map->type = NULL;
        else if (!share_sums(graph, source, map)) continue;
        note_maker(uses, source, place);
    }
    drop_merged(graph);
    free(uses);
}

/* Where a map has to wait for an operand, the map before it can wait too, and the two become one pass. */
static void sink_maps(Graph *graph) {
    Use *uses = graph_uses(graph);
    for (Op *map = graph->ops; map < graph->ops + graph->op_count; map++) {
        Op *source = source_of(graph, uses, map);
        if (!source || source->type != &map_op || uses[source->result].readers > 1 || op_writes(source).count > 1 ||
            !can_follow(&source->epilogue, &map->epilogue, 0))
            continue;
        append_map(source, map, false);
        *map = *source;
        source->type = NULL;
    }
    drop_merged(graph);
    free(uses);
}

/* An operation that has cleared its type reads nothing any more. */
static void rewrite(Graph *graph, const Use *uses, Op *op, void (*hook)(Graph *, const Use *, Op *)) {
    hook(graph, uses, op);
    if (!op->type) *op = (Op){0};
}

void fuse_maps(Graph *graph) {
    hoist_maps(graph, false);
    sink_maps(graph);
    hoist_maps(graph, true);

    Use *uses = graph_uses(graph);
    for (Op *op = graph->ops; op < graph->ops + graph->op_count; op++)
        if (op->type->rewrite) rewrite(graph, uses, op, op->type->rewrite);
    for (int i = graph->op_count - 1; i >= 0; i--)
        if (graph->ops[i].type && graph->ops[i].type->nest)
            rewrite(graph, uses, &graph->ops[i], graph->ops[i].type->nest);
    drop_merged(graph);
    free(uses);
}

/* Where the update is all that reads a weight gradient, the product runs in the update's place and ends in it, so the
 * gradient never reaches memory. Clipping reads the gradient too, which is how it turns this off. */
void fuse_updates(Graph *graph) {
    Use *uses = graph_uses(graph);
    for (Op *update = graph->ops; update < graph->ops + graph->op_count; update++) {
        Use gradient = uses[update->inputs[0]];
        if (update->phase != PHASE_UPDATE || gradient.maker < 0 || gradient.readers > 1) continue;
        Op *product = &graph->ops[gradient.maker];
        if (!product->type->with_update) continue;
        update->type = product->type->with_update;
        update->layer = product->layer;
        for (int port = 0; port < MAX_PORTS; port++) update->inputs[port] = product->inputs[port];
        product->type = NULL;
    }
    drop_merged(graph);
    free(uses);
}
