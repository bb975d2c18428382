/* The child's side: it opens the same devices as its parent, and sends a pattern over each edge. It frees nothing. */
#include "comm/links/probe.h"

#include "base/heap.h"
#include "cu/random.h"
#include "runtime/arena.h"
#include "runtime/monitor.h"
#include "runtime/stream.h"

#include <string.h>
#include <unistd.h>

enum { PATTERN_WORDS = 1 << 15, PATTERN_BYTES = PATTERN_WORDS * sizeof(uint64_t) };

typedef struct {
    const Device *device;
    CUstream stream;
    Arena arena;
} Station;

static void answer(Mapping verdict) {
    unsigned char byte = verdict;
    if (write(PROBE_DESCRIPTOR, &byte, 1) != 1) _exit(STATUS_FAILED);
}

static Station open_station(const Device *device) {
    Error error;
    device_enter(device);
    Station station = {.device = device, .stream = stream_create(false)};
    arena_take(&station.arena, PATTERN_BYTES);
    if (!arena_commit(&station.arena, &error)) _exit(STATUS_FAILED);
    return station;
}

/* The pattern is new each time, so that what an earlier copy or run left in memory cannot pass for it. */
static Mapping try_edge(const Station *from, const Station *to) {
    static uint64_t sent[PATTERN_WORDS], arrived[PATTERN_WORDS];
    uint64_t key = random_draw((uint64_t)getpid(), (uint64_t)(1e9 * wall_seconds()));
    for (int i = 0; i < PATTERN_WORDS; i++) sent[i] = random_draw(key, (uint64_t)i);

    device_enter(from->device);
    if (!device_map_peer(from->device, to->device)) return MAPPING_NONE;
    stream_upload(from->stream, from->arena.base, sent, PATTERN_BYTES);
    Edge edge = {from->device, to->device, VIA_PEER};
    edge_put(&edge, to->arena.base, from->arena.base, PATTERN_BYTES, from->stream);
    stream_wait(from->stream);
    device_unmap_peer(from->device, to->device); /* a card can map only so many at once */

    device_enter(to->device);
    stream_download(to->stream, arrived, to->arena.base, PATTERN_BYTES);
    return memcmp(sent, arrived, PATTERN_BYTES) == 0 ? MAPPING_WORKS : MAPPING_CORRUPTS;
}

static int next_number(const char **text, int limit) {
    char *end = NULL;
    long number = strtol(*text, &end, 10);
    if (end == *text || number < 0 || number >= limit) _exit(STATUS_BAD_INPUT);
    *text = end;
    return (int)number;
}

void probe_child_main(const char *job) {
    static DeviceSet devices;
    static Station stations[MAX_DEVICES];
    DeviceRequest request = {.devices = getenv(PROBE_DEVICES), .machine = getenv(PROBE_MACHINE)};
    request.workers = next_number(&job, MAX_DEVICES + 1);
    request.split = next_number(&job, MAX_DEVICES + 1);
    request.part = next_number(&job, MAX_DEVICES);
    request.parts = next_number(&job, MAX_DEVICES + 1);
    Error error;
    if (!devices_open(&request, &devices, &error)) _exit(STATUS_FAILED);
    for (int i = 0; i < devices.count; i++) stations[i] = open_station(&devices.items[i]);

    answer(MAPPING_NONE);
    while (*job) {
        int from = next_number(&job, devices.count), to = next_number(&job, devices.count);
        answer(try_edge(&stations[from], &stations[to]));
    }
    _exit(STATUS_DONE);
}
