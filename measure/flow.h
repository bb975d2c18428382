/* A flow is a run of equal copies along one edge, timed on the device and then checked. Several can run at once.
 *
 * Every flow sends a different part of a random pattern, so neither zeros nor what an earlier flow left can pass. */
#pragma once

#include "comm/links/transport.h"
#include "runtime/telemetry.h"

typedef struct {
    Edge edge;    /* Through the host, `from` or `to` may be NULL: the flow is then only an upload or a download */
    char *pinned; /* from wires_pin(), to go through. NULL: that of flow_device() */

    /* Results. */
    double seconds; /* of one copy */
    bool wrong, hung;
    bool starved;     /* the host took about as long to enqueue the copies, so the link may be faster */
    Telemetry loaded; /* of flow_device(), while the copies ran. Only if asked for */
} Flow;

static inline const Device *flow_device(const Flow *flow) { return flow->edge.from ? flow->edge.from : flow->edge.to; }

static inline bool flow_is_mapped(const Flow *flow) {
    const Edge *edge = &flow->edge;
    return edge->from && edge->to && edge->from->card != edge->to->card && !edge_is_staged(edge);
}

typedef struct {
    size_t bytes; /* of a copy */
    int copies;   /* that are timed */
    bool serial;  /* each copy waits until the one before it has arrived, so that its time is a latency */
    bool read_telemetry;
} FlowPlan;

/* Streams and memory on every device, for copies of up to `most_bytes`. All calls are from the main thread. */
typedef struct Wires Wires;

Wires *wires_open(const DeviceSet *devices, size_t most_bytes, Error *error);

/* After a flow has hung, this leaves what is on the devices, and devices_close() must be skipped: it would hang. */
void wires_close(Wires *wires);

/* Pinned memory on a NUMA node, for pinned_free(). NULL if there is no such node, or if placing it is forbidden. */
char *wires_pin(const Wires *wires, int node);

/* The NUMA node of the memory that the device's own thread pinned; -1 if unknown. */
int wires_own_node(const Wires *wires, const Device *device);

/* No device may send in two of the flows, or receive in two. Mappings are enabled for as long as they are needed, and
 * must have passed the probe. False if one hangs even so. */
bool flows_run(Wires *wires, Flow *flows, int count, const FlowPlan *plan);
