/* A tensor lives from the operation that writes it to the last that reads it, and two may share memory if their
 * lives do not meet. The largest choose first, and each takes the lowest gap that is free for all its life. */
#include "base/heap.h"
#include "nn/graph/plan.h"

#include <string.h>

enum { TENSOR_ALIGNMENT = 1024 };

typedef struct {
    TensorId id;
    int first, last; /* operations */
    size_t offset_bytes, bytes;
} Life;

static size_t aligned(size_t bytes) { return (size_t)round_up((int64_t)bytes, TENSOR_ALIGNMENT); }

static void live_until(Life *lives, const Graph *graph, TensorList tensors, int op) {
    for (int i = 0; i < tensors.count; i++) {
        TensorId id = graph->tensors[tensors.ids[i]].base;
        if (graph->tensors[id].memory != MEMORY_POOL) continue;
        if (!lives[id].id)
            lives[id] = (Life){.id = id, .first = op, .bytes = aligned(tensor_size_bytes(&graph->tensors[id]))};
        lives[id].last = op;
    }
}

static int largest_first(const void *left, const void *right) {
    const Life *a = left, *b = right;
    if (a->bytes != b->bytes) return a->bytes > b->bytes ? -1 : 1;
    return a->id - b->id;
}

/* `placed` is sorted by offset. */
static size_t lowest_gap(const Life *placed, int count, const Life *life) {
    size_t start = 0;
    for (const Life *other = placed; other < placed + count; other++) {
        if (other->last < life->first || life->last < other->first) continue;
        if (start + life->bytes <= other->offset_bytes) break;
        if (start < other->offset_bytes + other->bytes) start = other->offset_bytes + other->bytes;
    }
    return start;
}

static void insert_by_offset(Life *placed, int count, Life life) {
    int at = count;
    while (at > 0 && placed[at - 1].offset_bytes > life.offset_bytes) at--;
    memmove(&placed[at + 1], &placed[at], (size_t)(count - at) * sizeof life);
    placed[at] = life;
}

size_t place_pool(Graph *graph) {
    Life *lives = NEW(Life, (size_t)graph->tensor_count);
    for (int i = 0; i < graph->op_count; i++) {
        live_until(lives, graph, op_writes(&graph->ops[i]), i);
        live_until(lives, graph, op_reads(&graph->ops[i]), i);
    }
    qsort(lives, (size_t)graph->tensor_count, sizeof *lives, largest_first);

    size_t pool_bytes = 0;
    for (int i = 0; i < graph->tensor_count && lives[i].id; i++) {
        Life life = lives[i];
        life.offset_bytes = graph->tensors[life.id].offset_bytes = lowest_gap(lives, i, &life);
        insert_by_offset(lives, i, life);
        if (pool_bytes < life.offset_bytes + life.bytes) pool_bytes = life.offset_bytes + life.bytes;
    }
    free(lives);
    return pool_bytes;
}

size_t place_lasting(Graph *graph) {
    size_t bytes = 0;
    for (TensorId id = 0; id < graph->tensor_count; id++) {
        Tensor *tensor = &graph->tensors[id];
        if (tensor->memory != MEMORY_LASTING || tensor->base != id) continue;
        tensor->offset_bytes = bytes;
        bytes += aligned(tensor_size_bytes(tensor));
    }
    return bytes;
}
