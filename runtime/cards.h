/* The cards that the provider has, whether or not they were chosen. */
#pragma once

#include "runtime/device.h"

/* An entry for each, in the driver's order, without a context or a tier. */
void cards_list(DeviceSet *cards);
