#include "measure/flow.h"

#include "base/heap.h"
#include "cu/random.h"
#include "runtime/arena.h"
#include "runtime/monitor.h"
#include "runtime/stream.h"

#include <math.h>
#include <string.h>

/* Through the host, one slot fills while the other empties. */
enum { SLOTS = 2, UNTIMED_COPIES = 2, OFFSET_STEP = 256, OFFSETS = 1024, SPARE_BYTES = OFFSETS * OFFSET_STEP };

/* A mapped copy has hung if it takes this long, on top of its time at the lowest rate that any real link has. */
static const double HANG_SECONDS = 4, LOWEST_RATE = 0.1e9;

/* A device's sending side, or its receiving side. */
typedef struct {
    CUstream stream;
    CUevent done[SLOTS], start, stop, end;
} Side;

typedef struct {
    Arena arena;
    char *pattern, *inbox, *pinned;
    Side out, in;
} Endpoint;

struct Wires {
    const DeviceSet *devices;
    size_t most_bytes;
    char *pattern;
    int offsets_used;
    bool stuck;
    Endpoint endpoints[MAX_DEVICES];
};

static Side side_open(void) {
    return (Side){stream_create(true),
                  {event_create(), event_create()},
                  event_create_timed(),
                  event_create_timed(),
                  event_create()};
}

static void side_close(const Side *side) {
    CUevent events[] = {side->done[0], side->done[1], side->start, side->stop, side->end};
    for (int i = 0; i < COUNT_OF(events); i++) CU(cuEventDestroy(events[i]));
    CU(cuStreamDestroy(side->stream));
}

static void lay_out(Endpoint *endpoint, size_t bytes) {
    endpoint->pattern = arena_take(&endpoint->arena, bytes + SPARE_BYTES);
    endpoint->inbox = arena_take(&endpoint->arena, bytes);
}

static bool endpoint_open(const Wires *wires, Endpoint *endpoint, Error *error) {
    lay_out(endpoint, wires->most_bytes);
    if (!arena_commit(&endpoint->arena, error)) return false;
    lay_out(endpoint, wires->most_bytes);
    endpoint->out = side_open();
    endpoint->in = side_open();
    stream_upload(endpoint->out.stream, endpoint->pattern, wires->pattern, wires->most_bytes + SPARE_BYTES);
    return true;
}

static char *make_pattern(size_t bytes) {
    size_t count = bytes / sizeof(uint64_t) + 1;
    uint64_t *words = NEW(uint64_t, count), key = (uint64_t)(1e9 * wall_seconds());
    for (size_t i = 0; i < count; i++) words[i] = random_draw(key, i);
    return (char *)words;
}

/* Runs on the device's own thread, so that the pinned memory lies where it would in training. */
static void pin_own(const Device *device, void *shared) {
    Wires *wires = shared;
    wires->endpoints[device->index].pinned = pinned_alloc(SLOTS * wires->most_bytes);
}

Wires *wires_open(const DeviceSet *devices, size_t most_bytes, Error *error) {
    Wires *wires = NEW(Wires, 1);
    *wires = (Wires){.devices = devices, .most_bytes = most_bytes, .pattern = make_pattern(most_bytes + SPARE_BYTES)};
    for (int i = 0; i < devices->count; i++) {
        device_enter(&devices->items[i]);
        if (endpoint_open(wires, &wires->endpoints[i], error)) continue;
        wires_close(wires);
        return NULL;
    }
    devices_run(devices, pin_own, wires);
    return wires;
}

void wires_close(Wires *wires) {
    for (int i = 0; !wires->stuck && i < wires->devices->count && wires->endpoints[i].out.stream; i++) {
        Endpoint *endpoint = &wires->endpoints[i];
        device_enter(&wires->devices->items[i]);
        side_close(&endpoint->out);
        side_close(&endpoint->in);
        pinned_free(endpoint->pinned);
        arena_release(&endpoint->arena);
    }
    free(wires->pattern);
    free(wires);
}

typedef struct {
    int node;
    size_t bytes;
    char *memory;
} Pinning;

/* Runs on a thread of its own, because the NUMA policy that it sets lasts as long as the thread. */
static void pin_on_node(const Device *device, void *shared) {
    Pinning *pinning = shared;
    if (device->index == 0 && provider->pin_on_node(pinning->node)) pinning->memory = pinned_alloc(pinning->bytes);
}

char *wires_pin(const Wires *wires, int node) {
    Pinning pinning = {node, SLOTS * wires->most_bytes, NULL};
    devices_run(wires->devices, pin_on_node, &pinning);
    return pinning.memory;
}

int wires_own_node(const Wires *wires, const Device *device) {
    return provider->node_of(wires->endpoints[device->index].pinned);
}

/* A flow while it runs. */
typedef struct {
    Flow *flow;
    const FlowPlan *plan;
    const Endpoint *sender, *receiver; /* either may be NULL */
    const Side *out, *in;              /* those that copy: a peer copy has no receiving side */
    char *pinned;
    size_t offset;
} Run;

static bool is_staged(const Flow *flow) { return edge_is_staged(&flow->edge); }

static Run run_begin(Wires *wires, Flow *flow, const FlowPlan *plan) {
    const Edge *edge = &flow->edge;
    Run run = {.flow = flow, .plan = plan, .offset = (size_t)(wires->offsets_used++ % OFFSETS) * OFFSET_STEP};
    if (edge->from) run.sender = &wires->endpoints[edge->from->index], run.out = &run.sender->out;
    if (edge->to) run.receiver = &wires->endpoints[edge->to->index];
    if (edge->to && is_staged(flow)) run.in = &run.receiver->in;
    run.pinned = flow->pinned ? flow->pinned : wires->endpoints[flow_device(flow)->index].pinned;
    if (!run.sender) memcpy(run.pinned, wires->pattern + run.offset, plan->bytes);
    if (flow_is_mapped(flow)) {
        device_enter(edge->from);
        device_map_peer(edge->from, edge->to);
    }
    return run;
}

/* Copy 0 fills the pipeline, and one more copy after the timed ones keeps it full to their end. */
static void mark(const Side *side, int copy, int timed) {
    CUevent event = copy == 0 ? side->start : copy == timed ? side->stop : copy > timed ? side->end : NULL;
    if (event) CU(cuEventRecord(event, side->stream));
}

/* One thread enqueues both sides, so each wait comes after the record that it is for. */
static void enqueue_copy(const Run *run, int copy) {
    const Edge *edge = &run->flow->edge;
    const Side *out = run->out, *in = run->in;
    size_t bytes = run->plan->bytes;
    int index = out && in && !run->plan->serial ? copy % SLOTS : 0;
    char *slot = run->receiver && !in ? run->receiver->inbox : run->pinned + index * bytes;
    if (out) {
        device_enter(edge->from);
        if (in) CU(cuStreamWaitEvent(out->stream, in->done[index], 0));
        edge_put(edge, slot, run->sender->pattern + run->offset, bytes, out->stream);
        if (in) CU(cuEventRecord(out->done[index], out->stream));
        mark(out, copy, run->plan->copies);
    }
    if (in) {
        device_enter(edge->to);
        if (out) CU(cuStreamWaitEvent(in->stream, out->done[index], 0));
        edge_get(edge, slot, run->receiver->inbox, bytes, in->stream);
        if (out) CU(cuEventRecord(in->done[index], in->stream));
        mark(in, copy, run->plan->copies);
    }
}

/* The driver has no wait with a timeout, so a mapping is polled. */
static bool hangs(const Run *run, double deadline) {
    if (!flow_is_mapped(run->flow)) return false;
    device_enter(run->flow->edge.from);
    while (provider->driver.cuEventQuery(run->out->end) == CUDA_ERROR_NOT_READY)
        if (wall_seconds() > deadline) return true;
    return false;
}

static double side_seconds(const Device *device, const Side *side) {
    if (!side) return 0;
    device_enter(device);
    event_wait(side->end);
    return fmax(event_seconds(side->start, side->stop), 1e-9);
}

/* The slower side counts: the other may only be catching up with what waits in the slots. */
static void time_run(const Run *run, double enqueue_seconds) {
    Flow *flow = run->flow;
    double seconds = fmax(side_seconds(flow->edge.from, run->out), side_seconds(flow->edge.to, run->in));
    flow->seconds = seconds / run->plan->copies;
    flow->starved = enqueue_seconds > flow->seconds / 2;
}

/* Flows from one card share its copy engine, which may serve them one after the other. Each then looks fast while it
 * has its turn, so none counts as faster than all of them together were. */
static void allow_for_turns(const Run *runs, int count, double all_seconds) {
    for (const Run *run = runs; run < runs + count; run++) {
        int turns = run->plan->copies + UNTIMED_COPIES + (run->out && run->in);
        for (const Run *other = runs; other < runs + count; other++)
            if (other != run && flow_device(other->flow)->card == flow_device(run->flow)->card)
                run->flow->seconds = fmax(run->flow->seconds, all_seconds / turns);
    }
}

/* Reads back into pinned memory, so only once all flows have ended. */
static void check_run(const Wires *wires, const Run *run) {
    const Edge *edge = &run->flow->edge;
    if (flow_is_mapped(run->flow)) {
        device_enter(edge->from);
        device_unmap_peer(edge->from, edge->to);
    }
    char *arrived = run->receiver ? run->receiver->pinned : run->pinned;
    if (run->receiver) {
        device_enter(edge->to);
        stream_download(run->receiver->in.stream, arrived, run->receiver->inbox, run->plan->bytes);
    }
    run->flow->wrong = memcmp(arrived, wires->pattern + run->offset, run->plan->bytes) != 0;
}

bool flows_run(Wires *wires, Flow *flows, int count, const FlowPlan *plan) {
    Run runs[MAX_DEVICES];
    int copies = plan->copies + UNTIMED_COPIES;
    for (int i = 0; i < count; i++) runs[i] = run_begin(wires, &flows[i], plan);
    double started = provider->now();
    for (int copy = 0; copy < copies; copy++)
        for (int i = 0; i < count; i++) enqueue_copy(&runs[i], copy);
    double enqueue_seconds = (provider->now() - started) / copies;
    for (int i = 0; i < count && plan->read_telemetry; i++)
        flows[i].loaded = telemetry_read(flow_device(&flows[i])->card);

    double deadline = wall_seconds() + HANG_SECONDS + (double)plan->bytes * copies * count / LOWEST_RATE;
    for (int i = 0; i < count; i++) wires->stuck |= flows[i].hung = hangs(&runs[i], deadline);
    if (wires->stuck) return false;
    for (int i = 0; i < count; i++) time_run(&runs[i], enqueue_seconds);
    allow_for_turns(runs, count, provider->now() - started);
    for (int i = 0; i < count; i++) check_run(wires, &runs[i]);
    return true;
}
