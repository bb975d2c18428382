/* A stand-in for libcuda.so.1, so that the real provider meets several cards on a machine that has none. Device memory
 * is host memory, copies happen at once, and kernels do nothing. The environment describes the cards:
 *
 *     STANDIN_CARDS=2       how many this process sees
 *     STANDIN_PER_RANK=1    each MPI rank sees other cards, and numbers them from 0, as with srun --gpus-per-task
 *     STANDIN_CORRUPT=1     mapped copies into this card deliver wrong data
 *     STANDIN_EXCLUSIVE=1   exclusive-process mode: a card admits the contexts of one process
 *     STANDIN_INIT=802      what cuInit returns
 *     STANDIN_LONELY=1      cuInit fails in the child of a process that has called it */
#include "runtime/driver.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>

/* NOLINTBEGIN(misc-unused-parameters): the signatures are the driver's */

enum { MOST_CARDS = 16, CUDA_ERROR_DEVICE_UNAVAILABLE = 46 };
static const size_t MEMORY_BYTES = (size_t)1 << 30;

struct CUctx_st {
    int card, lock, mappings_into;
};

struct CUevent_st {
    double seconds;
};

static int setting(const char *name, int otherwise) {
    const char *text = getenv(name);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

static int on_host(CUdevice card) {
    int rank = setting("OMPI_COMM_WORLD_RANK", setting("PMI_RANK", 0));
    return setting("STANDIN_PER_RANK", 0) * rank * setting("STANDIN_CARDS", 2) + card;
}

static void *pointer(CUdeviceptr memory) { return (void *)(uintptr_t)memory; } /* NOLINT(performance-no-int-to-ptr) */

static CUresult init(unsigned flags) {
    static int called;
    if (!called++ && setting("STANDIN_LONELY", 0)) {
        if (getenv("STANDIN_PARENT")) return CUDA_ERROR_NO_DEVICE;
        setenv("STANDIN_PARENT", "1", 1);
    }
    return setting("STANDIN_INIT", CUDA_SUCCESS);
}

static CUresult get_version(int *version) { return *version = 13000, CUDA_SUCCESS; }
static CUresult get_error_name(CUresult result, const char **name) { return *name = "an error", CUDA_SUCCESS; }
static CUresult get_count(int *count) { return *count = setting("STANDIN_CARDS", 2), CUDA_SUCCESS; }
static CUresult get_device(CUdevice *device, int ordinal) { return *device = ordinal, CUDA_SUCCESS; }
static CUresult total_memory(size_t *bytes, CUdevice device) { return *bytes = MEMORY_BYTES, CUDA_SUCCESS; }
static CUresult can_access(int *can, CUdevice device, CUdevice peer) { return *can = device != peer, CUDA_SUCCESS; }

static CUresult get_name(char *name, int length, CUdevice device) {
    snprintf(name, (size_t)length, "Stand-in GPU");
    return CUDA_SUCCESS;
}

static CUresult get_address(char *address, int length, CUdevice device) {
    snprintf(address, (size_t)length, "00fe:%02x:00.0", on_host(device));
    return CUDA_SUCCESS;
}

static CUresult get_uuid(CUuuid *uuid, CUdevice device) {
    *uuid = (CUuuid){.bytes[15] = (char)on_host(device)};
    return CUDA_SUCCESS;
}

/* An sm_75 card, for which both NVRTC 12 and 13 compile. */
static CUresult get_attribute(int *value, unsigned attribute, CUdevice device) {
    *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? 7
             : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? 5
                                                                         : 40;
    return CUDA_SUCCESS;
}

/* In exclusive-process mode the card is a lock file in the current folder, held until the process ends. */
static CUresult create_context(CUcontext *context, unsigned flags, CUdevice device) {
    static struct CUctx_st contexts[MOST_CARDS];
    *context = &contexts[device];
    (*context)->card = device;
    if (!setting("STANDIN_EXCLUSIVE", 0) || (*context)->lock) return CUDA_SUCCESS;
    char path[32];
    snprintf(path, sizeof path, "card%d.lock", on_host(device));
    (*context)->lock = open(path, O_CREAT | O_RDWR | O_CLOEXEC, 0600);
    return flock((*context)->lock, LOCK_EX | LOCK_NB) == 0 ? CUDA_SUCCESS : CUDA_ERROR_DEVICE_UNAVAILABLE;
}

static CUresult enable_peer(CUcontext peer, unsigned flags) { return peer->mappings_into++, CUDA_SUCCESS; }
static CUresult disable_peer(CUcontext peer) { return peer->mappings_into = 0, CUDA_SUCCESS; }

static CUresult memory_info(size_t *free_bytes, size_t *total_bytes) {
    *free_bytes = *total_bytes = MEMORY_BYTES;
    return CUDA_SUCCESS;
}

static CUresult allocate_host(void **memory, size_t bytes, unsigned flags) {
    return posix_memalign(memory, 512, bytes) ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

static CUresult allocate(CUdeviceptr *memory, size_t bytes) {
    void *block = NULL;
    CUresult result = allocate_host(&block, bytes, 0);
    *memory = address_of(block);
    return result;
}

static CUresult free_host(void *memory) { return free(memory), CUDA_SUCCESS; }
static CUresult free_device(CUdeviceptr memory) { return free_host(pointer(memory)); }

static CUresult fill(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
    return memset(pointer(to), value, bytes), CUDA_SUCCESS;
}

static CUresult upload(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    return memcpy(pointer(to), from, bytes), CUDA_SUCCESS;
}

static CUresult download(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return memcpy(to, pointer(from), bytes), CUDA_SUCCESS;
}

static CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return upload(to, pointer(from), bytes, stream);
}

static CUresult copy_peer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t bytes,
                          CUstream stream) {
    copy(to, from, bytes, stream);
    if (to_context->mappings_into && to_context->card == setting("STANDIN_CORRUPT", -1))
        ((char *)pointer(to))[bytes / 2] ^= 1;
    return CUDA_SUCCESS;
}

static CUresult create_event(CUevent *event, unsigned flags) {
    *event = calloc(1, sizeof **event);
    return CUDA_SUCCESS;
}

static CUresult destroy_event(CUevent event) { return free_host(event); }

static CUresult record_event(CUevent event, CUstream stream) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    event->seconds = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
    return CUDA_SUCCESS;
}

static CUresult elapsed_time(float *ms, CUevent start, CUevent end) {
    *ms = (float)(1e3 * (end->seconds - start->seconds));
    return CUDA_SUCCESS;
}

/* NOLINTEND(misc-unused-parameters) */

static const Driver calls = {
    .cuInit = init,
    .cuDriverGetVersion = get_version,
    .cuGetErrorName = get_error_name,
    .cuDeviceGetCount = get_count,
    .cuDeviceGet = get_device,
    .cuDeviceGetName = get_name,
    .cuDeviceGetUuid = get_uuid,
    .cuDeviceGetAttribute = get_attribute,
    .cuDeviceGetPCIBusId = get_address,
    .cuDeviceTotalMem = total_memory,
    .cuDeviceCanAccessPeer = can_access,
    .cuCtxCreate = create_context,
    .cuCtxEnablePeerAccess = enable_peer,
    .cuCtxDisablePeerAccess = disable_peer,
    .cuMemGetInfo = memory_info,
    .cuMemAlloc = allocate,
    .cuMemFree = free_device,
    .cuMemHostAlloc = allocate_host,
    .cuMemFreeHost = free_host,
    .cuMemsetD8Async = fill,
    .cuMemcpyHtoDAsync = upload,
    .cuMemcpyDtoHAsync = download,
    .cuMemcpyDtoDAsync = copy,
    .cuMemcpyPeerAsync = copy_peer,
    .cuEventCreate = create_event,
    .cuEventDestroy = destroy_event,
    .cuEventRecord = record_event,
    .cuEventElapsedTime = elapsed_time,
};

/* Exports every call under the driver's symbol. One that the table lacks succeeds and does nothing. */
typedef void Function(void);
static CUresult succeed(void) { return CUDA_SUCCESS; }

#define EXPORT(name, suffix, ...)                                                                                      \
    __attribute__((used)) static Function *find_##name(void) {                                                         \
        return calls.name ? (Function *)calls.name : (Function *)succeed;                                              \
    }                                                                                                                  \
    void name(void) __asm__(#name suffix) __attribute__((ifunc("find_" #name)));
DRIVER_CALLS(EXPORT)
EXPORT(cuDeviceGetUuid, "_v2", )
