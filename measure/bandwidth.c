#include "measure/bandwidth.h"

#include "base/heap.h"
#include "comm/ring_order.h"
#include "measure/flow.h"
#include "runtime/arena.h"
#include "runtime/machine/route.h"

#include <math.h>

enum { MAX_NODES = 16 };
static const FlowPlan LATENCY_PLAN = {.bytes = 16, .copies = 20, .serial = true};
static const Rate NO_RATE = {NAN, NAN};

typedef struct {
    const DeviceSet *devices;
    const Machine *machine;
    FlowPlan plan;
    Wires *wires;
    Bandwidth *result;
    const Device *spoilt; /* a device whose plain copies, without a mapping, delivered wrong data */
} Survey;

BandwidthPlan bandwidth_default_plan(bool simulated) {
    return simulated ? (BandwidthPlan){.bytes = 4 << 20, .copies = 1} : (BandwidthPlan){.bytes = 32 << 20, .copies = 4};
}

const char *mapping_name(Mapping mapping) {
    static const char *const names[MAPPING_KINDS] = {[MAPPING_NONE] = "none",
                                                     [MAPPING_WORKS] = "works",
                                                     [MAPPING_CORRUPTS] = "corrupts",
                                                     [MAPPING_HANGS] = "hangs",
                                                     [MAPPING_UNVERIFIED] = "unverified"};
    return names[mapping];
}

static Pair *pair_of(const Survey *survey, const Edge *edge) {
    return &survey->result->pairs[edge->from->index][edge->to->index];
}

static Flow flow_between(const Survey *survey, int from, int to, Way way) {
    const Device *devices = survey->devices->items;
    bool staged = way == WAY_HOST && from != to;
    return (Flow){.edge = {&devices[from], &devices[to], staged ? VIA_HOST : VIA_PEER}};
}

static bool is_open(const Survey *survey, int from, int to, Way way) {
    return way == WAY_HOST || survey->result->pairs[from][to].mapping == MAPPING_WORKS;
}

static void note_faults(Survey *survey, const Flow *flow) {
    if (!flow->hung && !flow->wrong) return;
    if (flow_is_mapped(flow)) pair_of(survey, &flow->edge)->mapping = flow->hung ? MAPPING_HANGS : MAPPING_CORRUPTS;
    else survey->spoilt = flow_device(flow);
}

/* Leaves NaN as the time of each flow that failed, or that could no longer run. */
static void run(Survey *survey, Flow *flows, int count, const FlowPlan *plan) {
    Bandwidth *result = survey->result;
    if (!result->stuck) result->stuck = !flows_run(survey->wires, flows, count, plan);
    for (Flow *flow = flows; flow < flows + count; flow++) {
        note_faults(survey, flow);
        if (result->stuck || flow->wrong) flow->seconds = NAN;
    }
}

/* The socket with that memory, or else the GPU's own. */
static int socket_of_node(const Machine *machine, int node, int gpu) {
    for (int part = 0; part < machine->part_count && node >= 0; part++)
        if (machine->parts[part].kind == PART_SOCKET && machine->parts[part].numa_node == node) return part;
    return machine_socket(machine, gpu);
}

/* `node` is that of an upload's or a download's memory. */
static Route route_of(const Machine *machine, const Edge *edge, int node) {
    if (!edge->from) return route_from_host(machine, socket_of_node(machine, node, edge->to->card), edge->to->card);
    int from = edge->from->card;
    if (!edge->to) return route_to_host(machine, from, socket_of_node(machine, node, from));
    if (edge_is_staged(edge)) return route_staged(machine, from, edge->to->card);
    return from == edge->to->card ? (Route){0} : route_mapped(machine, from, edge->to->card);
}

/* Runs the flows at once. */
static void measure_rates(Survey *survey, Flow *flows, int count, int node, Rate *rates) {
    run(survey, flows, count, &survey->plan);
    Route *routes = NEW(Route, count);
    for (int i = 0; i < count; i++) routes[i] = route_of(survey->machine, &flows[i].edge, node);
    for (int i = 0; i < count; i++) {
        double expected = route_rate_among(&routes[i], routes, count);
        rates[i] = (Rate){(double)survey->plan.bytes / flows[i].seconds, isfinite(expected) ? expected : NAN};
    }
    free(routes);
}

/* A figure that falls short is taken again, since a pause of the host can spoil one. */
static Rate measure_rate(Survey *survey, Flow flow, int node) {
    Rate rate;
    measure_rates(survey, &flow, 1, node, &rate);
    if (rate_is_slow(rate)) measure_rates(survey, &flow, 1, node, &rate);
    survey->result->host_too_slow |= rate_is_slow(rate) && flow.starved;
    return rate;
}

static void probe_pairs(Survey *survey) {
    int devices = survey->devices->count, count = devices * devices;
    for (int i = 0; i < count; i++) {
        Edge edge = flow_between(survey, i / devices, i % devices, WAY_PEER).edge;
        *pair_of(survey, &edge) =
            (Pair){device_mapping(edge.from, edge.to), {NO_RATE, NO_RATE}, {NO_RATE, NO_RATE}, {NAN, NAN}};
    }
}

static void measure_host_link(Survey *survey, const Device *device, char *pinned, int node) {
    Flow down = {.edge = {device, NULL, VIA_HOST}, .pinned = pinned};
    Flow up = {.edge = {NULL, device, VIA_HOST}, .pinned = pinned};
    HostLink link = {.device = device->index, .node = node, .own = !pinned, .crowded = NO_RATE};
    link.download = measure_rate(survey, down, node);
    link.upload = measure_rate(survey, up, node);

    /* An idle link drops to a low generation. Asking takes time, so it gets copies of its own. */
    if (link.own) {
        FlowPlan watched = survey->plan;
        watched.read_telemetry = true;
        run(survey, &up, 1, &watched);
        link.generation = up.loaded.link_generation, link.width = up.loaded.link_width;
    }
    *APPEND(survey->result->hosts, survey->result->host_count) = link;
}

static void measure_host_links(Survey *survey) {
    char *pinned[MAX_NODES];
    int nodes = 0;
    for (int node = 0; node < MAX_NODES; node++) nodes += (pinned[node] = wires_pin(survey->wires, node)) != NULL;
    for (int i = 0; i < survey->devices->count; i++) {
        const Device *device = &survey->devices->items[i];
        int own = wires_own_node(survey->wires, device);
        measure_host_link(survey, device, NULL, own);
        for (int node = 0; node < MAX_NODES && nodes > 1; node++)
            if (pinned[node] && node != own) measure_host_link(survey, device, pinned[node], node);
    }
    for (int node = 0; node < MAX_NODES; node++) pinned_free(pinned[node]);
}

static void measure_crowded_uploads(Survey *survey) {
    Flow flows[MAX_DEVICES];
    Rate rates[MAX_DEVICES];
    int count = survey->devices->count;
    for (int i = 0; i < count; i++) flows[i] = (Flow){.edge = {NULL, &survey->devices->items[i], VIA_HOST}};
    measure_rates(survey, flows, count, -1, rates);
    for (HostLink *link = survey->result->hosts; link < survey->result->hosts + survey->result->host_count; link++)
        if (link->own) link->crowded = rates[link->device];
}

static void measure_one_way(Survey *survey, int from, int to, Way way) {
    survey->result->pairs[from][to].one_way[way] = measure_rate(survey, flow_between(survey, from, to, way), -1);
}

static void measure_two_way(Survey *survey, int a, int b, Way way) {
    Pair *there = &survey->result->pairs[a][b], *back = &survey->result->pairs[b][a];
    if (a == b) there->two_way[way] = there->one_way[way];
    if (a >= b || !is_open(survey, b, a, way)) return;
    Flow flows[] = {flow_between(survey, a, b, way), flow_between(survey, b, a, way)};
    Rate rates[2];
    measure_rates(survey, flows, 2, -1, rates);
    there->two_way[way] = back->two_way[way] =
        (Rate){rates[0].measured + rates[1].measured, rates[0].expected + rates[1].expected};
}

static void measure_latency(Survey *survey, int from, int to, Way way) {
    Flow flow = flow_between(survey, from, to, way);
    run(survey, &flow, 1, &LATENCY_PLAN);
    survey->result->pairs[from][to].latency_seconds[way] = flow.seconds;
}

static void measure_pairs(Survey *survey, Way way, void (*measure)(Survey *, int from, int to, Way)) {
    for (int from = 0; from < survey->devices->count; from++)
        for (int to = 0; to < survey->devices->count; to++)
            if (is_open(survey, from, to, way)) measure(survey, from, to, way);
}

static void measure_ring(Survey *survey, Way way) {
    Bandwidth *result = survey->result;
    int order[MAX_DEVICES], count = result->ring_count = result->count;
    Flow flows[MAX_DEVICES];
    Rate rates[MAX_DEVICES];
    ring_order_devices(survey->devices, order);
    for (int i = 0; i < count; i++) {
        int from = result->ring[i].from = order[i], to = result->ring[i].to = order[(i + 1) % count];
        flows[i] = flow_between(survey, from, to, is_open(survey, from, to, way) ? way : WAY_HOST);
    }
    measure_rates(survey, flows, count, -1, rates);
    for (int i = 0; i < count; i++) result->ring[i].rates[way] = rates[i];
}

static void measure_way(Survey *survey, Way way, bool one_way_only) {
    measure_pairs(survey, way, measure_one_way);
    if (survey->devices->count > 1) measure_ring(survey, way);
    if (one_way_only) return;
    measure_pairs(survey, way, measure_two_way);
    measure_pairs(survey, way, measure_latency);
}

/* Discards the rates that were measured on a mapping before it failed. */
static void discard_failed_mappings(Bandwidth *result) {
    for (int i = 0; i < result->count * result->count; i++) {
        int from = i / result->count, to = i % result->count;
        Pair *pair = &result->pairs[from][to];
        if (pair->mapping == MAPPING_WORKS) continue;
        pair->one_way[WAY_PEER] = pair->two_way[WAY_PEER] = result->pairs[to][from].two_way[WAY_PEER] = NO_RATE;
        pair->latency_seconds[WAY_PEER] = NAN;
    }
}

/* Mappings are measured last, since a hang on one of them ends all measuring. */
static void measure_all(Survey *survey, const BandwidthPlan *plan) {
    probe_pairs(survey);
    measure_host_links(survey);
    if (survey->devices->count > 1) measure_crowded_uploads(survey);
    measure_way(survey, WAY_HOST, plan->one_way_only);
    measure_way(survey, WAY_PEER, plan->one_way_only);
    discard_failed_mappings(survey->result);
}

Bandwidth *bandwidth_measure(const DeviceSet *devices, const Machine *machine, const BandwidthPlan *plan,
                             Error *error) {
    Survey survey = {.devices = devices, .machine = machine, .plan = {.bytes = plan->bytes, .copies = plan->copies}};
    survey.wires = wires_open(devices, plan->bytes, error);
    if (!survey.wires) return NULL;
    survey.result = NEW(Bandwidth, 1);
    survey.result->count = devices->count;
    measure_all(&survey, plan);
    wires_close(survey.wires);
    if (!survey.spoilt) return survey.result;
    error_set(error, STATUS_FAILED, "plain copies to or from GPU %d (%s) deliver wrong data: do not train on it",
              survey.spoilt->card, survey.spoilt->pci_address);
    bandwidth_free(survey.result);
    return NULL;
}

void bandwidth_free(Bandwidth *bandwidth) {
    if (bandwidth) free(bandwidth->hosts);
    free(bandwidth);
}
