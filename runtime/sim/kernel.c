/* Compiling, loading and launching. A simulated kernel is its reference, so an image only has to remember that
 * function. */
#include "runtime/sim/calls.h"

#include <string.h>

/* A module holds one function, so one struct serves as both. */
struct CUmod_st {
    Context *context;
    const ModuleImage *image;
    bool unloaded;
};

static const ModuleImage *image_of(const Launch *launch) {
    size_t entry_bytes = strlen(launch->entry) + 1;
    ModuleImage *image = handle_create(sizeof(ModuleImage) + entry_bytes);
    *image = (ModuleImage){.entry = memcpy(image + 1, launch->entry, entry_bytes),
                           .reference = launch->reference,
                           .args_bytes = launch->args_bytes,
                           .flops = launch->flops,
                           .bytes = launch->bytes};
    return image;
}

bool sim_compile(const LaunchList *launches, int architecture, const void **images, Error *error) {
    (void)architecture;
    for (int i = 0; i < launches->count; i++)
        if (!launches->items[i].reference)
            return fail(error, "the simulator runs only the kernels' C references, not %s", launches->items[i].source);
    pthread_mutex_lock(&sim.lock);
    for (int i = 0; i < launches->count; i++) images[i] = image_of(&launches->items[i]);
    pthread_mutex_unlock(&sim.lock);
    return true;
}

static CUresult check_module(const struct CUmod_st *module) {
    if (!module || module->unloaded) return refuse(CUDA_ERROR_INVALID_HANDLE, "the module is not loaded");
    if (module->context != host_thread()->context)
        return refuse(CUDA_ERROR_INVALID_HANDLE, "%s was loaded in another context than the current one",
                      module->image->entry);
    return CUDA_SUCCESS;
}

CUresult sim_cuModuleLoadData(CUmodule *module, const void *image) {
    BEGIN_CALL(CURRENT_CONTEXT);
    if (!image) return CUDA_ERROR_INVALID_VALUE;
    *module = handle_create(sizeof **module);
    **module = (struct CUmod_st){.context = host_thread()->context, .image = image};
    return CUDA_SUCCESS;
}

CUresult sim_cuModuleUnload(CUmodule module) {
    BEGIN_CALL(CURRENT_CONTEXT);
    TRY(check_module(module));
    module->unloaded = true;
    return CUDA_SUCCESS;
}

CUresult sim_cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    BEGIN_CALL(CURRENT_CONTEXT);
    TRY(check_module(module));
    if (strcmp(name, module->image->entry) != 0) return CUDA_ERROR_NOT_FOUND;
    *function = (CUfunction)module;
    return CUDA_SUCCESS;
}

CUresult sim_cuFuncSetAttribute(CUfunction function, unsigned attribute, int value) {
    BEGIN_CALL(CURRENT_CONTEXT);
    TRY(check_module((CUmodule)function));
    bool known = attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    return known && value >= 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

const Allocation *kernel_operand(const Kernel *kernel, size_t index) {
    const char *address;
    memcpy(&address, kernel->args + index * sizeof address, sizeof address);
    return address_of(address) & ADDRESS_BIT ? memory_find(address) : NULL;
}

/* A reference could read any host address, so the check is on its arguments: every word that points into an allocation.
 */
CUresult kernel_check_operands(const Kernel *kernel, Context *context) {
    for (size_t i = 0; i < kernel->image->args_bytes / sizeof(void *); i++) {
        const Allocation *allocation = kernel_operand(kernel, i);
        if (!allocation || allocation->pinned || context_reaches(context, allocation->context)) continue;
        context->sticky_error = CUDA_ERROR_ILLEGAL_ADDRESS;
        return refuse(context->sticky_error, "%s on GPU %d is given memory of GPU %d, which it has not mapped",
                      kernel->image->entry, context->card, allocation->context->card);
    }
    return CUDA_SUCCESS;
}

CUresult sim_cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters, void **extra) {
    BEGIN_CALL(CURRENT_CONTEXT);
    CUmodule module = (CUmodule)function;
    CUstream stream = config->hStream;
    TRY(check_module(module));
    TRY(stream_resolve(&stream));
    if (stream->context != module->context)
        return refuse(CUDA_ERROR_INVALID_HANDLE, "%s is launched on another context's stream", module->image->entry);
    bool has_threads = config->gridDimX && config->gridDimY && config->gridDimZ && config->blockDimX &&
                       config->blockDimY && config->blockDimZ;
    if (!has_threads || !parameters || extra)
        return refuse(CUDA_ERROR_INVALID_VALUE, "%s has an empty grid or no parameters", module->image->entry);

    Op op = {.kind = OP_KERNEL, .kernel.image = module->image};
    memcpy(op.kernel.args, parameters[0], module->image->args_bytes);
    TRY(kernel_check_operands(&op.kernel, stream->context));
    graph_or_queue_add(stream, &op);
    return CUDA_SUCCESS;
}
