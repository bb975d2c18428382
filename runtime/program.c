#include "runtime/program.h"

#include "base/heap.h"
#include "runtime/stream.h"
#include "runtime/watchdog.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

/* From Volta on, a kernel must ask before its static and dynamic shared memory together may pass 48 KiB. */
enum { FIRST_ARCHITECTURE_THAT_ASKS = 70 };

typedef struct {
    const void *image;
    CUmodule module;
} Module;

typedef struct {
    Launch launch;
    CUfunction function;
    CUtensorMap *maps; /* one for each view */
} Kernel;

struct Program {
    Kernel *kernels;
    Module *modules;
    CUgraphExec *graphs;
    int kernel_count, module_count, graph_count;
    bool starts_early; /* see cu/dependency.cuh */
};

static CUmodule module_of(Program *program, const void *image) {
    for (int i = 0; i < program->module_count; i++)
        if (program->modules[i].image == image) return program->modules[i].module;
    Module *added = APPEND(program->modules, program->module_count);
    added->image = image;
    CU(cuModuleLoadData(&added->module, image));
    return added->module;
}

/* The limit belongs to the function, so it must suit every launch that shares it. */
static void allow_shared_memory(const Program *program, const Kernel *kernel) {
    for (const Kernel *earlier = program->kernels; earlier < kernel; earlier++)
        if (earlier->function == kernel->function && earlier->launch.shared_bytes >= kernel->launch.shared_bytes)
            return;
    CU(cuFuncSetAttribute(kernel->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                          (int)kernel->launch.shared_bytes));
}

static CUresult encode_view(const TensorView *view, CUtensorMap *map) {
    enum {
        TYPE = CU_TENSOR_MAP_DATA_TYPE_BFLOAT16,
        INTERLEAVE = CU_TENSOR_MAP_INTERLEAVE_NONE,
        SWIZZLE = CU_TENSOR_MAP_SWIZZLE_128B,
        ZERO_FILL = CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    };
    const Driver *driver = &provider->driver;
    unsigned promotion =
        view->fetches_two_chunks ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B : CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
    uint32_t step = view->im2col ? view->stride : 1, steps[] = {1, step, step, 1};
    if (view->im2col)
        return driver->cuTensorMapEncodeIm2col(map, TYPE, (uint32_t)view->rank, (void *)view->data, view->sizes,
                                               view->stride_bytes, view->lower, view->upper, view->box[0], view->box[1],
                                               steps, INTERLEAVE, SWIZZLE, promotion, ZERO_FILL);
    return driver->cuTensorMapEncodeTiled(map, TYPE, (uint32_t)view->rank, (void *)view->data, view->sizes,
                                          view->stride_bytes, view->box, steps, INTERLEAVE, SWIZZLE, promotion,
                                          ZERO_FILL);
}

/* As CU(), for the calls whose failure means little without the kernel's name. */
static void check_for_kernel(CUresult result, const char *call, const Launch *launch, int line) {
    char what[256];
    what[0] = 0;
    if (result != CUDA_SUCCESS)
        snprintf(what, sizeof what, "%s for %s of %s", call, launch->entry,
                 launch->source ? launch->source : "the references");
    driver_check(result, what, __FILE__, line);
}

static CUtensorMap *encode_views(const Launch *launch) {
    CUtensorMap *maps = aligned_alloc(_Alignof(CUtensorMap), MAX_VIEWS * sizeof *maps);
    if (!maps) fatal("out of host memory");
    for (int i = 0; i < launch->view_count; i++)
        check_for_kernel(encode_view(&launch->views[i], &maps[i]), "cuTensorMapEncode", launch, __LINE__);
    return maps;
}

static void add_kernel(Program *program, const Device *device, const Launch *launch, const void *image) {
    Kernel *kernel = &program->kernels[program->kernel_count++];
    kernel->launch = *launch;
    CUresult found = provider->driver.cuModuleGetFunction(&kernel->function, module_of(program, image), launch->entry);
    check_for_kernel(found, "cuModuleGetFunction", launch, __LINE__);
    if (launch->shared_bytes && device->architecture >= FIRST_ARCHITECTURE_THAT_ASKS)
        allow_shared_memory(program, kernel);
    if (launch->view_count) kernel->maps = encode_views(launch);
}

/* Graphs can hold an early start from CUDA 12.3 on. */
static bool can_start_early(const Device *device) {
    int driver_version;
    CU(cuDriverGetVersion(&driver_version));
    return device->architecture >= 90 && driver_version >= 12030;
}

Program *program_load(const Device *device, const LaunchList *launches, Error *error) {
    Program *program = NULL;
    const void **images = NEW(const void *, launches->count);
    if (provider->compile(launches, device->architecture, images, error)) {
        program = NEW(Program, 1);
        program->starts_early = can_start_early(device);
        program->kernels = NEW(Kernel, launches->count);
        for (int i = 0; i < launches->count; i++) add_kernel(program, device, &launches->items[i], images[i]);
    }
    free(images);
    return program;
}

void program_free(Program *program) {
    if (!program) return;
    for (int i = 0; i < program->graph_count; i++) CU(cuGraphExecDestroy(program->graphs[i]));
    for (int i = 0; i < program->module_count; i++)
        CU_WAIT(cuModuleUnload(program->modules[i].module), "its GPU to finish with its kernels");
    for (int i = 0; i < program->kernel_count; i++) free(program->kernels[i].maps);
    free(program->graphs);
    free(program->modules);
    free(program->kernels);
    free(program);
}

static void enqueue(const Kernel *kernel, const void *args, uint32_t blocks, bool early, CUstream stream) {
    const Launch *launch = &kernel->launch;
    void *parameters[1 + MAX_VIEWS] = {(void *)args};
    for (int i = 0; i < launch->view_count; i++) parameters[1 + i] = &kernel->maps[i];
    CUlaunchAttribute early_start = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {true}};
    CUlaunchConfig config = {blocks, launch->grid[1],      launch->grid[2], launch->threads, 1,
                             1,      launch->shared_bytes, stream,          &early_start,    .numAttrs = early};
    check_for_kernel(provider->driver.cuLaunchKernelEx(&config, kernel->function, parameters, NULL), "cuLaunchKernelEx",
                     launch, __LINE__);
}

void program_run_with(const Program *program, int index, const void *args, CUstream stream) {
    assert(index >= 0 && index < program->kernel_count);
    enqueue(&program->kernels[index], args, program->kernels[index].launch.grid[0], false, stream);
}

void program_run_sized(const Program *program, int index, const void *args, uint32_t blocks, bool follows,
                       CUstream stream) {
    assert(index >= 0 && index < program->kernel_count);
    enqueue(&program->kernels[index], args, blocks, program->starts_early && follows, stream);
}

/* The first launch never starts early, since a copy or another stream's event may come before it. */
void program_run(const Program *program, Span span, CUstream stream) {
    assert(span.first >= 0 && span.end <= program->kernel_count);
    for (int i = span.first; i < span.end; i++) {
        const Kernel *kernel = &program->kernels[i];
        enqueue(kernel, kernel->launch.args, kernel->launch.grid[0], program->starts_early && i > span.first, stream);
    }
}

static _Thread_local bool capturing;

bool capture_is_open(void) { return capturing; }

/* Thread-local mode, because the other workers go on allocating and loading meanwhile. */
void capture_begin(CUstream stream) {
    CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    capturing = true;
}

CUgraphExec capture_end(CUstream stream) {
    CUgraph graph;
    CUgraphExec executable;
    capturing = false;
    CU(cuStreamEndCapture(stream, &graph));
    CU(cuGraphInstantiateWithFlags(&executable, graph, CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY));
    CU(cuGraphDestroy(graph));
    return executable;
}

CUgraphExec program_capture(Program *program, Span span) {
    CUstream stream = stream_create(false);
    capture_begin(stream);
    program_run(program, span, stream);
    CUgraphExec executable = capture_end(stream);
    CU(cuStreamDestroy(stream));
    return *APPEND(program->graphs, program->graph_count) = executable;
}
