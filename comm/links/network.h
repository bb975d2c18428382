/* The two ends of a pipe between processes. In both calls the slot's baton is with the far end, and it comes back when
 * the bytes have left or arrived. */
#pragma once

#include "comm/links/pipe.h"

/* Once the slot's `filled` has been recorded. */
void network_send(const Edge *edge, Slot *slot, size_t bytes);

/* Once its `freed` has been, or before its first use. */
void network_expect(const Edge *edge, Slot *slot, size_t bytes);
