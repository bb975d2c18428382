#include "data/cache.h"

#include "base/heap.h"
#include "cu/input.h"
#include "data/preview.h"
#include "runtime/watchdog.h"

#include <math.h>
#include <stdatomic.h>

/* What is left free: of a GPU's memory for the driver and a desktop, and of the host's for all else. */
static const double DEVICE_SPARE_SHARE = 0.1, HOST_SPARE_SHARE = 0.5;

/* Workers decode a few batches past the end of the first epoch before the last images of it are published. */
enum { SPARE_BATCHES = 4 };

/* Memory that is handed out from its start, and never given back. */
typedef struct {
    uint8_t *memory;
    size_t bytes;
    atomic_size_t used;
} Pool;

typedef enum { ABSENT, CLAIMED, PUBLISHED } State;

typedef struct {
    CachedImage image;
    atomic_int state;
} Entry;

struct ImageCache {
    const Split *split;
    const DeviceSet *devices;
    Span own;
    CachePlan plan;
    bool shared; /* all workers have the same table of entries */
    Pool pools[MAX_DEVICES], host_pool;
    Entry *entries[MAX_DEVICES], *host_entries;
};

static bool map_all_peers(const DeviceSet *devices, Span own) {
    for (int from = own.first; from < own.end; from++)
        for (int to = own.first; to < own.end; to++) {
            const Device *reader = &devices->items[from], *holder = &devices->items[to];
            if (reader->card == holder->card) continue;
            device_enter(reader);
            if (device_mapping(reader, holder) != MAPPING_WORKS || !device_map_peer(reader, holder)) return false;
        }
    return true;
}

/* The host's memory is divided among the workers on it, whichever process they are in. */
static double host_room_bytes(const DeviceSet *devices, Span own) {
    int neighbours = 0;
    for (int i = 0; i < devices->count; i++) neighbours += devices->items[i].host == devices->items[own.first].host;
    return (double)memory_free_bytes("") * (1 - HOST_SPARE_SHARE) * (own.end - own.first) / fmax(neighbours, 1);
}

static double device_room_bytes(const DeviceSet *devices, const Device *device) {
    int sharers = 0;
    for (int i = 0; i < devices->count; i++)
        sharers += devices->items[i].card == device->card && devices->items[i].host == device->host;
    size_t free_bytes, total_bytes;
    device_enter(device);
    CU(cuMemGetInfo(&free_bytes, &total_bytes));
    return fmax((double)free_bytes - DEVICE_SPARE_SHARE * (double)total_bytes, 0) / fmax(sharers, 1);
}

/* How many images a worker would keep if it had room. */
static double images_for(const ImageCache *cache, const CacheSpec *spec, int worker) {
    Span among = spec->shuffle ? cache->own : (Span){0, spec->devices->count};
    double rows = 0, stored = spec->split->stored;
    for (int i = among.first; i < among.end; i++) rows += spec->rows[i];
    if (cache->plan.copies) return stored;
    return fmin((stored / fmax(rows, 1) + SPARE_BATCHES) * spec->rows[worker], stored);
}

/* Takes from `host_room` what a simulated GPU keeps, since that lives in the host's memory. Slices share their card, so
 * all are measured before any allocates. Memory that someone else takes in between only makes the cache smaller. */
static void take_device_pools(ImageCache *cache, const CacheSpec *spec, double *host_room) {
    const Span own = cache->own;
    double slot_bytes = (double)input_slot_stride(spec->split->slot_bytes), bytes[MAX_DEVICES];
    for (int worker = own.first; worker < own.end; worker++) {
        const Device *device = &spec->devices->items[worker];
        bytes[worker] = fmin(images_for(cache, spec, worker) * slot_bytes, device_room_bytes(spec->devices, device));
        if (device->target.tier != TIER_CPU || spec->split->blank) continue;
        bytes[worker] = fmin(bytes[worker], *host_room / (own.end - worker));
        *host_room -= bytes[worker];
    }
    double images = 0, wanted = 0;
    for (int worker = own.first; worker < own.end; worker++) {
        CUdeviceptr memory = 0;
        device_enter(&spec->devices->items[worker]);
        wanted += images_for(cache, spec, worker);
        if (bytes[worker] < slot_bytes) continue;
        CUresult result = provider->driver.cuMemAlloc(&memory, (size_t)bytes[worker]);
        if (result == CUDA_ERROR_OUT_OF_MEMORY) continue;
        driver_check(result, "cuMemAlloc", __FILE__, __LINE__);
        cache->pools[worker] = (Pool){.memory = (uint8_t *)(uintptr_t)memory, .bytes = (size_t)bytes[worker]};
        cache->plan.device_bytes += (size_t)bytes[worker];
        images += bytes[worker] == images_for(cache, spec, worker) * slot_bytes ? images_for(cache, spec, worker)
                                                                                : bytes[worker] / slot_bytes;
    }
    cache->plan.device_share = images / fmax(wanted, 1);
}

/* Its pages are only taken as they are filled. An array that needs no fitting is in host memory already, or
 * mapped, which the system caches. */
static void take_host_pool(ImageCache *cache, double room_bytes) {
    const Split *split = cache->split;
    CachePlan *plan = &cache->plan;
    if (split_is_plain_array(split)) return;
    double all_bytes = (double)split->stored * (double)input_slot_stride(split->slot_bytes);
    double wanted_share = plan->copies ? 1 : 1 - plan->device_share;
    plan->host_share = fmin(wanted_share, room_bytes / all_bytes);
    plan->host_bytes = (size_t)ceil(plan->host_share * all_bytes);
    if (!plan->host_bytes) return;
    cache->host_pool = (Pool){.memory = heap_resize(NULL, plan->host_bytes, 1), .bytes = plan->host_bytes};
    cache->host_entries = NEW(Entry, split->stored);
}

/* A split that is only timed stands for the later epochs. */
static void fill_with_blanks(ImageCache *cache) {
    const Extent extent = {cache->split->shape.h, cache->split->shape.w};
    for (int32_t index = 0; index < cache->split->stored; index++)
        for (int turn = 0, workers = cache->own.end - cache->own.first; turn < workers; turn++) {
            int worker = cache->own.first + (index + turn) % workers;
            if (cache_claim(cache, worker, false, index, extent)) cache_publish(cache, worker, false, index);
        }
}

ImageCache *cache_create(const CacheSpec *spec) {
    ImageCache *cache = NEW(ImageCache, 1);
    const Span own = devices_own(spec->devices);
    bool on_devices = spec->split->route.cache == CACHE_AUTO, alone = own.end - own.first == 1;
    cache->split = spec->split;
    cache->devices = spec->devices;
    cache->own = own;
    cache->shared = alone || (on_devices && spec->shuffle && !spec->no_peers && map_all_peers(spec->devices, own));
    cache->plan.copies = on_devices && spec->shuffle && !cache->shared;

    double host_room = host_room_bytes(spec->devices, own);
    if (on_devices) take_device_pools(cache, spec, &host_room);
    for (int worker = own.first; worker < own.end; worker++)
        cache->entries[worker] =
            cache->shared && worker > own.first ? cache->entries[own.first] : NEW(Entry, spec->split->stored);
    if (spec->split->blank) fill_with_blanks(cache);
    else take_host_pool(cache, host_room);
    return cache;
}

void cache_free(ImageCache *cache) {
    if (!cache) return;
    for (int worker = cache->own.first; worker < cache->own.end; worker++) {
        if (!cache->shared || worker == cache->own.first) free(cache->entries[worker]);
        if (!cache->pools[worker].memory) continue;
        device_enter(&cache->devices->items[worker]);
        CU_WAIT(cuMemFree(address_of(cache->pools[worker].memory)), "its GPU to finish with its images");
    }
    free(cache->host_entries);
    free(cache->host_pool.memory);
    free(cache);
}

CachePlan cache_plan(const ImageCache *cache) { return cache->plan; }

CachedImage cache_find(const ImageCache *cache, int worker, int32_t index) {
    Entry *near = &cache->entries[worker][index], *far = cache->host_entries ? &cache->host_entries[index] : NULL;
    if (near->state == PUBLISHED) return near->image;
    return far && far->state == PUBLISHED ? far->image : (CachedImage){0};
}

static Entry *entry_of(ImageCache *cache, int worker, bool on_host, int32_t index) {
    return on_host ? &cache->host_entries[index] : &cache->entries[worker][index];
}

uint8_t *cache_claim(ImageCache *cache, int worker, bool on_host, int32_t index, Extent extent) {
    Pool *pool = on_host ? &cache->host_pool : &cache->pools[worker];
    size_t bytes = input_slot_stride(extent.h * extent.w * cache->split->shape.c);
    if (pool->used + bytes > pool->bytes) return NULL;
    if (on_host && !cache->plan.copies && cache->entries[worker][index].state != ABSENT) return NULL;

    Entry *entry = entry_of(cache, worker, on_host, index);
    if (!atomic_compare_exchange_strong(&entry->state, &(int){ABSENT}, CLAIMED)) return NULL;
    size_t start = atomic_fetch_add(&pool->used, bytes);
    if (start + bytes > pool->bytes) return NULL; /* another worker took the host's last room */
    entry->image = (CachedImage){pool->memory + start, extent, on_host ? ON_HOST : worker};
    return entry->image.pixels;
}

void cache_publish(ImageCache *cache, int worker, bool on_host, int32_t index) {
    entry_of(cache, worker, on_host, index)->state = PUBLISHED;
}
