/* What every driver call goes through, and the memory behind the handles that they return. */
#include "runtime/sim/calls.h"

#include "base/counting.h"

#include <stdarg.h>
#include <stdio.h>

CUresult call_begin(ContextNeed need) {
    pthread_mutex_lock(&sim.lock);
    HostThread *thread = host_thread();
    thread->polled = NULL;
    if (++sim.calls == sim.failing_call) return CUDA_ERROR_UNKNOWN;
    if (need == ANY_CONTEXT) return CUDA_SUCCESS;
    if (!thread->context || thread->context->destroyed)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
    return thread->context->sticky_error;
}

void call_end(const CUresult *begun) {
    (void)begun;
    pthread_mutex_unlock(&sim.lock);
}

CUresult refuse(CUresult result, const char *format, ...) {
    char rule[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(rule, sizeof rule, format, arguments);
    va_end(arguments);
    warning("the simulator refuses a call: %s", rule);
    return result;
}

CUresult sim_cuGetErrorName(CUresult result, const char **name) {
#define NAMED(code)                                                                                                    \
    { code, #code }
    static const struct {
        CUresult code;
        const char *name;
    } names[] = {
        NAMED(CUDA_SUCCESS),
        NAMED(CUDA_ERROR_INVALID_VALUE),
        NAMED(CUDA_ERROR_OUT_OF_MEMORY),
        NAMED(CUDA_ERROR_INVALID_DEVICE),
        NAMED(CUDA_ERROR_INVALID_CONTEXT),
        NAMED(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED),
        NAMED(CUDA_ERROR_INVALID_HANDLE),
        NAMED(CUDA_ERROR_NOT_FOUND),
        NAMED(CUDA_ERROR_NOT_READY),
        NAMED(CUDA_ERROR_ILLEGAL_ADDRESS),
        NAMED(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED),
        NAMED(CUDA_ERROR_PEER_ACCESS_NOT_ENABLED),
        NAMED(CUDA_ERROR_TOO_MANY_PEERS),
        NAMED(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED),
        NAMED(CUDA_ERROR_STREAM_CAPTURE_UNJOINED),
        NAMED(CUDA_ERROR_STREAM_CAPTURE_ISOLATION),
        NAMED(CUDA_ERROR_UNKNOWN),
    };
#undef NAMED
    *name = NULL;
    for (int i = 0; i < COUNT_OF(names); i++)
        if (names[i].code == result) *name = names[i].name;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* Stands in front of each handle's memory, and joins them all in a ring. */
typedef struct Header {
    _Alignas(16) struct Header *previous;
    struct Header *next;
} Header;

static Header handles = {&handles, &handles};

void *handle_create(size_t bytes) {
    Header *header = heap_alloc(1, sizeof(Header) + bytes);
    *header = (Header){.previous = &handles, .next = handles.next};
    handles.next->previous = header;
    handles.next = header;
    return header + 1;
}

void handle_free(void *handle) {
    Header *header = (Header *)handle - 1;
    header->previous->next = header->next;
    header->next->previous = header->previous;
    free(header);
}

void handles_free_all(void) {
    for (Header *header = handles.next, *next; header != &handles; header = next) {
        next = header->next;
        free(header);
    }
    handles = (Header){&handles, &handles};
}
