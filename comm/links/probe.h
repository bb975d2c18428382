/* The verdicts of runtime/probe.h, for a list of edges. */
#pragma once

#include "comm/links/transport.h"

static inline void probe_mappings(const DeviceSet *devices, const Edge *edges, int count, Mapping *verdicts) {
    (void)devices;
    for (int i = 0; i < count; i++) verdicts[i] = device_mapping(edges[i].from, edges[i].to);
}
