/* Copies and fills: their bounds, the ways of pageable memory, and the faults that a machine file plants. */
#include "runtime/sim/calls.h"
#include "runtime/sim/queue.h"

#include <math.h>
#include <string.h>

static char *pointer_to(CUdeviceptr address) { return (char *)(uintptr_t)address; }

static CUresult check_bounds(const Allocation *allocation, const char *start, size_t bytes) {
    size_t room = allocation->bytes - (size_t)(start - allocation->start);
    if (bytes <= room) return CUDA_SUCCESS;
    return refuse(CUDA_ERROR_INVALID_VALUE, "%zu bytes at %p run %zu past the end of their allocation", bytes,
                  (const void *)start, bytes - room);
}

/* Sets `owner` to the context that the memory belongs to. */
static CUresult check_device(const char *start, size_t bytes, const Context **owner) {
    const Allocation *allocation = memory_find(start);
    if (!allocation || allocation->pinned) {
        refuse(CUDA_ERROR_INVALID_VALUE, "%p is not device memory", (const void *)start);
        return CUDA_ERROR_INVALID_VALUE;
    }
    *owner = allocation->context;
    return check_bounds(allocation, start, bytes);
}

static CUresult check_host(const char *start, size_t bytes, const Stream *stream, bool *pageable) {
    const Allocation *allocation = memory_find(start);
    *pageable = !allocation;
    if (!start || (allocation && !allocation->pinned))
        return refuse(CUDA_ERROR_INVALID_VALUE, "%p is not host memory", (const void *)start);
    if (*pageable && stream->capture)
        return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a copy of pageable memory cannot be captured");
    return allocation ? check_bounds(allocation, start, bytes) : CUDA_SUCCESS;
}

static CUresult submit(Stream *stream, Copy copy) {
    graph_or_queue_add(stream, &(Op){.kind = OP_COPY, .copy = copy});
    return CUDA_SUCCESS;
}

CUresult sim_cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
    BEGIN_CALL(CURRENT_CONTEXT);
    TRY(stream_resolve(&stream));
    if (bytes == 0) return CUDA_SUCCESS;
    const Context *owner;
    TRY(check_device(pointer_to(to), bytes, &owner));
    if (!context_reaches(stream->context, owner))
        return refuse(CUDA_ERROR_INVALID_VALUE, "a stream of GPU %d fills memory of GPU %d, which it has not mapped",
                      stream->context->card, owner->card);
    return submit(stream, (Copy){.to = pointer_to(to), .value = value, .bytes = bytes});
}

/* Pageable memory is read before the call returns, pinned memory only when the copy's turn comes. */
CUresult sim_cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    BEGIN_CALL(CURRENT_CONTEXT);
    TRY(stream_resolve(&stream));
    if (bytes == 0) return CUDA_SUCCESS;
    const Context *owner;
    bool pageable;
    TRY(check_device(pointer_to(to), bytes, &owner));
    TRY(check_host(from, bytes, stream, &pageable));
    Copy copy = {.to = pointer_to(to), .from = from, .bytes = bytes, .owns_source = pageable && !sim.timing_only};
    if (copy.owns_source) copy.from = memcpy(heap_resize(NULL, bytes, 1), from, bytes);
    return submit(stream, copy);
}

/* Into pageable memory, the call returns only when the copy is done. */
CUresult sim_cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    BEGIN_CALL(CURRENT_CONTEXT);
    TRY(stream_resolve(&stream));
    if (bytes == 0) return CUDA_SUCCESS;
    const Context *owner;
    bool pageable;
    TRY(check_device(pointer_to(from), bytes, &owner));
    TRY(check_host(to, bytes, stream, &pageable));
    submit(stream, (Copy){.to = to, .from = pointer_to(from), .bytes = bytes});
    if (pageable) host_await(queue_end(stream), INFINITY);
    if (pageable && sim.timing_only) memset(to, 0, bytes);
    return CUDA_SUCCESS;
}

/* The third byte of a float holds the top of its mantissa: the value goes wrong, but stays plausible. */
void fault_apply(Fault fault, void *arrived, size_t bytes) {
    enum { CORRUPT_EVERY_BYTES = 4096 };
    if (fault == FAULT_ZEROS) memset(arrived, 0, bytes);
    if (fault != FAULT_CORRUPT) return;
    for (size_t i = bytes > 2 ? 2 : 0; i < bytes; i += CORRUPT_EVERY_BYTES) ((char *)arrived)[i] ^= 0x40;
}

Fault next_fault(int card, size_t bytes) {
    const Behaviour *behaviour = &sim.machine->gpus[card].behaviour;
    sim.received_bytes[card] += (double)bytes;
    bool begun =
        sim.received_bytes[card] > behaviour->fault_after_bytes && host_now() >= behaviour->fault_after_seconds;
    return begun ? behaviour->fault : FAULT_NONE;
}

static CUresult submit_between(Stream *stream, Copy copy, const Context *to, const Context *from) {
    if (address_of(copy.to) < address_of(copy.from) + copy.bytes &&
        address_of(copy.from) < address_of(copy.to) + copy.bytes)
        return refuse(CUDA_ERROR_INVALID_VALUE, "the source and the target of a copy overlap");
    copy.mapped = to->card != from->card && (context_reaches(from, to) || context_reaches(to, from));
    if (copy.mapped) copy.fault = next_fault(to->card, copy.bytes);
    const Allocation *target = memory_find(copy.to);
    if (target->imported && target->exporter_card != from->card)
        copy.fault = next_fault(target->exporter_card, copy.bytes);
    return submit(stream, copy);
}

CUresult sim_cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    BEGIN_CALL(CURRENT_CONTEXT);
    TRY(stream_resolve(&stream));
    if (bytes == 0) return CUDA_SUCCESS;
    const Context *to_owner, *from_owner;
    TRY(check_device(pointer_to(to), bytes, &to_owner));
    TRY(check_device(pointer_to(from), bytes, &from_owner));
    Copy copy = {.to = pointer_to(to), .from = pointer_to(from), .bytes = bytes};
    return submit_between(stream, copy, to_owner, from_owner);
}

CUresult sim_cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
                               size_t bytes, CUstream stream) {
    BEGIN_CALL(CURRENT_CONTEXT);
    TRY(stream_resolve(&stream));
    if (stream->capture) return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a peer copy cannot be captured");
    if (bytes == 0) return CUDA_SUCCESS;
    const Context *to_owner, *from_owner;
    TRY(check_device(pointer_to(to), bytes, &to_owner));
    TRY(check_device(pointer_to(from), bytes, &from_owner));
    if (to_owner != to_context || from_owner != from_context)
        return refuse(CUDA_ERROR_INVALID_VALUE, "a peer copy names a context that does not own the memory");
    Copy copy = {.to = pointer_to(to), .from = pointer_to(from), .bytes = bytes};
    return submit_between(stream, copy, to_owner, from_owner);
}
