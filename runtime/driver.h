/* The part of the CUDA Driver API that ringtrain uses, declared here so that building needs no toolkit.
 * Names, values and signatures are cuda.h's. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef int CUresult;
typedef int CUdevice;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphExec_st *CUgraphExec;
typedef struct CUgreenCtx_st *CUgreenCtx;
typedef struct CUdevResourceDesc_st *CUdevResourceDesc;

typedef struct {
    char bytes[16];
} CUuuid;

typedef struct {
    char reserved[64];
} CUipcMemHandle;

typedef struct {
    _Alignas(128) uint64_t opaque[16];
} CUtensorMap;

typedef struct {
    unsigned type;
    unsigned char internal[92];
    struct {
        unsigned smCount;
        unsigned char rest[44];
    } sm;
} CUdevResource;

typedef struct {
    unsigned id;
    union {
        int programmaticStreamSerializationAllowed;
        uint64_t all[8];
    } value;
} CUlaunchAttribute;

typedef struct {
    unsigned gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ, sharedMemBytes;
    CUstream hStream;
    CUlaunchAttribute *attrs;
    unsigned numAttrs;
} CUlaunchConfig;

enum {
    CUDA_SUCCESS = 0,
    CUDA_ERROR_INVALID_VALUE = 1,
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_NOT_INITIALIZED = 3,
    CUDA_ERROR_STUB_LIBRARY = 34,
    CUDA_ERROR_NO_DEVICE = 100,
    CUDA_ERROR_INVALID_DEVICE = 101,
    CUDA_ERROR_INVALID_CONTEXT = 201,
    CUDA_ERROR_PEER_ACCESS_UNSUPPORTED = 217,
    CUDA_ERROR_INVALID_HANDLE = 400,
    CUDA_ERROR_NOT_FOUND = 500,
    CUDA_ERROR_NOT_READY = 600,
    CUDA_ERROR_ILLEGAL_ADDRESS = 700,
    CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED = 704,
    CUDA_ERROR_PEER_ACCESS_NOT_ENABLED = 705,
    CUDA_ERROR_TOO_MANY_PEERS = 711,
    CUDA_ERROR_SYSTEM_NOT_READY = 802,
    CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED = 900,
    CUDA_ERROR_STREAM_CAPTURE_UNJOINED = 904,
    CUDA_ERROR_STREAM_CAPTURE_ISOLATION = 905,
    CUDA_ERROR_UNKNOWN = 999,
};

enum {
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
    CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6,
    CU_STREAM_NON_BLOCKING = 1,
    CU_STREAM_CAPTURE_MODE_THREAD_LOCAL = 1,
    CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY = 8,
    CU_EVENT_DEFAULT = 0,
    CU_EVENT_DISABLE_TIMING = 2,
    CU_MEMHOSTALLOC_PORTABLE = 1,
    CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS = 1,
    CU_DEV_RESOURCE_TYPE_SM = 1,
    CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING = 1,
    CU_GREEN_CTX_DEFAULT_STREAM = 1,
    CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 = 9,
    CU_TENSOR_MAP_INTERLEAVE_NONE = 0,
    CU_TENSOR_MAP_SWIZZLE_128B = 3,
    CU_TENSOR_MAP_L2_PROMOTION_L2_128B = 2,
    CU_TENSOR_MAP_L2_PROMOTION_L2_256B = 3,
    CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE = 0,
};

/* X(name, suffix of the symbol to bind, parameters). Bare names such as cuMemAlloc are an obsolete ABI. */
/* clang-format off */
#define DRIVER_CALLS(X) \
    X(cuInit, "", unsigned flags) \
    X(cuDriverGetVersion, "", int *version) \
    X(cuGetErrorName, "", CUresult result, const char **name) \
    X(cuDeviceGetCount, "", int *count) \
    X(cuDeviceGet, "", CUdevice *device, int ordinal) \
    X(cuDeviceGetName, "", char *name, int length, CUdevice device) \
    X(cuDeviceGetAttribute, "", int *value, unsigned attribute, CUdevice device) \
    X(cuDeviceGetPCIBusId, "", char *address, int length, CUdevice device) \
    X(cuDeviceTotalMem, "_v2", size_t *bytes, CUdevice device) \
    X(cuDeviceCanAccessPeer, "", int *can, CUdevice device, CUdevice peer) \
    X(cuCtxCreate, "_v2", CUcontext *context, unsigned flags, CUdevice device) \
    X(cuCtxDestroy, "_v2", CUcontext context) \
    X(cuCtxSetCurrent, "", CUcontext context) \
    X(cuCtxEnablePeerAccess, "", CUcontext peer, unsigned flags) \
    X(cuCtxDisablePeerAccess, "", CUcontext peer) \
    X(cuMemGetInfo, "_v2", size_t *free_bytes, size_t *total_bytes) \
    X(cuMemAlloc, "_v2", CUdeviceptr *memory, size_t bytes) \
    X(cuMemFree, "_v2", CUdeviceptr memory) \
    X(cuMemHostAlloc, "", void **memory, size_t bytes, unsigned flags) \
    X(cuMemFreeHost, "", void *memory) \
    X(cuMemsetD8Async, "", CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) \
    X(cuMemcpyHtoDAsync, "_v2", CUdeviceptr to, const void *from, size_t bytes, CUstream stream) \
    X(cuMemcpyDtoHAsync, "_v2", void *to, CUdeviceptr from, size_t bytes, CUstream stream) \
    X(cuMemcpyDtoDAsync, "_v2", CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) \
    X(cuMemcpyPeerAsync, "", CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, \
      size_t bytes, CUstream stream) \
    X(cuStreamCreateWithPriority, "", CUstream *stream, unsigned flags, int priority) \
    X(cuStreamDestroy, "_v2", CUstream stream) \
    X(cuStreamSynchronize, "", CUstream stream) \
    X(cuStreamWaitEvent, "", CUstream stream, CUevent event, unsigned flags) \
    X(cuStreamBeginCapture, "_v2", CUstream stream, unsigned mode) \
    X(cuStreamEndCapture, "", CUstream stream, CUgraph *graph) \
    X(cuEventCreate, "", CUevent *event, unsigned flags) \
    X(cuEventDestroy, "_v2", CUevent event) \
    X(cuEventRecord, "", CUevent event, CUstream stream) \
    X(cuEventQuery, "", CUevent event) \
    X(cuEventSynchronize, "", CUevent event) \
    X(cuEventElapsedTime, "", float *ms, CUevent start, CUevent end) \
    X(cuModuleLoadData, "", CUmodule *module, const void *image) \
    X(cuModuleUnload, "", CUmodule module) \
    X(cuModuleGetFunction, "", CUfunction *function, CUmodule module, const char *name) \
    X(cuFuncSetAttribute, "", CUfunction function, unsigned attribute, int value) \
    X(cuLaunchKernelEx, "", const CUlaunchConfig *config, CUfunction function, void **parameters, void **extra) \
    X(cuGraphInstantiateWithFlags, "", CUgraphExec *executable, CUgraph graph, unsigned long long flags) \
    X(cuGraphLaunch, "", CUgraphExec executable, CUstream stream) \
    X(cuGraphDestroy, "", CUgraph graph) \
    X(cuGraphExecDestroy, "", CUgraphExec executable)

#define IPC_DRIVER_CALLS(X) \
    X(cuIpcGetMemHandle, "", CUipcMemHandle *handle, CUdeviceptr memory) \
    X(cuIpcOpenMemHandle, "_v2", CUdeviceptr *memory, CUipcMemHandle handle, unsigned flags) \
    X(cuIpcCloseMemHandle, "", CUdeviceptr memory)

/* NULL where the provider lacks them: IPC, UUIDs, Hopper's tensor maps, and the green contexts that slice a card. */
#define OPTIONAL_DRIVER_CALLS(X) \
    IPC_DRIVER_CALLS(X) \
    X(cuDeviceGetUuid, "_v2", CUuuid *uuid, CUdevice device) \
    X(cuTensorMapEncodeTiled, "", CUtensorMap *map, unsigned type, uint32_t rank, void *data, const uint64_t *sizes, \
      const uint64_t *stride_bytes, const uint32_t *box, const uint32_t *steps, unsigned interleave, unsigned swizzle, \
      unsigned promotion, unsigned fill) \
    X(cuTensorMapEncodeIm2col, "", CUtensorMap *map, unsigned type, uint32_t rank, void *data, const uint64_t *sizes, \
      const uint64_t *stride_bytes, const int *lower, const int *upper, uint32_t channels, uint32_t pixels, \
      const uint32_t *steps, unsigned interleave, unsigned swizzle, unsigned promotion, unsigned fill) \
    X(cuDevicePrimaryCtxRetain, "", CUcontext *context, CUdevice device) \
    X(cuDevicePrimaryCtxRelease, "_v2", CUdevice device) \
    X(cuDeviceGetDevResource, "", CUdevice device, CUdevResource *resource, unsigned type) \
    X(cuDevSmResourceSplitByCount, "", CUdevResource *parts, unsigned *count, const CUdevResource *whole, \
      CUdevResource *rest, unsigned flags, unsigned least_sms) \
    X(cuDevResourceGenerateDesc, "", CUdevResourceDesc *description, CUdevResource *resources, unsigned count) \
    X(cuGreenCtxCreate, "", CUgreenCtx *green, CUdevResourceDesc description, CUdevice device, unsigned flags) \
    X(cuGreenCtxDestroy, "", CUgreenCtx green) \
    X(cuCtxFromGreenCtx, "", CUcontext *context, CUgreenCtx green)
/* clang-format on */

typedef struct {
#define DECLARE(name, suffix, ...) CUresult (*name)(__VA_ARGS__);
    DRIVER_CALLS(DECLARE)
    OPTIONAL_DRIVER_CALLS(DECLARE)
#undef DECLARE
} Driver;

/* Device memory is an ordinary pointer in this code base, as it is in kernels; the driver wants it as a number. */
static inline CUdeviceptr address_of(const void *device_memory) { return (uintptr_t)device_memory; }
