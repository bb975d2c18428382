/* Streams and events. An event is a mark in a stream: a record moves it, and a wait copies it as it is at that moment.
 * So a wait binds to the latest record already called, and one on an event that was never recorded does nothing. */
#include "runtime/sim/calls.h"
#include "runtime/sim/queue.h"

#include <math.h>

static const double POLL_SECONDS = 0.05;

Stream *stream_new(Context *context) {
    Stream *stream = handle_create(sizeof(Stream));
    stream->context = context;
    stream->order = context->order << 32 | context->stream_count++;
    return stream;
}

CUresult stream_resolve(Stream **stream) {
    if (!*stream) *stream = host_thread()->context->default_stream;
    if ((*stream)->destroyed || (*stream)->context->destroyed)
        return refuse(CUDA_ERROR_INVALID_HANDLE, "the stream was destroyed");
    return (*stream)->context->sticky_error;
}

static CUresult resolve_uncaptured(Stream **stream) {
    TRY(stream_resolve(stream));
    if (!(*stream)->capture) return CUDA_SUCCESS;
    return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is being captured");
}

void count_streams(Context *context, int change) {
    int *working = &sim.working_contexts[machine_host(sim.machine, context->card)];
    *working -= context->live_streams > 0;
    context->live_streams += change;
    *working += context->live_streams > 0;
}

CUresult sim_cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) {
    (void)priority;
    BEGIN_CALL(CURRENT_CONTEXT);
    if (flags != CU_STREAM_NON_BLOCKING)
        return refuse(CUDA_ERROR_INVALID_VALUE, "only non-blocking streams are simulated");
    *stream = stream_new(host_thread()->context);
    count_streams(host_thread()->context, 1);
    return CUDA_SUCCESS;
}

/* What is queued still runs, and marks may still point here, so the struct stays. */
CUresult sim_cuStreamDestroy(CUstream stream) {
    BEGIN_CALL(ANY_CONTEXT);
    if (!stream) return CUDA_ERROR_INVALID_HANDLE;
    TRY(resolve_uncaptured(&stream));
    stream->destroyed = true;
    count_streams(stream->context, -1);
    return CUDA_SUCCESS;
}

CUresult sim_cuStreamSynchronize(CUstream stream) {
    BEGIN_CALL(stream ? ANY_CONTEXT : CURRENT_CONTEXT);
    TRY(resolve_uncaptured(&stream));
    host_await(queue_end(stream), INFINITY);
    return stream->context->sticky_error;
}

static CUresult check_event(const Event *event) {
    if (event && !event->destroyed && !event->context->destroyed) return event->context->sticky_error;
    refuse(CUDA_ERROR_INVALID_HANDLE, "the event does not exist");
    return CUDA_ERROR_INVALID_HANDLE;
}

CUresult sim_cuEventCreate(CUevent *event, unsigned flags) {
    BEGIN_CALL(CURRENT_CONTEXT);
    *event = handle_create(sizeof(Event));
    **event = (Event){.context = host_thread()->context, .timed = !(flags & CU_EVENT_DISABLE_TIMING)};
    return CUDA_SUCCESS;
}

CUresult sim_cuEventDestroy(CUevent event) {
    BEGIN_CALL(ANY_CONTEXT);
    TRY(check_event(event));
    event->destroyed = true;
    if (event->queued_records == 0) handle_free(event);
    return CUDA_SUCCESS;
}

CUresult sim_cuEventRecord(CUevent event, CUstream stream) {
    BEGIN_CALL(stream ? ANY_CONTEXT : CURRENT_CONTEXT);
    TRY(check_event(event));
    TRY(stream_resolve(&stream));
    if (event->context != stream->context)
        return refuse(CUDA_ERROR_INVALID_HANDLE, "an event is recorded on a stream of another context");
    if (stream->capture) {
        capture_record(stream, event);
        return CUDA_SUCCESS;
    }
    event->capture = 0;
    event->queued_records++;
    queue_add(stream, &(Op){.kind = OP_RECORD, .record = event});
    event->mark = queue_end(stream);
    event->issued_at = host_thread()->clock;
    host_end_enqueue(stream, CALL_EVENT);
    return CUDA_SUCCESS;
}

CUresult sim_cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    BEGIN_CALL(stream ? ANY_CONTEXT : CURRENT_CONTEXT);
    TRY(check_event(event));
    TRY(stream_resolve(&stream));
    if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
    if (stream->capture || event->capture) return capture_wait(stream, event);
    /* The record was called first, so if another thread called it, this one must have waited until then. */
    host_thread()->clock = fmax(host_thread()->clock, event->issued_at);
    queue_add(stream, &(Op){.kind = OP_WAIT, .wait = event->mark});
    host_end_enqueue(stream, CALL_EVENT);
    return CUDA_SUCCESS;
}

CUresult sim_cuEventSynchronize(CUevent event) {
    BEGIN_CALL(ANY_CONTEXT);
    TRY(check_event(event));
    host_await(event->mark, INFINITY);
    return CUDA_SUCCESS;
}

/* Asking twice in a row is polling. The thread then sleeps here, as if it had lost its core: the simulated GPUs need
 * that core, and the virtual clock needs to know that the thread is waiting. */
CUresult sim_cuEventQuery(CUevent event) {
    bool polling = event == host_thread()->polled;
    BEGIN_CALL(ANY_CONTEXT);
    TRY(check_event(event));
    if (polling ? host_await(event->mark, POLL_SECONDS) : host_sees(event->mark)) return CUDA_SUCCESS;
    host_thread()->polled = event;
    return CUDA_ERROR_NOT_READY;
}

CUresult sim_cuEventElapsedTime(float *ms, CUevent start, CUevent end) {
    BEGIN_CALL(ANY_CONTEXT);
    TRY(check_event(start));
    TRY(check_event(end));
    if (start->context != end->context)
        return refuse(CUDA_ERROR_INVALID_HANDLE, "events of two contexts have no common clock");
    if (!start->timed || !end->timed || !start->mark.stream || !end->mark.stream)
        return refuse(CUDA_ERROR_INVALID_HANDLE, "elapsed time needs two recorded events with timing");
    if (!host_sees(start->mark) || !host_sees(end->mark)) return CUDA_ERROR_NOT_READY;
    *ms = (float)(1e3 * (end->reached_at - start->reached_at));
    return CUDA_SUCCESS;
}
