/* Graphs: what one stream was given during a capture, kept as a list and enqueued anew by each launch. */
#include "runtime/sim/calls.h"
#include "runtime/sim/queue.h"

/* An executable graph is a copy of its graph, so one struct serves as both. */
struct CUgraph_st {
    Context *context;
    Op *first, *last;
};

static Graph *graph_create(Context *context) {
    Graph *graph = handle_create(sizeof(Graph));
    graph->context = context;
    return graph;
}

static void graph_add(Graph *graph, const Op *op) {
    Op *added = handle_create(sizeof(Op));
    *added = *op;
    added->next = NULL;
    if (graph->last) graph->last->next = added;
    else graph->first = added;
    graph->last = added;
}

void graph_or_queue_add(Stream *stream, const Op *op) {
    if (stream->capture) {
        graph_add(stream->capture, op);
    } else {
        queue_add(stream, op);
        host_end_enqueue(stream);
    }
}

CUresult sim_cuStreamBeginCapture(CUstream stream, unsigned mode) {
    BEGIN_CALL(CURRENT_CONTEXT);
    if (!stream || mode != CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
        return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a capture needs a stream and the THREAD_LOCAL mode");
    TRY(stream_resolve(&stream));
    if (stream->capture) return refuse(CUDA_ERROR_INVALID_VALUE, "the stream is being captured already");
    stream->capture = graph_create(stream->context);
    return CUDA_SUCCESS;
}

CUresult sim_cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    BEGIN_CALL(CURRENT_CONTEXT);
    TRY(stream_resolve(&stream));
    if (!stream->capture) return refuse(CUDA_ERROR_INVALID_VALUE, "the stream is not being captured");
    *graph = stream->capture;
    stream->capture = NULL;
    return CUDA_SUCCESS;
}

CUresult sim_cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
    BEGIN_CALL(CURRENT_CONTEXT);
    if (!graph || flags != 0) return CUDA_ERROR_INVALID_VALUE;
    Graph *copy = graph_create(graph->context);
    for (const Op *op = graph->first; op; op = op->next) graph_add(copy, op);
    *executable = (CUgraphExec)copy;
    return CUDA_SUCCESS;
}

CUresult sim_cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    BEGIN_CALL(CURRENT_CONTEXT);
    TRY(stream_resolve(&stream));
    const Graph *graph = (const Graph *)executable;
    if (!graph) return CUDA_ERROR_INVALID_VALUE;
    if (stream->capture) return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a graph launch cannot be captured");
    if (graph->context != stream->context || graph->context != host_thread()->context)
        return refuse(CUDA_ERROR_INVALID_HANDLE, "a graph is launched outside the context that captured it");

    for (const Op *op = graph->first; op; op = op->next)
        if (op->kind == OP_KERNEL) TRY(kernel_check_operands(&op->kernel, stream->context));
    for (const Op *op = graph->first; op; op = op->next) queue_add(stream, op);
    host_end_enqueue(stream);
    return CUDA_SUCCESS;
}

CUresult sim_cuGraphDestroy(CUgraph graph) {
    BEGIN_CALL(ANY_CONTEXT);
    if (!graph) return CUDA_ERROR_INVALID_VALUE;
    for (Op *op = graph->first, *next; op; op = next) {
        next = op->next;
        handle_free(op);
    }
    handle_free(graph);
    return CUDA_SUCCESS;
}

CUresult sim_cuGraphExecDestroy(CUgraphExec executable) { return sim_cuGraphDestroy((CUgraph)executable); }
