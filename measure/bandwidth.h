/* What the links of a machine carry, beside what its description promises.
 *
 * Between two devices there are the two ways that training has: a peer mapping, and pinned host memory. Mappings are
 * probed first, all data is checked, and a mapping that fails has no rate. */
#pragma once

#include "comm/links/transport.h"
#include "runtime/telemetry.h"

typedef enum { WAY_PEER, WAY_HOST, WAYS } Way;

/* In bytes per second. Either is NaN where there is none. */
typedef struct {
    double measured, expected;
} Rate;

/* Healthy links stay well above this share of what is expected of them. */
#define SLOW_SHARE 0.6

static inline bool rate_is_slow(Rate rate) { return rate.measured < SLOW_SHARE * rate.expected; }

/* From one device to another. From a device to itself, both ways hold a copy within its memory. */
typedef struct {
    Mapping mapping;
    Rate one_way[WAYS], two_way[WAYS]; /* the second adds both directions */
    double latency_seconds[WAYS];
} Pair;

static inline Rate pair_faster_way(const Pair *pair) {
    return pair->one_way[pair->one_way[WAY_PEER].measured > pair->one_way[WAY_HOST].measured ? WAY_PEER : WAY_HOST];
}

/* Between a device and pinned memory. */
typedef struct {
    int device, node; /* -1 if unknown */
    bool own;         /* this is where memory lies that the device's thread pins */
    Rate upload, download;
    Rate crowded;          /* the upload, while all devices upload. Only for `own` */
    int generation, width; /* of the card's link under load; 0 if unknown */
} HostLink;

/* While all edges are busy. Under WAY_PEER, an edge without a working mapping goes through the host. */
typedef struct {
    int from, to;
    Rate rates[WAYS];
} RingEdge;

typedef struct {
    size_t bytes;      /* of a copy */
    int copies;        /* timed for each figure */
    bool one_way_only; /* leave out the two-way rates and the latencies */
} BandwidthPlan;

/* About 350 KB. */
typedef struct {
    int count; /* devices */
    Pair pairs[MAX_DEVICES][MAX_DEVICES];
    HostLink *hosts; /* device by device, each one's own first */
    int host_count;
    RingEdge ring[MAX_DEVICES];
    int ring_count; /* 0 for one device */

    bool host_too_slow; /* to keep some link busy: low rates then say nothing about links */

    /* A mapping passed the probe and hung later. Measuring ended, and the devices can be neither used nor closed. */
    bool stuck;
} Bandwidth;

/* Enough to time a real link; and, since simulated bytes cost the host's time and their clock is exact, far less. */
BandwidthPlan bandwidth_default_plan(bool simulated);

/* From the main thread. `machine` is the provider's description. Fails, with NULL, if memory is short or if data is
 * spoilt even without a mapping. */
Bandwidth *bandwidth_measure(const DeviceSet *devices, const Machine *machine, const BandwidthPlan *plan, Error *error);
void bandwidth_free(Bandwidth *bandwidth);

/* Such as "works" or "corrupts". */
const char *mapping_name(Mapping mapping);
