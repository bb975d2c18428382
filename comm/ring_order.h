/* In which order the workers stand in the ring. It depends on the wiring alone, never on timing, because it decides
 * the order in which gradients are added. */
#pragma once

#include "runtime/device.h"
#include "runtime/machine/machine.h"

/* Worker i runs on GPU gpus[i] of the machine; several may share one. Fills order[0] to order[count - 1] with the
 * workers, beginning with worker 0. */
void ring_order(const Machine *machine, const int *gpus, int count, int *order);

/* The same for open devices, on the machine that the provider describes. */
void ring_order_devices(const DeviceSet *devices, int *order);
