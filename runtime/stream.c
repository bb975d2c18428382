#include "runtime/stream.h"

#include "runtime/watchdog.h"

/* Lower is more urgent, and the driver clamps it to what the card has. */
enum { ORDINARY_PRIORITY = 0, URGENT_PRIORITY = -1 };

CUstream stream_create(bool urgent) {
    CUstream stream;
    CU(cuStreamCreateWithPriority(&stream, CU_STREAM_NON_BLOCKING, urgent ? URGENT_PRIORITY : ORDINARY_PRIORITY));
    return stream;
}

CUevent event_create(void) {
    CUevent event;
    CU(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    return event;
}

CUevent event_create_timed(void) {
    CUevent event;
    CU(cuEventCreate(&event, CU_EVENT_DEFAULT));
    return event;
}

void stream_wait(CUstream stream) { CU_WAIT(cuStreamSynchronize(stream), "the work on a stream"); }
void event_wait(CUevent event) { CU_WAIT(cuEventSynchronize(event), "an event"); }

double event_seconds(CUevent start, CUevent end) {
    float ms;
    event_wait(end);
    CU(cuEventElapsedTime(&ms, start, end));
    return ms / 1e3;
}

/* With memory that is not pinned, the driver may block in the copy itself. */
void stream_upload(CUstream stream, void *to_device, const void *from_host, size_t bytes) {
    if (bytes) CU_WAIT(cuMemcpyHtoDAsync(address_of(to_device), from_host, bytes, stream), "a copy to its GPU");
    stream_wait(stream);
}

void stream_download(CUstream stream, void *to_host, const void *from_device, size_t bytes) {
    if (bytes) CU_WAIT(cuMemcpyDtoHAsync(to_host, address_of(from_device), bytes, stream), "a copy from its GPU");
    stream_wait(stream);
}
