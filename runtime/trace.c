#include "runtime/trace.h"

#include "base/heap.h"
#include "runtime/stream.h"

#include <pthread.h>

/* Of a kernel or a graph. */
typedef struct {
    const void *handle;
    char *text;
} Name;

typedef struct {
    CUevent before, after;
} Bracket;

/* Where a device's clock meets the provider's. */
typedef struct {
    CUevent event;
    double seconds;
} Origin;

typedef struct {
    const Provider *inner;
    Provider outer;
    const DeviceSet *devices; /* NULL unless recording */
    Origin origins[MAX_DEVICES];

    Name *names;
    CUstream *streams; /* beside `tracks` */
    Track *tracks;
    Slice *slices;     /* MAX_SLICES */
    Bracket *brackets; /* beside them */
    int name_count, track_count, slice_count;
} Tracer;

static Tracer tracer;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* The kernels that this thread has launched since it began a capture. */
static _Thread_local struct {
    const char *first, *last;
    int count;
} captured;

static void add_name(const void *handle, char *text) {
    pthread_mutex_lock(&lock);
    *APPEND(tracer.names, tracer.name_count) = (Name){handle, text};
    pthread_mutex_unlock(&lock);
}

/* Here and for streams, the newest entry counts, since a driver reuses the handles of what was destroyed. */
static const char *name_of(const void *handle) {
    pthread_mutex_lock(&lock);
    int i = tracer.name_count - 1;
    while (i >= 0 && tracer.names[i].handle != handle) i--;
    const char *text = i >= 0 ? tracer.names[i].text : "kernel";
    pthread_mutex_unlock(&lock);
    return text;
}

bool trace_is_open(void) { return tracer.inner != NULL; }

void trace_stream(CUstream stream, const char *name) {
    if (!tracer.inner) return;
    pthread_mutex_lock(&lock);
    int count = tracer.track_count;
    *APPEND(tracer.streams, count) = stream;
    *APPEND(tracer.tracks, tracer.track_count) = (Track){device_current()->index, name};
    pthread_mutex_unlock(&lock);
}

/* NULL if the operation is not to be recorded. */
static Bracket *add_slice(CUstream stream, const char *name, size_t bytes) {
    Bracket *bracket = NULL;
    pthread_mutex_lock(&lock);
    int track = tracer.track_count - 1;
    while (track >= 0 && tracer.streams[track] != stream) track--;
    if (tracer.devices && track >= 0 && tracer.slice_count < MAX_SLICES) {
        bracket = &tracer.brackets[tracer.slice_count];
        tracer.slices[tracer.slice_count++] = (Slice){.track = track, .name = name, .bytes = bytes};
    }
    pthread_mutex_unlock(&lock);
    return bracket;
}

static Bracket *open_bracket(CUstream stream, const char *name, size_t bytes) {
    Bracket *bracket = add_slice(stream, name, bytes);
    if (!bracket) return NULL;
    *bracket = (Bracket){event_create_timed(), event_create_timed()};
    CU(cuEventRecord(bracket->before, stream));
    return bracket;
}

/* The body of a call that enqueues on `stream`. */
#define TRACED(name, bytes, call)                                                                                      \
    const Bracket *bracket = open_bracket(stream, name, bytes);                                                        \
    CUresult result = tracer.inner->driver.call;                                                                       \
    if (bracket && result == CUDA_SUCCESS) CU(cuEventRecord(bracket->after, stream));                                  \
    return result

static CUresult launch_kernel_traced(const CUlaunchConfig *config, CUfunction function, void **parameters,
                                     void **extra) {
    captured.last = name_of(function);
    if (captured.count++ == 0) captured.first = captured.last;
    CUstream stream = config->hStream;
    TRACED(captured.last, 0, cuLaunchKernelEx(config, function, parameters, extra));
}

static CUresult launch_graph(CUgraphExec graph, CUstream stream) {
    TRACED(name_of(graph), 0, cuGraphLaunch(graph, stream));
}

static CUresult upload(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    TRACED("upload", bytes, cuMemcpyHtoDAsync(to, from, bytes, stream));
}

static CUresult download(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    TRACED("download", bytes, cuMemcpyDtoHAsync(to, from, bytes, stream));
}

static CUresult copy_within(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    TRACED("copy", bytes, cuMemcpyDtoDAsync(to, from, bytes, stream));
}

static CUresult copy_to_peer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context,
                             size_t bytes, CUstream stream) {
    TRACED("peer copy", bytes, cuMemcpyPeerAsync(to, to_context, from, from_context, bytes, stream));
}

static CUresult fill(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
    TRACED("fill", bytes, cuMemsetD8Async(to, value, bytes, stream));
}

static CUresult get_function(CUfunction *function, CUmodule module, const char *name) {
    CUresult result = tracer.inner->driver.cuModuleGetFunction(function, module, name);
    if (result == CUDA_SUCCESS) add_name(*function, heap_copy(name));
    return result;
}

static CUresult begin_capture(CUstream stream, unsigned mode) {
    captured.first = captured.last = "none", captured.count = 0;
    return tracer.inner->driver.cuStreamBeginCapture(stream, mode);
}

static CUresult instantiate(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
    CUresult result = tracer.inner->driver.cuGraphInstantiateWithFlags(executable, graph, flags);
    if (result == CUDA_SUCCESS)
        add_name(*executable, heap_format("graph of %d: %s to %s", captured.count, captured.first, captured.last));
    return result;
}

void trace_open(void) {
    tracer = (Tracer){
        .inner = provider, .outer = *provider, .slices = NEW(Slice, MAX_SLICES), .brackets = NEW(Bracket, MAX_SLICES)};
    Driver *driver = &tracer.outer.driver;
    driver->cuLaunchKernelEx = launch_kernel_traced;
    driver->cuGraphLaunch = launch_graph;
    driver->cuMemcpyHtoDAsync = upload;
    driver->cuMemcpyDtoHAsync = download;
    driver->cuMemcpyDtoDAsync = copy_within;
    driver->cuMemcpyPeerAsync = copy_to_peer;
    driver->cuMemsetD8Async = fill;
    driver->cuModuleGetFunction = get_function;
    driver->cuStreamBeginCapture = begin_capture;
    driver->cuGraphInstantiateWithFlags = instantiate;
    provider = &tracer.outer;
}

/* Events of two devices have no common clock. But one on an idle stream happens as it is recorded. */
void trace_begin(const DeviceSet *devices) {
    double begun = provider->now();
    Span own = devices_own(devices);
    for (int i = own.first; i < own.end; i++) {
        device_enter(&devices->items[i]);
        CUstream stream = stream_create(false);
        CUevent event = event_create_timed();
        for (int attempt = 0; attempt < 2; attempt++) { /* the first use of a stream is slow */
            tracer.origins[i] = (Origin){event, provider->now() - begun};
            CU(cuEventRecord(event, stream));
            event_wait(event);
        }
        CU(cuStreamDestroy(stream));
    }
    tracer.devices = devices;
}

static void read_slice(Slice *slice, const Bracket *bracket) {
    int device = tracer.tracks[slice->track].device;
    device_enter(&tracer.devices->items[device]);
    slice->seconds = event_seconds(bracket->before, bracket->after);
    slice->start = tracer.origins[device].seconds + event_seconds(tracer.origins[device].event, bracket->before);
    CU(cuEventDestroy(bracket->before));
    CU(cuEventDestroy(bracket->after));
}

Trace trace_end(void) {
    for (int i = 0; i < tracer.slice_count; i++) read_slice(&tracer.slices[i], &tracer.brackets[i]);
    Span own = devices_own(tracer.devices);
    for (int i = own.first; i < own.end; i++) {
        device_enter(&tracer.devices->items[i]);
        CU(cuEventDestroy(tracer.origins[i].event));
    }
    tracer.devices = NULL;
    return (Trace){tracer.tracks, tracer.slices, tracer.track_count, tracer.slice_count,
                   tracer.slice_count == MAX_SLICES};
}

void trace_close(void) {
    if (!tracer.inner) return;
    provider = tracer.inner;
    for (int i = 0; i < tracer.name_count; i++) free(tracer.names[i].text);
    free(tracer.names);
    free(tracer.streams);
    free(tracer.tracks);
    free(tracer.slices);
    free(tracer.brackets);
    tracer = (Tracer){0};
}
