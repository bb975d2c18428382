/* Where the GPUs order every collective themselves, the whole step is captured as one CUDA graph, with the
 * communication stream as a second branch. The host then only has to launch it.
 *
 * A graph must end before the next begins, but the all-gathers of sharded weights are meant to run beside the next
 * forward pass. So they are deferred, and open the next step's graph:
 *
 *     compute          forward 1 | forward 2   backward 2 | backward 1 |
 *                      /           /                       \            \
 *     communication  gather 1    gather 2                   reduce-scatter 2, update    reduce-scatter 1, update
 *
 * Gathering weights that are already the same everywhere changes nothing, so the first step can use the same graph. */
#include "nn/train/worker.h"

#include "base/heap.h"
#include "runtime/stream.h"
#include "runtime/trace.h"

static const Plan *plan_of(const Worker *worker) { return &worker->net->train.plan; }

static Rank *rank_for(const Worker *worker, const Op *op) {
    return op->stream == STREAM_COMPUTE ? rank_in_line(worker->rank) : worker->rank;
}

static CUstream stream_for(const Worker *worker, StreamKind kind) {
    return kind == STREAM_COMPUTE ? worker->net->stream : rank_stream(worker->rank);
}

/* A trace is wanted for what happens inside a step, which a graph would hide. */
static bool can_capture(const Worker *worker) {
    const Graph *graph = &plan_of(worker)->graph;
    if (!worker->rank || trace_is_open()) return false;
    for (const Op *op = graph->ops; op < graph->ops + graph->op_count; op++) {
        Collective collective;
        if (op_is_collective(op, &collective) &&
            !collective_is_capturable(rank_for(worker, op), collective, collective_buffer(worker->net, op)))
            return false;
    }
    return true;
}

static bool is_awaited_within_step(const Plan *plan, int segment) {
    for (int later = segment + 1; later < plan->segment_count; later++)
        if (plan->segments[later].awaits == segment) return true;
    return false;
}

/* The operation from which on all communication is all-gathers that only the next step waits for. */
static int find_first_deferred(const Plan *plan) {
    int first = plan->graph.op_count;
    for (int index = plan->segment_count - 1; index >= 0 && plan->graph.parameters->overlapped; index--) {
        const Segment *segment = &plan->segments[index];
        if (segment->stream != STREAM_COMMUNICATION) continue;
        if (is_awaited_within_step(plan, index)) break;
        for (int op = segment->ops.end - 1; op >= segment->ops.first; first = op--) {
            Collective collective;
            if (!op_is_collective(&plan->graph.ops[op], &collective) || collective != ALL_GATHER) return first;
        }
    }
    return first;
}

static bool has_deferred(const Worker *worker, const Segment *segment) {
    return segment->stream == STREAM_COMMUNICATION && segment->ops.end > worker->step_graphs.first_deferred;
}

/* Kernels that follow each other are enqueued together, so that each may start while the one before it ends. */
static void enqueue_ops(Worker *worker, Span ops, CUstream stream) {
    const Pass *pass = &worker->net->train;
    for (int first = ops.first, end = 0; first < ops.end; first = end) {
        const Op *op = &pass->plan.graph.ops[first];
        Collective collective;
        end = first + 1;
        if (op_is_collective(op, &collective)) {
            collective_run(rank_for(worker, op), collective, collective_buffer(worker->net, op));
            continue;
        }
        while (end < ops.end && !op_is_collective(&pass->plan.graph.ops[end], &collective)) end++;
        program_run(worker->net->program, (Span){pass->op_launches[first].first, pass->op_launches[end - 1].end},
                    stream);
    }
}

static void make_wait(CUstream waiting, CUstream awaited, CUevent event) {
    CU(cuEventRecord(event, awaited));
    CU(cuStreamWaitEvent(waiting, event, 0));
}

/* `done` is NULL, or has an event for each segment. */
static void enqueue_deferred(Worker *worker, const CUevent *done) {
    const Plan *plan = plan_of(worker);
    CUstream stream = rank_stream(worker->rank);
    for (int index = 0; index < plan->segment_count; index++) {
        const Segment *segment = &plan->segments[index];
        if (!has_deferred(worker, segment)) continue;
        enqueue_ops(worker,
                    (Span){(int)larger(segment->ops.first, worker->step_graphs.first_deferred), segment->ops.end},
                    stream);
        if (done) CU(cuEventRecord(done[index], stream));
    }
}

/* Of the previous step, only what was deferred into this graph can still be running. */
static void enqueue_segment(Worker *worker, int index, bool gathers, const CUevent *done) {
    const Segment *segments = plan_of(worker)->segments, *segment = &segments[index];
    CUstream stream = stream_for(worker, segment->stream);
    Span ops = segment->ops;
    if (has_deferred(worker, segment)) ops.end = worker->step_graphs.first_deferred;
    if (ops.first >= ops.end) return;

    int awaits = segment->awaits;
    if (awaits >= 0 && (awaits < index || (gathers && has_deferred(worker, &segments[awaits]))))
        CU(cuStreamWaitEvent(stream, done[awaits], 0));
    enqueue_ops(worker, ops, stream);
    if (segment->signals) CU(cuEventRecord(done[index], stream));
}

static CUgraphExec capture_micro_batch(Worker *worker, bool first, bool last) {
    const Plan *plan = plan_of(worker);
    CUstream compute = worker->net->stream, communication = rank_stream(worker->rank);
    CUevent *done = NEW(CUevent, (size_t)plan->segment_count), join = event_create();
    for (int i = 0; i < plan->segment_count; i++) done[i] = event_create();

    capture_begin(compute);
    make_wait(communication, compute, join);
    if (first) enqueue_deferred(worker, done);
    for (int i = 0; i < plan->segment_count; i++)
        if (last || !plan->segments[i].last_micro_batch) enqueue_segment(worker, i, first, done);
    make_wait(compute, communication, join);
    CUgraphExec graph = capture_end(compute);

    for (int i = 0; i < plan->segment_count; i++) CU(cuEventDestroy(done[i]));
    CU(cuEventDestroy(join));
    free(done);
    return graph;
}

void step_graphs_open(Worker *worker) {
    if (!can_capture(worker)) return;
    StepGraphs *graphs = &worker->step_graphs;
    int32_t micro_batches = worker->progress->schedule->recipe.accumulate;
    *graphs = (StepGraphs){.first_deferred = find_first_deferred(plan_of(worker)), .settled = event_create()};
    for (int32_t i = 0; i < micro_batches; i++) {
        bool first = i == 0, last = i == micro_batches - 1;
        if (!graphs->graphs[first][last]) graphs->graphs[first][last] = capture_micro_batch(worker, first, last);
    }
}

void step_graphs_close(Worker *worker) {
    StepGraphs *graphs = &worker->step_graphs;
    for (int i = 0; i < 4; i++)
        if (graphs->graphs[i / 2][i % 2]) CU(cuGraphExecDestroy(graphs->graphs[i / 2][i % 2]));
    if (graphs->settled) CU(cuEventDestroy(graphs->settled));
}

bool step_graphs_launch(Worker *worker, const StepState *state, bool last) {
    Net *net = worker->net;
    StepGraphs *graphs = &worker->step_graphs;
    CUgraphExec graph = graphs->graphs[state->micro_batch == 0][last];
    if (!graph || worker->observer) return false;
    if (last) net_set_step(net, STREAM_COMMUNICATION, state, net->stream);
    rank_align(worker->rank);
    CU(cuGraphLaunch(graph, net->stream));
    graphs->gathers_are_due = last && graphs->first_deferred < plan_of(worker)->graph.op_count;
    return true;
}

void step_graphs_settle(Worker *worker) {
    StepGraphs *graphs = &worker->step_graphs;
    if (!graphs->gathers_are_due) return;
    make_wait(rank_stream(worker->rank), worker->net->stream, graphs->settled);
    enqueue_deferred(worker, NULL);
    make_wait(worker->net->stream, rank_stream(worker->rank), graphs->settled);
    graphs->gathers_are_due = false;
}
