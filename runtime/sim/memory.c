/* Device memory and pinned memory. Both are host pages, poisoned when fresh and followed by one that traps. */
#include "runtime/sim/calls.h"
#include "runtime/sim/queue.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* All ones is NaN in fp32 and in bf16. Only this much of an allocation gets it, as poison makes pages resident. */
enum { POISON = 0xff, POISONED_BYTES = 64 << 20 };

static Allocation *allocations; /* sorted by address */
static int allocation_count;

static size_t page_bytes(void) { return (size_t)sysconf(_SC_PAGESIZE); }
static size_t whole_pages(size_t bytes) { return (size_t)round_up((int64_t)bytes, (int64_t)page_bytes()); }

/* How many allocations start at or below `address`. */
static int count_up_to(const void *address) {
    int low = 0, high = allocation_count;
    while (low < high) {
        int middle = (low + high) / 2;
        if (address_of(allocations[middle].start) <= address_of(address)) low = middle + 1;
        else high = middle;
    }
    return low;
}

const Allocation *memory_find(const void *address) {
    int count = count_up_to(address);
    if (count == 0) return NULL;
    const Allocation *below = &allocations[count - 1];
    return address_of(address) - address_of(below->start) < below->bytes ? below : NULL;
}

/* Below the others, and with ADDRESS_BIT set throughout, or for the first 2 GiB of a larger one. It is only a wish:
 * where it is not granted, kernels' arguments are checked less well. */
static void *preferred_place(size_t bytes) {
    const uintptr_t window = 2 * ADDRESS_BIT, far = 16 * window;
    uintptr_t end = allocation_count ? (uintptr_t)allocations[0].start : ((uintptr_t)&bytes - far) / window * window;
    if (end % window < ADDRESS_BIT + bytes) end -= end % window;
    uintptr_t start = end - bytes;
    if (bytes > ADDRESS_BIT) start = (start - ADDRESS_BIT) / window * window + ADDRESS_BIT;
    return (void *)start;
}

/* Without arithmetic, device memory is only a range of addresses. */
static char *map_pages(size_t bytes, bool pinned) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    size_t mapped_bytes = whole_pages(bytes) + page_bytes();
    char *start = mmap(preferred_place(mapped_bytes), mapped_bytes, PROT_NONE, flags, -1, 0);
    if (start == MAP_FAILED) return NULL;
    if (sim.timing_only && !pinned) return start;
    if (mprotect(start, whole_pages(bytes), PROT_READ | PROT_WRITE) != 0) {
        munmap(start, mapped_bytes);
        return NULL;
    }
    if (!sim.timing_only) memset(start, POISON, bytes < POISONED_BYTES ? bytes : POISONED_BYTES);
    return start;
}

/* The host's own memory is a limit too: better a clear error now than the kernel's killer later. */
static bool host_has_room(size_t bytes) {
    double wanted = (double)bytes;
    for (int i = 0; i < allocation_count; i++) wanted += (double)allocations[i].bytes;
    return wanted <= (sim.timing_only ? 0x1p46 : (double)sysconf(_SC_PHYS_PAGES) * (double)page_bytes());
}

bool sim_pin_on_node(int node) {
    const Part *part = sim.machine->parts, *end = part + sim.machine->part_count;
    while (part < end && (part->kind != PART_SOCKET || part->numa_node != node)) part++;
    if (part < end) host_thread()->pins_on = part;
    return part < end;
}

int sim_node_of(const void *pinned) {
    pthread_mutex_lock(&sim.lock);
    const Allocation *allocation = memory_find(pinned);
    int node = allocation ? sim.machine->parts[allocation->socket].numa_node : -1;
    pthread_mutex_unlock(&sim.lock);
    return node;
}

static int socket_for(int card) {
    if (host_thread()->pins_on) return (int)(host_thread()->pins_on - sim.machine->parts);
    int described = sim.machine->gpus[card].behaviour.host_socket;
    return described == NO_PART ? machine_socket(sim.machine, card) : described;
}

static CUresult allocate(void **memory, size_t bytes, bool pinned) {
    if (bytes == 0) return refuse(CUDA_ERROR_INVALID_VALUE, "an allocation of 0 bytes");
    if (!host_has_room(bytes))
        return refuse(CUDA_ERROR_OUT_OF_MEMORY, "simulated GPUs live in this computer's memory, which is too small");
    char *start = map_pages(bytes, pinned);
    if (!start) return CUDA_ERROR_OUT_OF_MEMORY;

    Context *context = host_thread()->context;
    int socket = socket_for(context->card);
    int index = count_up_to(start);
    allocations = heap_resize(allocations, (size_t)allocation_count + 1, sizeof *allocations);
    memmove(&allocations[index + 1], &allocations[index], (size_t)(allocation_count++ - index) * sizeof *allocations);
    allocations[index] =
        (Allocation){.start = start, .bytes = bytes, .context = context, .pinned = pinned, .socket = socket};
    *memory = start;
    return CUDA_SUCCESS;
}

static void release(int index) {
    if (allocations[index].file) close(allocations[index].file);
    munmap(allocations[index].start, whole_pages(allocations[index].bytes) + page_bytes());
    memmove(&allocations[index], &allocations[index + 1], (size_t)(--allocation_count - index) * sizeof *allocations);
}

void memory_free_all(const Context *owner) {
    for (int i = allocation_count - 1; i >= 0; i--)
        if (!owner || allocations[i].context == owner) release(i);
    if (allocation_count > 0) return;
    free(allocations);
    allocations = NULL;
}

static CUresult free_when_idle(const void *memory, bool pinned) {
    if (!memory) return CUDA_SUCCESS;
    queues_drain(host_thread()->context);
    const Allocation *allocation = memory_find(memory);
    if (!allocation || allocation->start != memory || allocation->pinned != pinned || allocation->imported)
        return refuse(CUDA_ERROR_INVALID_VALUE, "%p is not the start of %s memory", memory,
                      pinned ? "pinned" : "device");
    release((int)(allocation - allocations));
    return CUDA_SUCCESS;
}

static size_t free_bytes_on(int card) {
    size_t bytes = (size_t)sim.machine->gpus[card].memory_bytes;
    for (int i = 0; i < allocation_count; i++)
        if (!allocations[i].pinned && !allocations[i].imported && allocations[i].context->card == card)
            bytes -= allocations[i].bytes;
    return bytes;
}

CUresult sim_cuMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    BEGIN_CALL(CURRENT_CONTEXT);
    int card = host_thread()->context->card;
    *free_bytes = free_bytes_on(card);
    *total_bytes = (size_t)sim.machine->gpus[card].memory_bytes;
    return CUDA_SUCCESS;
}

CUresult sim_cuMemAlloc(CUdeviceptr *memory, size_t bytes) {
    BEGIN_CALL(CURRENT_CONTEXT);
    if (bytes > free_bytes_on(host_thread()->context->card)) return CUDA_ERROR_OUT_OF_MEMORY;
    void *start = NULL;
    TRY(allocate(&start, bytes, false));
    *memory = address_of(start);
    return CUDA_SUCCESS;
}

CUresult sim_cuMemFree(CUdeviceptr memory) {
    BEGIN_CALL(CURRENT_CONTEXT);
    return free_when_idle((const void *)(uintptr_t)memory, false);
}

CUresult sim_cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) {
    BEGIN_CALL(CURRENT_CONTEXT);
    if (!(flags & CU_MEMHOSTALLOC_PORTABLE))
        return refuse(CUDA_ERROR_INVALID_VALUE, "memory that is not PORTABLE is pinned for one context only");
    return allocate(memory, bytes, true);
}

CUresult sim_cuMemFreeHost(void *memory) {
    BEGIN_CALL(CURRENT_CONTEXT);
    return free_when_idle(memory, true);
}

/* CUDA IPC. Exporting moves an allocation into a file in memory, which another process opens through /proc. */

typedef struct {
    pid_t process;
    int file, card;
    size_t bytes;
} Export;

static bool map_file(const Allocation *allocation, int file) {
    return mmap(allocation->start, whole_pages(allocation->bytes), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file,
                0) != MAP_FAILED;
}

CUresult sim_cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr memory) {
    BEGIN_CALL(CURRENT_CONTEXT);
    queues_drain(host_thread()->context);
    Allocation *allocation = (Allocation *)memory_find((const void *)(uintptr_t)memory);
    if (!allocation || address_of(allocation->start) != memory || allocation->pinned || allocation->imported)
        return refuse(CUDA_ERROR_INVALID_VALUE, "only the start of this process's device memory can be exported");
    if (sim.timing_only) return CUDA_ERROR_INVALID_VALUE;
    if (!allocation->file) {
        size_t bytes = whole_pages(allocation->bytes);
        allocation->file = memfd_create("simulated GPU", MFD_CLOEXEC);
        if (write(allocation->file, allocation->start, bytes) != (ssize_t)bytes ||
            !map_file(allocation, allocation->file))
            return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *handle = (CUipcMemHandle){0};
    memcpy(handle, &(Export){getpid(), allocation->file, allocation->context->card, allocation->bytes}, sizeof(Export));
    return CUDA_SUCCESS;
}

CUresult sim_cuIpcOpenMemHandle(CUdeviceptr *memory, CUipcMemHandle handle, unsigned flags) {
    BEGIN_CALL(CURRENT_CONTEXT);
    Export export;
    memcpy(&export, &handle, sizeof export);
    int card = host_thread()->context->card;
    if (export.process == getpid() || flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "a handle is for other processes, and needs peer access enabled");
    if (export.card != card && !sim.machine->peer_access[card][export.card]) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;

    void *start = NULL;
    TRY(allocate(&start, export.bytes, false));
    Allocation *allocation = (Allocation *)memory_find(start);
    allocation->imported = true;
    allocation->exporter_card = export.card;
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)export.process, export.file);
    allocation->file = open(path, O_RDWR | O_CLOEXEC);
    if (allocation->file < 0 || !map_file(allocation, allocation->file)) {
        release((int)(allocation - allocations));
        return CUDA_ERROR_INVALID_HANDLE;
    }
    *memory = address_of(start);
    return CUDA_SUCCESS;
}

CUresult sim_cuIpcCloseMemHandle(CUdeviceptr memory) {
    BEGIN_CALL(CURRENT_CONTEXT);
    queues_drain(host_thread()->context);
    const Allocation *allocation = memory_find((const void *)(uintptr_t)memory);
    if (!allocation || address_of(allocation->start) != memory || !allocation->imported)
        return refuse(CUDA_ERROR_INVALID_VALUE, "%llx was not opened from a handle", memory);
    release((int)(allocation - allocations));
    return CUDA_SUCCESS;
}
