#include "runtime/arena.h"

#include "runtime/device.h"
#include "runtime/stream.h"
#include "runtime/watchdog.h"

/* Some drivers encode the tensor map of a small tensor so that the copy engine touches up to 128 KiB from its start. */
enum { ALIGNMENT = 1024, SLACK_BYTES = 128 << 10, OVERHEAD_BYTES = ALIGNMENT + SLACK_BYTES };

static double mebibytes(size_t bytes) { return (double)bytes / (1 << 20); }
static size_t aligned(size_t bytes) { return (size_t)round_up((int64_t)bytes, ALIGNMENT); }

void *arena_take(Arena *arena, size_t bytes) {
    uintptr_t start = (arena->base ? (uintptr_t)arena->base : ALIGNMENT) + arena->used_bytes;
    arena->used_bytes += aligned(bytes);
    if (arena->base && arena->used_bytes > arena->capacity_bytes)
        fatal("an arena was measured at %zu bytes, but then %zu were taken", arena->capacity_bytes, arena->used_bytes);
    return (void *)start;
}

size_t arena_room_bytes(void) {
    size_t free_bytes, total_bytes;
    CU(cuMemGetInfo(&free_bytes, &total_bytes));
    return free_bytes > OVERHEAD_BYTES ? free_bytes - OVERHEAD_BYTES : 0;
}

static bool too_little_memory(size_t bytes, Error *error) {
    const Device *device = device_current();
    size_t free_bytes, total_bytes;
    CU(cuMemGetInfo(&free_bytes, &total_bytes));
    return fail_run(error, "worker %d (%s) has too little memory: %.0f MiB are needed, and %.0f of its %.0f are free",
                    device->index, device->name, mebibytes(bytes), mebibytes(free_bytes), mebibytes(total_bytes));
}

static void zero(CUdeviceptr memory, size_t bytes) {
    CUstream stream = stream_create(false);
    CU(cuMemsetD8Async(memory, 0, bytes, stream));
    stream_wait(stream);
    CU(cuStreamDestroy(stream));
}

bool arena_commit(Arena *arena, Error *error) {
    size_t bytes = arena->used_bytes + OVERHEAD_BYTES;
    CUdeviceptr memory;
    CUresult result = provider->driver.cuMemAlloc(&memory, bytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return too_little_memory(bytes, error);
    driver_check(result, "cuMemAlloc", __FILE__, __LINE__);
    zero(memory, bytes);
    *arena = (Arena){(char *)(uintptr_t)memory, (char *)aligned(memory), .capacity_bytes = arena->used_bytes};
    return true;
}

void arena_release(Arena *arena) {
    if (arena->allocation) CU_WAIT(cuMemFree(address_of(arena->allocation)), "its GPU to finish with its memory");
    *arena = (Arena){0};
}

void *pinned_alloc(size_t bytes) {
    void *memory;
    CUresult result = provider->driver.cuMemHostAlloc(&memory, bytes ? bytes : 1, CU_MEMHOSTALLOC_PORTABLE);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) fatal("cannot lock another %.0f MiB of host memory", mebibytes(bytes));
    driver_check(result, "cuMemHostAlloc", __FILE__, __LINE__);
    return memory;
}

void pinned_free(void *memory) {
    if (memory) CU_WAIT(cuMemFreeHost(memory), "its GPU to finish with pinned memory");
}
