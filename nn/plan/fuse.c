/* Fusion is one rule: a map moves into the epilogue of the operation that made its input, if
 *
 *     its stage comes after those already there (an addition may also follow a ReLU),
 *     whatever else it reads exists by then, and
 *     nobody else needs the value in between. (Sums leave the value as it is, so they pass this test always.)
 *
 * From it follow VGG's  conv+bias+pool+relu  and  conv dx+gate+unpool+sums,
 * and ResNet's  conv+sums,  batchnorm+add+relu  and  conv dx+add+gate+sums. */
#include "base/heap.h"
#include "nn/plan/passes.h"

static int readers_of(const Node *nodes, int count, int node) {
    int readers = 0;
    for (int i = node + 1; i < count; i++) readers += (nodes[i].from == node) + (nodes[i].with == node);
    return readers;
}

/* The maximum of ReLUs is the ReLU of the maximum, and the gradients agree too: where the maximum is not positive,
 * both are zero. Pooling first leaves ReLU a fraction of the values, and is the epilogue's order. */
void fuse_reorder(Node *nodes, int count) {
    for (int i = 1; i < count; i++) {
        Node *pool = &nodes[i], *relu = &nodes[pool->from];
        if (pool->layer->type != &maxpool_layer || relu->layer->type != &relu_layer) continue;
        if (readers_of(nodes, count, pool->from) > 1) continue;
        const Layer *first = pool->layer;
        pool->layer = relu->layer;
        relu->layer = first;
    }
}

static int last_stage(const Op *op) {
    int stage = STAGE_COUNT - 1;
    while (stage >= 0 && !op->stages[stage].on) stage--;
    return stage;
}

/* The stage that a map would be in the maker's epilogue, which has one addend. */
static int stage_in(const Op *maker, const Op *map) {
    int stage = last_stage(map);
    bool late = stage == STAGE_ADD && maker->stages[STAGE_RELU].on && !maker->stages[STAGE_ADD].on;
    return late ? STAGE_LATE_ADD : stage;
}

static bool can_merge(const Graph *graph, const Use *uses, const Op *map) {
    TensorId in = map->reads[0];
    const Op *maker = &graph->ops[uses[in].maker];
    int stage = last_stage(map);
    return maker->out == in && stage_in(maker, map) > last_stage(maker) &&
           uses[map->stages[stage].reads].maker < uses[in].maker && (stage == STAGE_SUMS || uses[in].readers == 1);
}

static void merge(Op *maker, const Op *map) {
    maker->stages[stage_in(maker, map)] = map->stages[last_stage(map)];
    if (map->out) maker->out = map->out;
}

static void refine(Graph *graph) {
    Use *uses = graph_uses(graph);
    for (Op *op = graph->ops; op < graph->ops + graph->op_count; op++)
        if (op->type->refine) op->type->refine(graph, uses, op);
    free(uses);
}

void fuse_maps(Graph *graph) {
    Use *uses = graph_uses(graph);
    int kept = 0;
    for (int i = 0; i < graph->op_count; i++) {
        Op op = graph->ops[i];
        bool merges = op.type == &map_op && can_merge(graph, uses, &op);
        int place = merges ? uses[op.reads[0]].maker : kept++;
        if (merges) merge(&graph->ops[place], &op);
        else graph->ops[place] = op;

        TensorList writes = op_writes(&op);
        for (int j = 0; j < writes.count; j++) uses[writes.ids[j]].maker = place;
    }
    graph->op_count = kept;
    free(uses);
    refine(graph);
}
