/* Which transport each pipe uses. Every route delivers the same bits, so this may depend on timing. */
#pragma once

#include "comm/links/pipe.h"
#include "comm/links/probe.h"

typedef enum { TRANSPORT_AUTO, TRANSPORT_PEER, TRANSPORT_HOST } TransportChoice;

/* By the ranks [from][to]. Start with zeros. */
typedef struct {
    Mapping between[MAX_DEVICES][MAX_DEVICES];
} Mappings;

/* Enables the peer mappings along the pipes that are needed, each only once it has passed the probe, and warns of
 * those that fail. Under TRANSPORT_HOST it enables none. */
void routes_map(const DeviceSet *devices, TransportChoice choice, const Pipe *pipes, int count, Mappings *mappings);

/* Sets the transports of closed pipes that will be busy together. TRANSPORT_AUTO times both where it has a choice. */
bool routes_choose(const DeviceSet *devices, TransportChoice choice, const Mappings *mappings, Pipe *pipes, int count,
                   Error *error);
