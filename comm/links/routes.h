/* Which transport each pipe uses. Every route delivers the same bits, so this may depend on timing. */
#pragma once

#include "comm/collectives.h"
#include "comm/links/pipe.h"

/* Whether each mapping is enabled, or why not, by the ranks [from][to]. Start with zeros. */
typedef struct {
    Mapping between[MAX_DEVICES][MAX_DEVICES];
} Mappings;

/* Enables the peer mappings along the pipes that are needed, each only once it has passed the probe, and warns of
 * those that fail. Under TRANSPORT_HOST it enables none. */
void routes_map(const CommunicatorSpec *spec, const Pipe *pipes, int count, Mappings *mappings);

/* Sets the transports of closed pipes that will be busy together. TRANSPORT_AUTO times both where it has a choice. */
bool routes_choose(const DeviceSet *devices, TransportChoice choice, const Mappings *mappings, Pipe *pipes, int count,
                   Error *error);

/* Times `copies` full slots along edges like those of `pipes`, which stay untouched, and sets each one's rate in bytes
 * per second; 0 for a pipe that is not needed or leaves the process. From the main thread, with the devices idle. */
bool raw_rates(const DeviceSet *devices, const Pipe *pipes, int count, int copies, double *rates, Error *error);
