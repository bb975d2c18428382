/* What the wires can carry: bare copies on several edges at once, with no events or sums between them. */
#pragma once

#include "comm/links/pipe.h"

/* Times `copies` full slots along edges like those of `pipes`, which stay untouched, and sets each one's rate in bytes
 * per second; 0 for a pipe that is not needed or leaves the process. From the main thread, with the devices idle. */
bool raw_rates(const DeviceSet *devices, const Pipe *pipes, int count, int copies, double *rates, Error *error);
