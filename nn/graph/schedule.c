/* Two streams run a step, and two rules keep them in order.
 *
 *     An operation on the communication stream waits for all computing that was enqueued before it.
 *     An operation on the compute stream waits for the latest communication that touches the same memory, where one of
 *     the two writes it. That may be the previous step's: so a sharded update runs into the next forward pass.
 *
 * The step is cut into segments wherever a stream has to wait or to signal:
 *
 *     compute         conv1 conv2 | conv3 loss conv3' |         conv2' conv1' |                  | update 0 | update 1
 *                                                      \                       \                /          /
 *     communication                                     all-reduce bucket 0     all-reduce bucket 1
 *
 * A collective on the compute stream is a segment of its own. A worker that exchanges nothing has a single segment. */
#include "base/heap.h"
#include "nn/graph/optimizer.h"
#include "nn/graph/plan.h"

#include <limits.h>

static bool any_overlap(const Graph *graph, const TensorList *some, const TensorList *others) {
    for (int i = 0; i < some->count; i++)
        for (int j = 0; j < others->count; j++)
            if (graph_tensors_overlap(graph, some->ids[i], others->ids[j])) return true;
    return false;
}

static bool conflict(const Graph *graph, const Op *a, const Op *b) {
    TensorList a_reads = op_reads(a), a_writes = op_writes(a), b_reads = op_reads(b), b_writes = op_writes(b);
    return any_overlap(graph, &a_writes, &b_writes) || any_overlap(graph, &a_writes, &b_reads) ||
           any_overlap(graph, &a_reads, &b_writes);
}

/* Operations are numbered through time here: those of the previous step are negative. */
enum { NOTHING = INT_MIN / 2 };

static int in_plan(const Graph *graph, int time) { return (time + graph->op_count) % graph->op_count; }

/* What operation `index` must wait for, unless its stream has waited as far as `awaited` already. */
static int needed_by(const Graph *graph, int index, int awaited) {
    const Op *op = &graph->ops[index];
    for (int time = index - 1; time > awaited && time > index - graph->op_count; time--) {
        const Op *other = &graph->ops[in_plan(graph, time)];
        if (other->stream != op->stream && (op->stream == STREAM_COMMUNICATION || conflict(graph, op, other)))
            return time;
    }
    return NOTHING;
}

/* For each operation, the one that it waits for, or -1. The second round knows what the previous step waited for. */
static int *find_waits(const Graph *graph) {
    int *waits = NEW(int, (size_t)graph->op_count), awaited[STREAM_COUNT] = {NOTHING, NOTHING};
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < graph->op_count; i++) {
            StreamKind stream = graph->ops[i].stream;
            int time = graph->parameters->local ? NOTHING : needed_by(graph, i, awaited[stream]);
            waits[i] = time == NOTHING ? -1 : in_plan(graph, time);
            if (time != NOTHING) awaited[stream] = time;
        }
        for (int stream = 0; stream < STREAM_COUNT; stream++) awaited[stream] -= graph->op_count;
    }
    return waits;
}

static bool is_in_line_collective(const Op *op) {
    Collective collective;
    return op->stream == STREAM_COMPUTE && op_is_collective(op, &collective);
}

void cut_segments(Plan *plan) {
    const Graph *graph = &plan->graph;
    int *waits = find_waits(graph), *segment_of = NEW(int, (size_t)graph->op_count);
    bool *signals = NEW(bool, (size_t)graph->op_count);
    if (waits[0] < 0) waits[0] = waits[1], waits[1] = -1; /* the input is too short to pay for a graph of its own */
    int last_communication = -1;                          /* whatever comes between two steps waits for it */
    for (int i = 0; i < graph->op_count; i++) {
        if (waits[i] >= 0) signals[waits[i]] = true;
        if (graph->ops[i].stream == STREAM_COMMUNICATION) last_communication = i;
    }
    if (last_communication >= 0) signals[last_communication] = true;

    Segment *open = NULL;
    for (int i = 0; i < graph->op_count; i++) {
        Segment next = {
            {i, i}, graph->ops[i].stream, waits[i], .last_micro_batch = op_awaits_whole_batch(graph, &graph->ops[i])};
        if (!open || open->signals || next.awaits >= 0 || next.stream != open->stream ||
            next.last_micro_batch != open->last_micro_batch || is_in_line_collective(&graph->ops[i]) ||
            is_in_line_collective(&graph->ops[i - 1]))
            *(open = APPEND(plan->segments, plan->segment_count)) = next;
        open->ops.end++;
        open->signals = signals[i];
        segment_of[i] = plan->segment_count - 1;
    }
    for (Segment *segment = plan->segments; segment < plan->segments + plan->segment_count; segment++)
        if (segment->awaits >= 0) segment->awaits = segment_of[segment->awaits];
    free(signals);
    free(segment_of);
    free(waits);
}
