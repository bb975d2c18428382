/* Graphs. A capture begins on one stream. Another joins it by waiting for an event that was recorded in it, and must be
 * waited for in turn before the capture ends. What each stream was given is kept as a branch:
 *
 *     branch 0    kernel  record a   kernel  kernel   wait b       a launch enqueues it on the stream that it is given,
 *     branch 1              wait a   kernel  record b              and the others on streams of the graph's own
 */
#include "runtime/sim/calls.h"
#include "runtime/sim/queue.h"

enum { MAX_BRANCHES = 8 };

typedef struct {
    Op op;
    int branch;
    int awaited; /* of OP_WAIT: the node that it follows */
} Node;

/* An executable graph is a copy of its graph, so one struct serves as both. */
struct CUgraph_st {
    Context *context;
    uint64_t capture; /* tells it from every other */
    bool is_open;     /* it is still being captured */
    Node *nodes;
    int node_count;
    Stream *branches[MAX_BRANCHES];
    int branch_count;
    Graph *next;
};

static Graph *graph_create(Context *context) {
    Graph *graph = handle_create(sizeof(Graph));
    *graph = (Graph){.context = context, .capture = ++sim.captures, .next = sim.graphs};
    return sim.graphs = graph;
}

static void graph_destroy(Graph *graph) {
    Graph **link = &sim.graphs;
    while (*link != graph) link = &(*link)->next;
    *link = graph->next;
    free(graph->nodes);
    handle_free(graph);
}

void graphs_destroy_all(void) {
    while (sim.graphs) graph_destroy(sim.graphs);
}

static void add_node(const Stream *stream, const Op *op, int awaited) {
    Graph *graph = stream->capture;
    int branch = 0;
    while (graph->branches[branch] != stream) branch++;
    *APPEND(graph->nodes, graph->node_count) = (Node){*op, branch, awaited};
}

void graph_or_queue_add(Stream *stream, const Op *op) {
    if (stream->capture) {
        add_node(stream, op, 0);
    } else {
        queue_add(stream, op);
        host_end_enqueue(stream, CALL_LAUNCH);
    }
}

void capture_record(Stream *stream, Event *event) {
    event->capture = stream->capture->capture;
    event->node = stream->capture->node_count;
    add_node(stream, &(Op){.kind = OP_RECORD}, 0);
}

CUresult capture_wait(Stream *stream, const Event *event) {
    Graph *graph = sim.graphs;
    while (graph && (graph->capture != event->capture || !graph->is_open)) graph = graph->next;
    if (!graph || (stream->capture && stream->capture != graph))
        return refuse(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "a wait and the record that it follows must be both inside "
                                                           "one capture, or both outside");
    if (!stream->capture) {
        if (stream->context != graph->context || graph->branch_count == MAX_BRANCHES)
            return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a capture holds up to %d streams of one context",
                          MAX_BRANCHES);
        graph->branches[graph->branch_count++] = stream;
        stream->capture = graph;
    }
    add_node(stream, &(Op){.kind = OP_WAIT}, event->node);
    return CUDA_SUCCESS;
}

CUresult sim_cuStreamBeginCapture(CUstream stream, unsigned mode) {
    BEGIN_CALL(CURRENT_CONTEXT);
    if (!stream || mode != CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
        return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a capture needs a stream and the THREAD_LOCAL mode");
    TRY(stream_resolve(&stream));
    if (stream->capture) return refuse(CUDA_ERROR_INVALID_VALUE, "the stream is being captured already");
    stream->capture = graph_create(stream->context);
    stream->capture->is_open = true;
    stream->capture->branches[stream->capture->branch_count++] = stream;
    return CUDA_SUCCESS;
}

/* Whether the end of the first branch follows every kernel and copy. Going backwards, `needed` grows to the last node
 * of each branch that it follows. */
static bool is_joined(const Graph *graph) {
    int needed[MAX_BRANCHES] = {graph->node_count};
    for (int i = graph->node_count - 1; i >= 0; i--) {
        const Node *node = &graph->nodes[i];
        bool followed = i < needed[node->branch];
        if (!followed && (node->op.kind == OP_KERNEL || node->op.kind == OP_COPY)) return false;
        if (!followed || node->op.kind != OP_WAIT) continue;
        int *other = &needed[graph->nodes[node->awaited].branch];
        *other = (int)larger(*other, node->awaited + 1);
    }
    return true;
}

CUresult sim_cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    BEGIN_CALL(CURRENT_CONTEXT);
    TRY(stream_resolve(&stream));
    Graph *captured = stream->capture;
    if (!captured || captured->branches[0] != stream)
        return refuse(CUDA_ERROR_INVALID_VALUE, "no capture began on this stream");
    for (int i = 0; i < captured->branch_count; i++) captured->branches[i]->capture = NULL;
    captured->is_open = false;
    if (!is_joined(captured))
        return refuse(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "a capture ends without waiting for a stream that joined it");
    *graph = captured;
    return CUDA_SUCCESS;
}

CUresult sim_cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
    BEGIN_CALL(CURRENT_CONTEXT);
    if (!graph || (flags != 0 && flags != CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY))
        return CUDA_ERROR_INVALID_VALUE;
    Graph *copy = graph_create(graph->context);
    for (int i = 0; i < graph->node_count; i++) *APPEND(copy->nodes, copy->node_count) = graph->nodes[i];
    for (copy->branch_count = 1; copy->branch_count < graph->branch_count; copy->branch_count++)
        copy->branches[copy->branch_count] = stream_new(graph->context);
    *executable = (CUgraphExec)copy;
    return CUDA_SUCCESS;
}

/* A record leaves nothing in a queue: it only notes the mark that later waits follow. */
static void enqueue_nodes(const Graph *graph, Stream *launched_on) {
    Mark *marks = NEW(Mark, (size_t)graph->node_count);
    for (int i = 0; i < graph->node_count; i++) {
        const Node *node = &graph->nodes[i];
        Stream *stream = node->branch ? graph->branches[node->branch] : launched_on;
        if (node->op.kind == OP_RECORD) marks[i] = queue_end(stream);
        else if (node->op.kind == OP_WAIT) queue_add(stream, &(Op){.kind = OP_WAIT, .wait = marks[node->awaited]});
        else queue_add(stream, &node->op);
    }
    free(marks);
}

CUresult sim_cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    BEGIN_CALL(CURRENT_CONTEXT);
    TRY(stream_resolve(&stream));
    const Graph *graph = (const Graph *)executable;
    if (!graph) return CUDA_ERROR_INVALID_VALUE;
    if (stream->capture) return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a graph launch cannot be captured");
    if (graph->context != stream->context || graph->context != host_thread()->context)
        return refuse(CUDA_ERROR_INVALID_HANDLE, "a graph is launched outside the context that captured it");

    for (const Node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        if (node->op.kind == OP_KERNEL) TRY(kernel_check_operands(&node->op.kernel, stream->context));
    enqueue_nodes(graph, stream);
    if (graph->branch_count > 1) executors_wake();
    host_end_enqueue(stream, CALL_LAUNCH);
    return CUDA_SUCCESS;
}

CUresult sim_cuGraphDestroy(CUgraph graph) {
    BEGIN_CALL(ANY_CONTEXT);
    if (!graph) return CUDA_ERROR_INVALID_VALUE;
    graph_destroy(graph);
    return CUDA_SUCCESS;
}

CUresult sim_cuGraphExecDestroy(CUgraphExec executable) { return sim_cuGraphDestroy((CUgraph)executable); }
