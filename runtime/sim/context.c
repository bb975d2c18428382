/* Cards, contexts, and the peer mappings between them. */
#include "runtime/sim/calls.h"
#include "runtime/sim/queue.h"

#include <stdio.h>

enum { DRIVER_VERSION = 13000, PEER_LIMIT = 8, MAX_MAPPINGS = 256 };

static CUresult check_card(CUdevice card) {
    return card >= 0 && card < sim.machine->gpu_count ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

static CUresult check_context(const Context *context) {
    if (context && !context->destroyed) return CUDA_SUCCESS;
    return refuse(CUDA_ERROR_INVALID_CONTEXT, "the context does not exist");
}

CUresult sim_cuInit(unsigned flags) {
    BEGIN_CALL(ANY_CONTEXT);
    return flags == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult sim_cuDriverGetVersion(int *version) {
    BEGIN_CALL(ANY_CONTEXT);
    *version = DRIVER_VERSION;
    return CUDA_SUCCESS;
}

CUresult sim_cuDeviceGetCount(int *count) {
    BEGIN_CALL(ANY_CONTEXT);
    *count = sim.machine->gpu_count;
    return CUDA_SUCCESS;
}

CUresult sim_cuDeviceGet(CUdevice *device, int ordinal) {
    BEGIN_CALL(ANY_CONTEXT);
    *device = ordinal;
    return check_card(ordinal);
}

CUresult sim_cuDeviceGetName(char *name, int length, CUdevice device) {
    BEGIN_CALL(ANY_CONTEXT);
    TRY(check_card(device));
    snprintf(name, (size_t)length, "%s", sim.machine->gpus[device].name);
    return CUDA_SUCCESS;
}

CUresult sim_cuDeviceGetPCIBusId(char *address, int length, CUdevice device) {
    BEGIN_CALL(ANY_CONTEXT);
    TRY(check_card(device));
    snprintf(address, (size_t)length, "%s", sim.machine->gpus[device].pci_address);
    return CUDA_SUCCESS;
}

/* Compute capability 0.0 is no real card's: it stands for one that runs only references. */
CUresult sim_cuDeviceGetAttribute(int *value, unsigned attribute, CUdevice device) {
    BEGIN_CALL(ANY_CONTEXT);
    TRY(check_card(device));
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 1; return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = 0; return CUDA_SUCCESS;
    default: return refuse(CUDA_ERROR_INVALID_VALUE, "device attribute %u is not simulated", attribute);
    }
}

CUresult sim_cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    BEGIN_CALL(ANY_CONTEXT);
    TRY(check_card(device));
    *bytes = (size_t)sim.machine->gpus[device].memory_bytes;
    return CUDA_SUCCESS;
}

CUresult sim_cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
    BEGIN_CALL(ANY_CONTEXT);
    TRY(check_card(device));
    TRY(check_card(peer));
    *can = sim.machine->peer_access[device][peer];
    return CUDA_SUCCESS;
}

CUresult sim_cuCtxCreate(CUcontext *context, unsigned flags, CUdevice device) {
    (void)flags;
    BEGIN_CALL(ANY_CONTEXT);
    TRY(check_card(device));
    Context *created = handle_create(sizeof(Context));
    *created = (Context){.card = device, .order = (uint64_t)device << 24 | sim.context_counts[device]++};
    created->peers = handle_create(MAX_MAPPINGS * sizeof(Context *));
    created->default_stream = stream_new(created);
    *context = host_thread()->context = created;
    return CUDA_SUCCESS;
}

/* The struct stays, so that a later use of anything that belonged to it is refused. */
CUresult sim_cuCtxDestroy(CUcontext context) {
    BEGIN_CALL(ANY_CONTEXT);
    TRY(check_context(context));
    queues_drain(context);
    memory_free_all(context);
    count_streams(context, -context->live_streams);
    context->destroyed = true;
    if (host_thread()->context == context) host_thread()->context = NULL;
    return CUDA_SUCCESS;
}

CUresult sim_cuCtxSetCurrent(CUcontext context) {
    BEGIN_CALL(ANY_CONTEXT);
    if (context) TRY(check_context(context));
    host_thread()->context = context;
    return CUDA_SUCCESS;
}

static int find_peer(const Context *context, const Context *peer) {
    for (int i = 0; i < context->peer_count; i++)
        if (context->peers[i] == peer) return i;
    return -1;
}

bool context_reaches(const Context *context, const Context *other) {
    return context->card == other->card || find_peer(context, other) >= 0;
}

static void forget_destroyed_peers(Context *context) {
    for (int i = context->peer_count - 1; i >= 0; i--)
        if (context->peers[i]->destroyed) context->peers[i] = context->peers[--context->peer_count];
}

CUresult sim_cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
    BEGIN_CALL(CURRENT_CONTEXT);
    TRY(check_context(peer));
    Context *context = host_thread()->context;
    forget_destroyed_peers(context);
    if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
    if (!sim.machine->peer_access[context->card][peer->card]) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    if (find_peer(context, peer) >= 0) return CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
    if (context->peer_count == (sim.machine->nvswitch ? MAX_MAPPINGS : PEER_LIMIT)) return CUDA_ERROR_TOO_MANY_PEERS;
    context->peers[context->peer_count++] = peer;
    return CUDA_SUCCESS;
}

CUresult sim_cuCtxDisablePeerAccess(CUcontext peer) {
    BEGIN_CALL(CURRENT_CONTEXT);
    TRY(check_context(peer));
    Context *context = host_thread()->context;
    int index = find_peer(context, peer);
    if (index < 0) return CUDA_ERROR_PEER_ACCESS_NOT_ENABLED;
    context->peers[index] = context->peers[--context->peer_count];
    return CUDA_SUCCESS;
}
