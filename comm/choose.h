/* The all-reduce that SYNC_AUTO's schemes amount to, without their update: for timing them on their own. */
#pragma once

#include "comm/group.h"

/* What a group needs for buffers of up to `bytes`. */
Traffic auto_traffic(const DeviceSet *devices, size_t bytes);
void auto_all_reduce(Member *me, Buffer floats);
