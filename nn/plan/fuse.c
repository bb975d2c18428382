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

typedef struct {
    int maker; /* an operation, or -1 for a parameter */
    int readers;
} Use;

static Use *count_readers(const Graph *graph) {
    Use *uses = NEW(Use, (size_t)graph->tensor_count);
    for (int id = 0; id < graph->tensor_count; id++) uses[id] = (Use){-1, graph->tensors[id].home == HOME_FACTORS};
    for (int i = 0; i < graph->op_count; i++) {
        TensorList reads = op_reads(&graph->ops[i]);
        for (int j = 0; j < reads.count; j++) uses[reads.ids[j]].readers++;
    }
    return uses;
}

static int last_stage(const Op *op) {
    int stage = STAGE_COUNT - 1;
    while (stage >= 0 && !op->stages[stage].on) stage--;
    return stage;
}

static bool adds_late(const Op *maker, int stage) {
    return stage == STAGE_ADD && last_stage(maker) == STAGE_RELU && !maker->stages[STAGE_ADD].on;
}

static bool can_merge(const Graph *graph, const Use *uses, const Op *map) {
    TensorId in = map->reads[0];
    const Op *maker = &graph->ops[uses[in].maker];
    int stage = last_stage(map);
    return maker->out == in && (stage > last_stage(maker) || adds_late(maker, stage)) &&
           uses[map->stages[stage].reads].maker < uses[in].maker && (stage == STAGE_SUMS || uses[in].readers == 1);
}

static void merge(Op *maker, const Op *map) {
    int stage = last_stage(map);
    maker->add_late |= adds_late(maker, stage);
    maker->stages[stage] = map->stages[stage];
    if (map->out) maker->out = map->out;
}

void fuse_maps(Graph *graph) {
    Use *uses = count_readers(graph);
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
    for (Op *op = graph->ops; op < graph->ops + kept; op++)
        if (op->type->refine) op->type->refine(graph, op);
}
