/* A graph cannot hold the exchange's copies, so a step is cut wherever the exchange has to be called: before the first
 * operation that reads a bucket, and after the last that touches it.
 *
 *     await 2, 1 | input conv1 conv2 | await 0 | conv3 loss conv3' | submit 0 | conv2' conv1' | submit 1, 2
 *
 * Where nothing would overlap, the whole step is one stretch. */
#include "base/heap.h"
#include "nn/plan/passes.h"

static bool touches(const Graph *graph, TensorList tensors, int bucket) {
    for (int i = 0; i < tensors.count; i++) {
        TensorId id = tensors.ids[i];
        if (graph->tensors[id].bucket == bucket) return true;
    }
    return false;
}

static bool writes_factor(const Graph *graph, TensorList writes, int bucket) {
    for (int i = 0; i < writes.count; i++)
        if (writes.ids[i] == graph->factors[bucket].dy) return true;
    return false;
}

/* The operations during which a bucket belongs to the compute stream. */
static Span bucket_in_use(const Graph *graph, int bucket) {
    if (!graph->storage->overlapped || !graph->spec.training) return (Span){0, graph->op_count};
    Span span = {-1, 0};
    for (int i = 0; i < graph->op_count; i++) {
        TensorList reads = op_reads(&graph->ops[i]), writes = op_writes(&graph->ops[i]);
        if (!touches(graph, reads, bucket) && !touches(graph, writes, bucket) && !writes_factor(graph, writes, bucket))
            continue;
        if (span.first < 0) span.first = i;
        span.end = i + 1;
    }
    if (span.first == 1) span.first = 0; /* the input is too short to pay for a graph of its own */
    return span;
}

void cut_stretches(Plan *plan) {
    const Graph *graph = &plan->graph;
    int buckets = graph->storage->bucket_count, awaited = 0, submitted = 0;
    Span *in_use = NEW(Span, (size_t)buckets);
    for (int i = 0; i < buckets; i++) in_use[i] = bucket_in_use(graph, i);
    plan->await_order = NEW(int, (size_t)buckets);

    Stretch *stretch = NULL;
    for (int op = 0; op < graph->op_count; op++) {
        Span needed = {awaited, awaited};
        for (int i = buckets - 1; i >= 0; i--)
            if (in_use[i].first == op) plan->await_order[needed.end++] = i;
        awaited = needed.end;
        if (!stretch || needed.first < needed.end || stretch->submitted.first < submitted) {
            stretch = APPEND(plan->stretches, plan->stretch_count);
            *stretch = (Stretch){.ops = {op, op}, .awaited = needed, .submitted = {submitted, submitted}};
        }
        stretch->ops.end++;
        while (submitted < buckets && in_use[submitted].end <= op + 1) submitted++;
        stretch->submitted.end = submitted;
    }
    free(in_use);
}
